/* Keeps the sampler in the programs that a sampled process starts. */
#pragma once

/** Remember what a new program needs in its environment. */
void sampler_prepare_exec(const char *channel_name);
/**
 * Take PYTHON_SAMPLER_VARIABLE and the library out of the environment, and from now on hand them
 * only to programs that are Python or may start it. Returns the variable's value, or NULL.
 */
char *sampler_hide_from_environment(void);
