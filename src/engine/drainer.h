/* The thread that empties the rings of an event set into the queue, and keeps the set up to date.
 */
#pragma once

#include "engine/bpf_stacks.h"
#include "engine/followers.h"
#include "engine/full_copies.h"
#include "engine/off_cpu_source.h"
#include "engine/probe_watch.h"
#include "engine/python_capture.h"
#include "engine/sampling.h"
#include "perf/event_set.h"
#include "perf/rings.h"

#include <pthread.h>
#include <stdatomic.h>

#define INEXACT_ATTACH_NOTE "threads came and went too fast to be sure that all are covered"

/** Its owner fills in the first part, and owns what that points to. */
struct drainer {
    const struct record_settings *settings;
    const struct sampling *sampling;
    const event_id *profile_events; /* by index in the sampling's events */
    struct queue *queue;
    struct event_set *set;
    struct rings *rings;
    struct bpf_stacks *bpf_stacks;         /* or NULL */
    struct off_cpu_source *off_cpu;        /* or NULL */
    struct probe_watch *probes;            /* or NULL */
    struct python_capture *python_capture; /* or NULL */
    bool reads_python;                     /* from outside, and the more often the better */
    atomic_bool *have_targets_ended, *must_catch_up;

    struct map indexes_by_id; /* plus one */
    struct followers followers;
    struct full_copies full_copies;
    uint64_t reported_lost[RING_USE_COUNT], counted_lost[RING_USE_COUNT], last_time_ns;
    uint64_t publish_ns;
    bool had_gap, is_running;
    int stop_fd;
    pthread_t thread;
};

/* The callbacks of the set, whose context is the drainer. */
MUST_CHECK struct error *drainer_connect(struct drainer *drainer, const struct open_event *event);
void drainer_count_lost(struct drainer *drainer, const struct open_event *event);
void drainer_note_gap(struct drainer *drainer, const struct cpu_gap *gap);

/** Start the events and the thread, which alone uses the set and the rings from then on. */
MUST_CHECK struct error *drainer_start(struct drainer *drainer);
/** Stop both, then push and publish all that is left. */
void drainer_stop(struct drainer *drainer);
void drainer_deinit(struct drainer *drainer);
