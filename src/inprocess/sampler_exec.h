/* Keeps the sampler in the programs that a sampled process starts. */
#pragma once

#include <stdbool.h>

/**
 * Remember what a new program needs in its environment: nothing while there is no @p channel_name.
 * The heap's library @p must_be_first.
 */
void sampler_prepare_exec(const char *channel_name, bool must_be_first);
void sampler_rename_channel(const char *channel_name);
/** Empty while there is none. */
const char *sampler_channel_name(void);
/**
 * Take PYTHON_SAMPLER_VARIABLE and the library out of the environment, and from now on hand them
 * only to programs that are Python or may start it. Returns the variable's value, or NULL.
 */
char *sampler_hide_from_environment(void);
/**
 * Whether @p program is to get what was hidden, where exec is not seen: the path of the @p library
 * and the @p channel as NAME=VALUE.
 */
bool sampler_settings_for(const char *program, const char **library, const char **channel);
