/* Turns the messages of preloaded samplers into records. It trusts nothing in the channel. */
#pragma once

#include "base/map.h"
#include "engine/queue.h"
#include "engine/sampler_link.h"

#include <time.h>

/** Set the first fields, and leave the rest zero. One thread uses it at a time. */
struct signal_reader {
    struct sampler_link link;
    struct queue *queue;
    uint32_t event;
    clockid_t clock;
    uint64_t start_ns; /* by that clock, before any message */

    struct map processes_by_pid, threads_by_tid;
    uint64_t last_time_ns, sampled_ns;
    bool was_joined; /* by any process */
};

/** Push what has been published, in order. Gives the number of messages. */
size_t signal_reader_drain(struct signal_reader *reader);
/** Report the threads that have ended, and take back the slots that they held. */
void signal_reader_sweep(struct signal_reader *reader);
void signal_reader_deinit(struct signal_reader *reader);
