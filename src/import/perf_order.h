/* Puts the records of a perf.data, which come ring by ring, in order of time. */
#pragma once

#include "base/vector.h"
#include "import/pager.h"

/* What may wait at one stage of reading. Beyond it the oldest records go on. */
enum { WINDOW_RECORDS = 1 << 20, WINDOW_COPIED_BYTES = 128 << 20 };

/** A record that waits. It stays in the file, unless it had to be decompressed or joined. */
struct stored_record {
    uint64_t time_ns;
    const uint8_t *bytes;
    struct pager *pager; /* that holds the bytes; NULL for a copy */
    uint32_t size;
    uint16_t attr; /* the index of its event */
};

static inline size_t stored_record_copied_bytes(const struct stored_record *record)
{
    return record->pager ? 0 : record->size;
}

static inline void stored_record_deinit(const struct stored_record *record)
{
    if (record->pager)
        pager_release(record->pager, (struct span){record->bytes, record->size});
    else
        free((void *)record->bytes);
}

/** Set the first two fields, and leave the rest zero. */
struct perf_order {
    void (*deliver)(void *context, const struct stored_record *record); /* takes ownership */
    void *context;

    VECTOR(struct stored_record) waiting;
    uint64_t bytes; /* of all that waits */
    size_t copied_bytes;
    uint64_t newest_ns, newest_of_last_round_ns;
};

/** Takes ownership of @p record. Records of one time keep their order. */
void perf_order_push(struct perf_order *order, const struct stored_record *record);
/** perf has read every ring once more: nothing that follows is older than the round before. */
void perf_order_finish_round(struct perf_order *order);
/** Deliver all that waits, and free the order's memory. */
void perf_order_finish(struct perf_order *order);
