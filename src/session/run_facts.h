/* The properties that say where, when and how a recording was made. */
#pragma once

#include "engine/settings.h"
#include "profile/profile.h"

void run_facts_describe(struct profile *profile, const struct record_settings *sources,
                        size_t count);
/** Now, by the clock of the records. The engines must have been opened. */
uint64_t run_facts_now(const struct profile *profile, int clock);
void run_facts_set_start(struct profile *profile, int clock);
/** Call once the engines are open, and before anything is written: the start is by their clock. */
void run_facts_note_engines(struct profile *profile, int clock);
void run_facts_set_end(struct profile *profile, int clock);
/** Drop the start and the end, just before profile_restart() begins the next file. */
void run_facts_forget_times(struct profile *profile);
