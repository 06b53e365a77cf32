/* One of the kernel's ring buffers, into which any number of events on one CPU write. */
#pragma once

#include "perf/lease.h"

#include <linux/perf_event.h>

/* Every event that writes to a ring has these fields, which fixes the place of a record's time. */
#define RING_SAMPLE_FIELDS                                                                         \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

enum { RING_LARGEST_RECORD = 1 << 16 };

struct ring {
    int fd; /* a dummy event on Sonde itself, so that the ring outlives any target */
    int cpu;
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size;
    uint64_t head, tail; /* what lies between has been seen, and not yet read */
    struct lender *lender;
};

/** @p wake_bytes of new data make `fd` readable. False with errno set on failure. */
bool ring_init(struct ring *ring, int cpu, size_t size, size_t wake_bytes, int clock);
void ring_deinit(struct ring *ring);

/** See what the kernel has written since the last poll. */
void ring_refresh(struct ring *ring);
/** The time of the newest record that was seen, or 0. */
uint64_t ring_newest_time(const struct ring *ring);
/** The time of the oldest record. The ring must not be empty. */
uint64_t ring_oldest_time(const struct ring *ring);
/** The oldest record. One that wraps around is joined in @p scratch, of RING_LARGEST_RECORD bytes.
 */
struct span ring_peek(const struct ring *ring, uint8_t *scratch);
/** Give the space of the oldest record back to the kernel, as soon as nothing in it is lent. */
void ring_consume(struct ring *ring, size_t size);

static inline size_t ring_used(const struct ring *ring)
{
    return ring->head - ring->tail;
}

/** What the kernel cannot use: that, and what is lent. */
static inline size_t ring_held(const struct ring *ring)
{
    return ring->head - __atomic_load_n(&ring->control->data_tail, __ATOMIC_RELAXED);
}
