/*
 * --remote, for commands that know nothing of it. A command parses its options here as usual, and
 * is then cut short: its words go to an agent, and only its files stay on this machine.
 */
#pragma once

#include "cli/cli.h"

/** Run @p command: on a target if it takes --remote and was given it, or else here. */
MUST_CHECK struct error *remote_run_command(const struct command *command, int argc, char **argv,
                                            int *status);
