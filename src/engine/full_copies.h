/*
 * A sample takes its whole stack copy in the ring, however little of it is valid, so a ring holds
 * too few for a burst of page faults. Such an event takes a short copy, and a twin takes the full
 * one into a ring that may overflow. A burst then costs depth, and no samples.
 */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "perf/lease.h"
#include "perf/record.h"

enum { SHORT_COPY_BYTES = 1024 };

struct full_copy {
    struct lease *stack; /* or NULL */
    int32_t tid;
    uint64_t registers_hash;
};

/** The twins' copies that wait for their samples. Zero is empty. */
struct full_copies {
    VECTOR(struct full_copy) waiting;
    struct map by_cpu_and_event; /* an index plus one */
    struct shared_copy *last_stack;
};

/** Keep the stack of @p twin, which belongs to @p event. @p lender may be NULL. */
void full_copies_add(struct full_copies *copies, size_t event, const struct record *twin,
                     struct lender *lender);
/** Give @p sample its full copy, if that was not lost. Call it for each sample of @p event. */
void full_copies_extend(struct full_copies *copies, size_t event, struct record *sample);
/** After samples were lost, since a copy may be one of theirs. */
void full_copies_forget(struct full_copies *copies);
void full_copies_deinit(struct full_copies *copies);
