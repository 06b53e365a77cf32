/* The events that the kernel numbers alike on every machine, by perf's and simpleperf's names. */
#pragma once

#include "perf/event.h"

/** Set the type and config of a hardware, cache, software or raw event. False if it is none. */
bool event_name_find(const char *name, struct perf_event_attr *attr);
/** Append every hardware, cache and software event, each under its usual name. */
void event_names_list(struct event_list *list);
/** Another name of the event that is usually called @p name, or NULL. */
const char *event_name_alias(const char *name);
