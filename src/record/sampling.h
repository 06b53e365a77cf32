/* From what the user asked for to the events that the kernel is asked for. */
#pragma once

#include "kernel/event.h"
#include "record/settings.h"

/** Fill @p events with fitted ones to sample, and last a dummy that tracks processes. */
MUST_CHECK struct error *sampling_events(const struct record_settings *settings,
                                         struct event_list *events);
