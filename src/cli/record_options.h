/* The options that say what to record, for every command that records. */
#pragma once

#include "cli/options.h"
#include "engine/settings.h"

/** For a group whose settings are a struct record_settings. */
extern const struct option_spec record_options[];

struct record_settings record_settings_default(void);
/** Take the command from @p operands, and refuse settings that contradict each other. */
MUST_CHECK struct error *record_settings_check(struct record_settings *settings,
                                               const struct operands *operands);
void record_settings_deinit(struct record_settings *settings);
