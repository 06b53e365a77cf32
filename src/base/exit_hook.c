#include "base/exit_hook.h"

#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct last_words *newest;

void last_words_add(struct last_words *words, void (*say)(void *), void *context)
{
    pthread_mutex_lock(&lock);
    *words = (struct last_words){say, context, getpid(), newest};
    newest = words;
    pthread_mutex_unlock(&lock);
}

void last_words_withdraw(struct last_words *words)
{
    pthread_mutex_lock(&lock);
    struct last_words **link = &newest;
    while (*link && *link != words)
        link = &(*link)->next;
    if (*link)
        *link = words->next;
    pthread_mutex_unlock(&lock);
}

void last_words_say_all(void)
{
    pthread_mutex_lock(&lock);
    for (const struct last_words *words = newest; words; words = words->next)
        if (words->owner == getpid())
            words->say(words->context);
}
