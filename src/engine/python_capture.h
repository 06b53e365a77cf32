/*
 * Exact frames for a Python that the perf engine launches. Nothing outside a thread can read them
 * at a sample's instant, so the sampler takes that thread's samples in user space, and they stand
 * in for the kernel's. Those in the kernel, and of all other threads, come from the rings as ever.
 */
#pragma once

#include "engine/queue.h"
#include "engine/sampling.h"
#include "os/launch.h"
#include "perf/event_set.h"

struct python_capture;

/** NULL unless the command is likely to run Python, and what is asked for allows a capture. */
struct python_capture *python_capture_create(const struct record_settings *settings,
                                             struct queue *queue);
void python_capture_destroy(struct python_capture *capture);
/** Launch the command with the sampler, which takes the place of the first event. */
MUST_CHECK struct error *python_capture_launch(struct python_capture *capture,
                                               const struct sampling *sampling,
                                               struct launch **out);
/**
 * Before the command runs: where eBPF allows, have that one event send the signals too. Its other
 * samples go on to the eBPF program @p next_program_fd, unless that is -1.
 */
void python_capture_share_event(struct python_capture *capture, int next_program_fd);
/** For each descriptor of the event. False where it is not shared. */
bool python_capture_attach(const struct python_capture *capture, int event_fd);
void python_capture_pause(struct python_capture *capture, bool is_paused);

/* The thread that drains the rings calls these around each drain, and for each record. */
void python_capture_begin_drain(struct python_capture *capture, uint32_t event);
/** Push the samples from before @p time_ns, which is that of the rings' next record. */
void python_capture_advance(struct python_capture *capture, uint64_t time_ns);
/** True if its own samples stand in for @p record, which is then to be dropped. */
bool python_capture_replaces(struct python_capture *capture, const struct record *record);
/** In place of that, for a record of the watchdog. */
void python_capture_watch(struct python_capture *capture, const struct record *record);
/** Records of new threads may be missing. */
void python_capture_lose_track(struct python_capture *capture);
void python_capture_end_drain(struct python_capture *capture);
/** After that: stop or start the first event of @p set, as engine/resting_clock.h explains. */
void python_capture_rest_clock(struct python_capture *capture, struct event_set *set);
/** How soon the next drain is due, lest samples find no room. */
int python_capture_read_period_ms(const struct python_capture *capture);
