/* Adds to a plan the events and probes that the user named, fitted to this kernel. */
#pragma once

#include "engine/sampling.h"

MUST_CHECK struct error *requested_events_add(const struct record_settings *settings,
                                              struct sampling *sampling,
                                              const struct event_request *request);
MUST_CHECK struct error *requested_events_add_default(const struct record_settings *settings,
                                                      struct sampling *sampling);
MUST_CHECK struct error *requested_events_add_spans(const struct record_settings *settings,
                                                    struct sampling *sampling);
/** After the last probe: have them trap only in the targets, where the kernel can. */
MUST_CHECK struct error *requested_events_confine_probes(const struct record_settings *settings,
                                                         struct sampling *sampling);
