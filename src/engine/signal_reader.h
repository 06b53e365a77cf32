/* Turns the messages of preloaded samplers into records. It trusts nothing in the channel. */
#pragma once

#include "base/map.h"
#include "engine/heap_reader.h"
#include "engine/queue.h"
#include "engine/sampler_link.h"

#include <time.h>

/** Set the first fields, and leave the rest zero. One thread uses it at a time. */
struct signal_reader {
    struct sampler_link link;
    struct queue *queue;
    uint32_t event;
    clockid_t clock;
    uint64_t start_ns;        /* by that clock, before any message */
    uint64_t clock_bias;      /* what makes its times those of records */
    struct heap_reader *heap; /* or NULL; the reader owns it */

    struct map processes_by_pid, threads_by_tid;
    uint64_t last_time_ns, drained_until_ns, sampled_ns;
    bool is_waiting; /* for room in the queue, with messages left in the channel */
    bool was_joined; /* by any process */
};

/** Push what has been published, in order. Gives the number of messages. */
size_t signal_reader_drain(struct signal_reader *reader);
/** Push the size of each process whose heap is sampled, if it is time for that. */
void signal_reader_measure(struct signal_reader *reader);
/** Report the threads that have ended, and take back the slots that they held. */
void signal_reader_sweep(struct signal_reader *reader);
void signal_reader_deinit(struct signal_reader *reader);
