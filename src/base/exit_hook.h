/* What must be undone if the process exits for lack of memory, when no scope is left in order. */
#pragma once

#include <sys/types.h>

struct last_words {
    void (*say)(void *context); /* on any thread; it must not allocate */
    void *context;
    pid_t owner;
    struct last_words *next;
};

/** @p words must stay in place until they are withdrawn. A forked child does not say them. */
void last_words_add(struct last_words *words, void (*say)(void *), void *context);
/** Words that were never added are ignored. */
void last_words_withdraw(struct last_words *words);
/** Say them, the newest first. The caller must exit: any later call here blocks for good. */
void last_words_say_all(void);
