/*
 * Holds back a sample, and all after it, until a later record of its thread completes it: with the
 * user chain that the kernel deferred, or with the end of its time off the CPU.
 */
#pragma once

#include "base/map.h"
#include "import/perf_order.h"
#include "perf/record.h"

struct held_record {
    struct stored_record stored;
    struct span user_chain; /* borrowed from a record that is held behind this one */
    uint64_t off_cpu_ns;
    uint64_t cookie;
    uint64_t earlier; /* the number of the thread's previous sample that waits for a chain, or 0 */
    bool waits_for_chain, waits_for_cpu;
};

/** Zero is empty. Records are numbered from 1. */
struct lookahead {
    VECTOR(struct held_record) held;
    size_t first;      /* in `held` */
    uint64_t departed; /* how many records came before `held` */
    size_t copied_bytes;
    struct map chain_waits, cpu_waits; /* by tid: the number of its last sample that waits */
};

/**
 * Take @p stored, of which @p record is the decoded form, if it must wait or others do. Records
 * come in order of time. @p leaves_cpu marks the sample with which a thread was switched out.
 */
bool lookahead_hold(struct lookahead *lookahead, const struct stored_record *stored,
                    const struct record *record, bool leaves_cpu);
/** The oldest record if it is complete, or has waited too long, or @p is_end. The caller owns it.
 */
bool lookahead_next(struct lookahead *lookahead, bool is_end, struct held_record *out);
/** It must be empty. */
void lookahead_deinit(struct lookahead *lookahead);
