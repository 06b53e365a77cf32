#include "perf/rings.h"

#include "base/vector.h"
#include "perf/obstacle.h"

#include <errno.h>
#include <limits.h>
#include <sys/ioctl.h>

enum {
    TRACKING_BYTES = 256 * 1024,
    MIN_TRACKING_BYTES = 64 * 1024,
    LARGEST_TRACKING_RECORD = PATH_MAX + 256,
    /* A smaller ring has no room to spare for the time until its next drain. */
    MIN_LENDING_RECORDS = 32,
    DRAINS_WITHOUT_LENDING = 8, /* after a recall, since the reader is likely to stay behind */
};

struct used_ring {
    struct ring ring;
    enum ring_use use;
    bool was_full;
    unsigned drains_until_lending;
    uint64_t given_back; /* the kernel's tail at the last drain */
};

struct waiting {
    uint64_t time_ns;
    struct used_ring *ring;
};

struct rings {
    struct rings_settings settings;
    VECTOR(struct used_ring) all;
    VECTOR(struct waiting) heap; /* the rings with records, oldest first */
    VECTOR(struct pollfd) polled;
    bool may_have_lost_samples;
    uint8_t scratch[RING_LARGEST_RECORD] __attribute__((aligned(8)));
};

/* False with errno set on failure. */
static bool add_ring(struct rings *rings, int cpu, enum ring_use use, size_t size)
{
    const struct rings_settings *settings = &rings->settings;
    if (use == RING_FOR_TRACKING)
        size = MAX(MIN(size / 2, TRACKING_BYTES), MIN_TRACKING_BYTES);
    if (use == RING_FOR_SWITCHES)
        size = MAX(MIN(size / 2, settings->switch_bytes), MIN_TRACKING_BYTES);
    size_t wake_bytes = use == RING_FOR_TRACKING && settings->wake_for_tracking ? 1 : size / 4;
    struct used_ring added = {.use = use};
    if (!ring_init(&added.ring, cpu, size, wake_bytes, settings->clock))
        return false;
    vector_push(&rings->all, added);
    return true;
}

static void remove_all(struct rings *rings)
{
    vector_each (used, &rings->all)
        ring_deinit(&used->ring);
    rings->all.count = 0;
}

static bool is_wanted(const struct rings_settings *settings, enum ring_use use)
{
    return (use != RING_FOR_SWITCHES || settings->switch_bytes) &&
           (use != RING_FOR_FULL_COPIES || settings->has_full_copies);
}

static bool add_all(struct rings *rings, const struct cpus *cpus)
{
    for (int cpu = -1; (cpu = cpus_next(cpus, cpu)) >= 0;)
        for (enum ring_use use = 0; use < RING_USE_COUNT; use++)
            if (is_wanted(&rings->settings, use) &&
                !add_ring(rings, cpu, use, rings->settings.sample_bytes))
                return false;
    return true;
}

static bool is_out_of_locked_memory(int code)
{
    return code == EPERM || code == ENOMEM;
}

static struct error *ring_error(const struct rings *rings)
{
    if (!is_out_of_locked_memory(errno))
        return error_errno("cannot make a ring");
    return obstacle_locked_memory((1 + rings->settings.has_full_copies) *
                                      rings->settings.sample_bytes +
                                  (rings->settings.switch_bytes ? 2 : 1) * MIN_TRACKING_BYTES);
}

struct error *rings_create(const struct cpus *cpus, const struct rings_settings *settings,
                           struct rings **out)
{
    OWNED(rings) struct rings *rings = NEW(struct rings);
    rings->settings = *settings;
    /* The allowance is shared with the user's other recordings, so only trying shows what is left.
     */
    while (!add_all(rings, cpus)) {
        if (!is_out_of_locked_memory(errno) ||
            rings->settings.sample_bytes <= settings->min_sample_bytes)
            return ring_error(rings);
        remove_all(rings);
        rings->settings.sample_bytes /= 2;
    }
    *out = MOVE(rings);
    return NULL;
}

void rings_destroy(struct rings *rings)
{
    if (!rings)
        return;
    remove_all(rings);
    vector_free(&rings->all);
    vector_free(&rings->heap);
    vector_free(&rings->polled);
    free(rings);
}

struct error *rings_attach(struct rings *rings, int fd, int cpu, enum ring_use use)
{
    size_t at = 0;
    while (at < rings->all.count &&
           (rings->all.items[at].ring.cpu != cpu || rings->all.items[at].use != use))
        at++;
    /* A CPU that comes late takes what the others have left. */
    for (size_t size = rings->settings.sample_bytes;
         at == rings->all.count && !add_ring(rings, cpu, use, size); size /= 2)
        if (!is_out_of_locked_memory(errno) || size <= rings->settings.min_sample_bytes)
            return ring_error(rings);
    if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, rings->all.items[at].ring.fd) < 0)
        return error_errno("cannot attach an event to the ring of CPU %d", cpu);
    return NULL;
}

/* A ring forgets that it is ready once it is asked, so it cannot sit in a nested epoll set. */
void rings_wait(struct rings *rings, struct pollfd *others, size_t count, int timeout_ms)
{
    rings->polled.count = 0;
    for (size_t i = 0; i < count; i++)
        vector_push(&rings->polled, (struct pollfd){others[i].fd, others[i].events});
    vector_each (used, &rings->all)
        vector_push(&rings->polled, (struct pollfd){used->ring.fd, POLLIN});
    poll(rings->polled.items, rings->polled.count, timeout_ms);
    for (size_t i = 0; i < count; i++)
        others[i].revents = rings->polled.items[i].revents;
}

size_t rings_sample_bytes(const struct rings *rings)
{
    return rings->settings.sample_bytes;
}

bool rings_may_have_lost_samples(const struct rings *rings)
{
    return rings->may_have_lost_samples;
}

static void sift_down(struct rings *rings, size_t at)
{
    struct waiting *heap = rings->heap.items;
    for (size_t child; (child = 2 * at + 1) < rings->heap.count; at = child) {
        child += child + 1 < rings->heap.count && heap[child + 1].time_ns < heap[child].time_ns;
        if (heap[at].time_ns <= heap[child].time_ns)
            return;
        struct waiting parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

/* The kernel wakes us for each quarter of the ring, so more than one is a reader that is behind. */
static void limit_lending(struct used_ring *used)
{
    const struct ring *ring = &used->ring;
    if (ring_held(ring) > ring->size / 8 * 3)
        used->drains_until_lending = lender_recall(ring->lender) ? DRAINS_WITHOUT_LENDING : 1;
    else if (used->drains_until_lending)
        used->drains_until_lending--;
}

static struct lender *lender_of(const struct rings *rings, const struct used_ring *used,
                                struct span raw)
{
    /* Short copies are cheap to move, and their ring needs all its room. */
    if (rings->settings.has_full_copies && used->use == RING_FOR_SAMPLES)
        return NULL;
    bool can_lend = !used->drains_until_lending && raw.bytes != rings->scratch &&
                    raw.size * MIN_LENDING_RECORDS <= used->ring.size;
    return can_lend ? used->ring.lender : NULL;
}

static void check_fullness(struct rings *rings, struct used_ring *used)
{
    const struct ring *ring = &used->ring;
    if (used->use == RING_FOR_TRACKING || used->use == RING_FOR_SWITCHES)
        used->was_full |= ring->size - ring_used(ring) < LARGEST_TRACKING_RECORD;
    else if (used->use == RING_FOR_SAMPLES)
        rings->may_have_lost_samples |=
            ring->head - used->given_back + 2 * (uint64_t)RING_LARGEST_RECORD > ring->size;
    used->given_back = ring->head - ring_held(ring);
}

/*
 * A record's causes are in their rings before it is stamped. So after a second poll of every ring,
 * nothing is missing that caused a record as old as the newest of the first poll.
 */
static uint64_t read_heads_twice(struct rings *rings)
{
    uint64_t horizon = 0;
    vector_each (used, &rings->all) {
        ring_refresh(&used->ring);
        uint64_t newest = ring_newest_time(&used->ring);
        horizon = MAX(horizon, newest);
    }
    rings->heap.count = 0;
    vector_each (used, &rings->all) {
        ring_refresh(&used->ring);
        check_fullness(rings, used);
        limit_lending(used);
        if (ring_used(&used->ring))
            vector_push(&rings->heap,
                        (struct waiting){.time_ns = ring_oldest_time(&used->ring), .ring = used});
    }
    for (size_t at = rings->heap.count / 2; at > 0; at--)
        sift_down(rings, at - 1);
    return horizon;
}

void rings_drain(struct rings *rings, const struct rings_reader *reader)
{
    uint64_t horizon = read_heads_twice(rings);
    while (rings->heap.count && rings->heap.items[0].time_ns <= horizon) {
        struct waiting *oldest = &rings->heap.items[0];
        struct used_ring *used = oldest->ring;
        struct span raw = ring_peek(&used->ring, rings->scratch);
        reader->record(reader->context, raw, used->ring.tail, oldest->time_ns, used->use,
                       lender_of(rings, used, raw));
        ring_consume(&used->ring, raw.size);
        if (ring_used(&used->ring)) {
            oldest->time_ns = ring_oldest_time(&used->ring);
        } else {
            if (used->was_full)
                reader->overflow(reader->context, oldest->time_ns, used->use);
            used->was_full = false;
            *oldest = rings->heap.items[--rings->heap.count];
        }
        sift_down(rings, 0);
    }
}
