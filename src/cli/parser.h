/* From the words of a command line to a command's settings, by its declaration. */
#pragma once

#include "cli/command.h"
#include "remote/connection.h"

/** One option as it was given. */
struct option_use {
    struct command_option option;
    char letter;       /* or 0 if it went by its name */
    const char *value; /* NULL for a flag */
};

struct parsed_call {
    const struct command *command;
    struct call call;
    struct remote_settings remote;
    VECTOR(struct option_use) uses;
    bool wants_help;           /* parsing then stopped at --help */
    struct error *event_error; /* the first in an event, which a remote target may yet have */
};

/**
 * Parse @p words, which follow the command's name and end with NULL. The operands are moved to
 * their front. Messages call the command @p name. Deinitialise @p parsed after an error too.
 */
MUST_CHECK struct error *parsed_call_init(struct parsed_call *parsed, const struct command *command,
                                          const char *name, char **words);
void parsed_call_deinit(struct parsed_call *parsed);

/** That of which @p call, as a command is given it, is a part. */
static inline const struct parsed_call *parsed_call_of(const struct call *call)
{
    return (const void *)((const char *)call - offsetof(struct parsed_call, call));
}

/** Apply the command's check, if it has one. */
MUST_CHECK struct error *parsed_call_check(struct parsed_call *parsed);
bool word_asks_for_help(const char *word);
