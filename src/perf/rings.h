/*
 * The rings of all CPUs, read as one stream in time order. Each CPU has one for samples and one for
 * the records that track processes, so that a flood of samples never costs a mapping.
 */
#pragma once

#include "os/cpus.h"
#include "perf/ring.h"

#include <poll.h>

enum ring_use {
    RING_FOR_SAMPLES,
    RING_FOR_TRACKING,
    RING_FOR_SWITCHES,
    RING_FOR_FULL_COPIES,
    RING_USE_COUNT
};

struct rings_settings {
    size_t sample_bytes; /* for each CPU, a power of two; less is taken if it cannot be locked */
    size_t min_sample_bytes;
    size_t switch_bytes; /* the most for a third ring, of context switches; or 0 */
    int clock;
    bool wake_for_tracking; /* at once, to open binaries that may soon be deleted */
    bool has_full_copies;   /* another of `sample_bytes`, for records that may be lost */
};

struct rings_reader {
    void *context;
    /** @p raw is at @p position of its ring. With a @p lender, parts can stay there for a while. */
    void (*record)(void *context, struct span raw, uint64_t position, uint64_t time_ns,
                   enum ring_use use, struct lender *lender);
    /** A ring for tracking or switches was so full after its record of @p time_ns that more may be
     * lost.
     */
    void (*overflow)(void *context, uint64_t time_ns, enum ring_use use);
};

struct rings;

MUST_CHECK struct error *rings_create(const struct cpus *cpus,
                                      const struct rings_settings *settings, struct rings **out);
void rings_destroy(struct rings *rings);
DEFINE_OWNED(rings)

/** Send the records of the event @p fd to a ring of @p cpu, which is made if it is new. */
MUST_CHECK struct error *rings_attach(struct rings *rings, int fd, int cpu, enum ring_use use);
/** poll() on @p others, which also returns when a ring wants draining. */
void rings_wait(struct rings *rings, struct pollfd *others, size_t count, int timeout_ms);
size_t rings_sample_bytes(const struct rings *rings);
/** False where no ring for samples can ever have been too full for one. */
bool rings_may_have_lost_samples(const struct rings *rings);
/** Pass on the records that nothing still unseen can have caused. */
void rings_drain(struct rings *rings, const struct rings_reader *reader);
