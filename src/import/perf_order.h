/* Puts the records of a perf.data, which come ring by ring, in order of time. */
#pragma once

#include "base/vector.h"

/* What may wait at one stage of reading. Beyond it the oldest records go on. */
enum { WINDOW_RECORDS = 1 << 20, WINDOW_COPIED_BYTES = 128 << 20 };

/** A record that waits. It stays in the file, unless it had to be decompressed or joined. */
struct stored_record {
    uint64_t time_ns;
    const uint8_t *bytes;
    uint32_t size;
    uint16_t attr;      /* the index of its event */
    uint16_t part : 15; /* and of its file */
    uint16_t is_copy : 1;
};

static inline size_t stored_record_copied_bytes(const struct stored_record *record)
{
    return record->is_copy ? record->size : 0;
}

static inline void stored_record_deinit(const struct stored_record *record)
{
    if (record->is_copy)
        free((void *)record->bytes);
}

/** Set the first two fields, and leave the rest zero. */
struct perf_order {
    void (*deliver)(void *context, const struct stored_record *record); /* takes ownership */
    void *context;

    VECTOR(struct stored_record) waiting;
    size_t copied_bytes;
    uint64_t newest_ns, newest_of_last_round_ns;
};

/** Takes ownership of @p record. Records of one time keep their order. */
void perf_order_push(struct perf_order *order, const struct stored_record *record);
/** perf has read every ring once more: nothing that follows is older than the round before. */
void perf_order_finish_round(struct perf_order *order);
/** Deliver all that waits, and free the order's memory. */
void perf_order_finish(struct perf_order *order);
