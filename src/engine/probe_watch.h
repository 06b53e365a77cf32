/* Follows the hits of a perf engine's probes: it times calls, and mends samples within a trap. */
#pragma once

#include "engine/queue.h"
#include "engine/sampling.h"

struct probe_watch;

struct probe_watch *probe_watch_create(const struct sampling *sampling, struct queue *queue);
void probe_watch_destroy(struct probe_watch *watch);

/** Before the events run. */
void probe_watch_start(struct probe_watch *watch, const struct targets *targets);
/** The events have been paused. Any thread. */
void probe_watch_pause(struct probe_watch *watch, uint64_t now_ns);
/** Show it each record, with the index of its event. It adds a probe's arguments, which last until
 * the next. False if nothing more is to come of it. */
bool probe_watch_take(struct probe_watch *watch, struct record *record, size_t index);
/** For a sample that is not shown otherwise. Its registers last until the next. NULL is ignored. */
void probe_watch_mend(struct probe_watch *watch, struct record *sample);
/** After the last record. */
void probe_watch_finish(struct probe_watch *watch);
