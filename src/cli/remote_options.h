/* The options that say how to reach a target, and the messages of reaching it. */
#pragma once

#include "cli/options.h"
#include "remote/connection.h"

/** For groups whose settings are a struct remote_settings. The second has --app alone. */
extern const struct option_spec remote_options[], remote_app_options[];

/** Refuse the options that mean nothing without --remote. */
MUST_CHECK struct error *remote_settings_check(const struct remote_settings *settings);
void remote_settings_deinit(struct remote_settings *settings);
/** Hooks that print on standard error. Progress goes to a terminal alone. */
struct connection_hooks remote_hooks(int signals, bool is_quiet);
