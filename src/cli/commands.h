/* The commands that COMMAND() has added to the program. */
#pragma once

#include "cli/cli.h"
#include "cli/options.h"

typedef VECTOR(struct command) command_list;

/** Those that the help shows, by name. The caller frees the vector. */
command_list commands_listed(void);

/** Run the command that @p argv starts with. */
MUST_CHECK struct error *commands_run(int argc, char **argv, int *status);

/** Learn what a command takes, or its @p subcommand if that is not NULL. False if there is none. */
bool commands_survey(const char *command, const char *subcommand, struct option_survey *out);
