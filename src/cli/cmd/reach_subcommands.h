/* The subcommands of `sonde reach`. */
#pragma once

#include "cli/command.h"

extern const struct command reach_record_command, reach_merge_command, reach_report_command,
    reach_order_command;
