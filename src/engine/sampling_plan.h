/* Plans a recording's events: those that the user asked for, and those that Sonde needs besides. */
#pragma once

#include "engine/sampling.h"

MUST_CHECK struct error *sampling_plan(const struct record_settings *settings,
                                       struct sampling *sampling);
/** Events that only count. They have no roles. */
MUST_CHECK struct error *sampling_plan_polled(const struct record_settings *settings,
                                              struct sampling *sampling);
