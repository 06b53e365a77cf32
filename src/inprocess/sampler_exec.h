/* Keeps the sampler in the programs that a sampled process starts. */
#pragma once

/** Remember what a new program needs in its environment. */
void sampler_prepare_exec(const char *channel_name);
