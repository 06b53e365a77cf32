/* What to tell first of a heap profile: what it missed, its error, and how much of the RSS it is.
 */
#pragma once

#include "profile/heap_events.h"

/** Add a line for each fact. There are none for a profile of something else. */
void heap_facts_gather(const struct profile *profile, struct strings *lines);
/** The part of the largest RSS that the heap does not explain, where that matters; or 0. */
double heap_facts_unseen_percent(const struct profile *profile);
