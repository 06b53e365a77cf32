/* --config, for the commands that take a Perfetto config. */
#pragma once

#include "cli/options.h"
#include "config/plan.h"

struct config_options {
    const char *path; /* or NULL */
    bool only_checks;
};

/** For a group whose settings are a struct config_options. */
extern const struct option_spec config_options[];

/** Read a config's text, or enough to show that it is too long. `-` is standard input. */
MUST_CHECK struct error *config_read(const char *path, struct buffer *text);
/** What messages call it. */
const char *config_name(const char *path);

/** Set what has a default to values that no option gives, before the options are parsed. */
void config_unset_defaults(struct record_settings *settings);
/** Afterwards: put the defaults back, or with a config refuse the options that it replaces. */
MUST_CHECK struct error *config_check_options(const struct config_options *options,
                                              struct record_settings *settings);
/** Read and plan the config, and say its notices. With --check, print it in place of planning. */
MUST_CHECK struct error *config_load(const struct config_options *options,
                                     const struct record_settings *given, struct config_plan *plan);
