/* The engine for where perf events are forbidden: a preloaded library samples the command. */
#pragma once

#include "engine/engine.h"

/** What @p settings ask for that this engine cannot do, as words such as "attach"; or NULL. */
const char *signal_engine_lacks(const struct record_settings *settings);
/** The samples that a busy thread gives each second: at most one for each tick of the kernel. */
uint64_t signal_engine_rate(const struct record_settings *settings);
/** On failure nothing has run. When the engine is stopped, it notes in the profile what it missed.
 */
MUST_CHECK struct error *signal_engine_open(const struct engine_context *context,
                                            struct engine **out);
/** Whether a higher -F would give no more samples. */
bool signal_engine_is_at_top_rate(const struct record_settings *settings);
/** The first note that says why the engine left a thread or a process unsampled, or NULL. */
const char *signal_engine_cause(const struct profile *profile);
