/*
 * The open probes of a perf engine. They cannot be inherited: the kernel would read the file's name
 * from the target's memory, and fail its fork(). So they watch whole CPUs, and what they see of
 * others is dropped here. Under --no-inherit they are on the targets' threads alone.
 */
#pragma once

#include "engine/queue.h"
#include "engine/sampling.h"
#include "perf/event_set.h"

struct probe_watch;

/** @p others is the set of the other events. These get its callbacks too. */
MUST_CHECK struct error *probe_watch_create(const struct sampling *sampling,
                                            const struct event_set *others, struct queue *queue,
                                            struct probe_watch **out);
void probe_watch_destroy(struct probe_watch *watch);
DEFINE_OWNED(probe_watch)

struct event_set *probe_watch_set(const struct probe_watch *watch);
/** Once the other events run. */
void probe_watch_start(struct probe_watch *watch);
/** Any thread. */
void probe_watch_pause(struct probe_watch *watch, bool is_paused, uint64_t now_ns);
/** Show it each record, with the index of its event. It adds a probe's arguments, which last until
 * the next. False if nothing more is to come of it. */
bool probe_watch_take(struct probe_watch *watch, struct record *record, size_t index);
/** After the last record. */
void probe_watch_finish(struct probe_watch *watch);
