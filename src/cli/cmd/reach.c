#include "cli/cmd/reach_subcommands.h"

static const struct command *const subcommands[] = {
    &reach_record_command, &reach_merge_command, &reach_report_command, &reach_order_command, NULL};

COMMAND({
    .name = "reach",
    .summary = "find which code runs, and write order files",
    .subcommands = subcommands,
});
