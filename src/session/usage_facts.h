/* Compares a finished recording with what its target used, and stores what it fails to show. */
#pragma once

#include "engine/settings.h"
#include "profile/summary.h"
#include "session/usage_meter.h"

/** Set the properties of profile/target_usage.h. */
void usage_facts_describe(struct profile *profile, const struct summary *summary,
                          const struct record_settings *settings,
                          const struct measured_usage *measured);
