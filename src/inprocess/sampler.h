/* Joins a process and each of its threads to the channel, and samples their CPU time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/** Join, unless that has been tried. Any constructor may call it, and the library's own does. */
void sampler_attach(void);
/** After a change of user: beside perf events, leave the channel of the former one. */
void sampler_follow_user(void);
/**
 * After that: keep ready for sampler_rejoin(), also in forked children and without a recorder.
 * False under more seccomp filters than @p harmless_filters says, or where CPU time is sampled.
 */
bool sampler_stand_by(char *harmless_filters);
/** Leave the channel for that of this @p name, which samples no CPU time. One thread at a time. */
bool sampler_rejoin(const char *name, int32_t invited_pid);
