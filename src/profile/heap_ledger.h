/*
 * Works out what is live, and what was at the peak, from the allocations and frees of a recording.
 * So any prefix of one has both, at any time. Its memory follows the live blocks and distinct
 * stacks.
 */
#pragma once

#include "profile/heap_events.h"

/** What some sampled blocks stand for. */
struct heap_amount {
    uint64_t samples, bytes, allocations;
    double variance; /* of the bytes */
};

struct heap_origin {
    thread_id thread;
    stack_id stack;
    uint32_t stop;
};

struct heap_account {
    struct heap_amount allocated, live, at_peak;
    struct heap_amount left; /* unfreed by processes that have ended */
    uint64_t peaks_seen;     /* `at_peak` holds only while this is the ledger's `peaks` */
};

struct heap_block {
    uint64_t size, period;
    uint32_t account, number;
};

/** Set the first fields, and leave the rest zero. */
struct heap_ledger {
    struct profile *profile;
    uint64_t start_ns, end_ns; /* `peak` is within these, and `live` at the latter */
    bool passes_frees;         /* with the stacks of their allocations */

    struct map heaps_by_pid;
    ROW_SET(struct heap_origin) origins;
    VECTOR(struct heap_account) accounts; /* by origin */
    VECTOR(struct heap_block) blocks;
    VECTOR(uint32_t) unused_blocks;
    uint64_t interval, now_ns, bytes;
    uint64_t rss_bytes, file_bytes;      /* the latter is a part of the former */
    uint64_t peaks, peak_ns, peak_bytes; /* the first counts the maxima so far */
    uint64_t top_rss_bytes, bytes_at_top_rss, file_bytes_at_top_rss;
};

/** Take a sample of an EVENT_HEAP, and give @p sink what readers are to see of it, if anything. */
void heap_ledger_add(struct heap_ledger *ledger, const struct sample *sample,
                     const struct sink *sink);
/** Give @p sink a sample of @p kind for each stack that has any bytes, as things stand. */
void heap_ledger_sum_up(struct heap_ledger *ledger, enum heap_event kind, const struct sink *sink);
/** The origin under which an account goes on. Its process @p is_running, or has ended. */
typedef struct heap_origin heap_regrouping(void *context, struct heap_origin origin,
                                           bool is_running, bool has_live_blocks);
/** Give each account a new origin, and add up those that get the same. */
void heap_ledger_regroup(struct heap_ledger *ledger, heap_regrouping *regrouped, void *context);
/** Put the heap's sizes and the RSS into the properties of @p profile. */
void heap_ledger_describe(const struct heap_ledger *ledger, struct profile *profile);
/** At the end of a run: describe it, give @p sink `live` and `peak`, and start afresh. */
void heap_ledger_finish(struct heap_ledger *ledger, const struct sink *sink);
void heap_ledger_deinit(struct heap_ledger *ledger);
