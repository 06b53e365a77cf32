/* The options that say what to watch, for every command that opens events. */
#pragma once

#include "cli/options.h"
#include "kernel/targets.h"

/** For a group whose settings are a struct targets, which targets_deinit() frees. */
extern const struct option_spec target_options[];

/** Refuse targets that contradict each other. Whether they exist shows when events are opened. */
MUST_CHECK struct error *targets_settle(const struct targets *targets);
