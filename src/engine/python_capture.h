/*
 * Exact frames for a Python that the perf engine launches. Nothing outside a thread can read them
 * at a sample's instant, so the sampler takes that thread's samples in user space, and they stand
 * in for the kernel's. Those in the kernel, and of all other threads, come from the rings as ever.
 */
#pragma once

#include "engine/queue.h"
#include "engine/sampling.h"
#include "os/launch.h"

struct python_capture;

/** NULL unless the command is likely to run Python, and what is asked for allows a capture. */
struct python_capture *python_capture_create(const struct record_settings *settings,
                                             struct queue *queue);
void python_capture_destroy(struct python_capture *capture);
/** Launch the command with the sampler, which takes the place of the clock event @p attr. */
MUST_CHECK struct error *python_capture_launch(struct python_capture *capture,
                                               const struct perf_event_attr *attr,
                                               struct launch **out);
/**
 * Before the command runs: where eBPF allows, have that one event send the signals too. Its other
 * samples go on to the eBPF program @p next_program_fd, unless that is -1.
 */
void python_capture_share_event(struct python_capture *capture, const struct perf_event_attr *attr,
                                int next_program_fd);
/** For each descriptor of the event. False where it is not shared. */
bool python_capture_attach(const struct python_capture *capture, int event_fd);
void python_capture_pause(struct python_capture *capture, bool is_paused);

/* The thread that drains the rings calls these around each drain, and for each record. */
void python_capture_begin_drain(struct python_capture *capture, uint32_t event);
/** Push the samples from before @p time_ns, which is that of the rings' next record. */
void python_capture_advance(struct python_capture *capture, uint64_t time_ns);
/** True if its own samples stand in for @p record, which is then to be dropped. */
bool python_capture_replaces(struct python_capture *capture, const struct record *record);
void python_capture_end_drain(struct python_capture *capture);
