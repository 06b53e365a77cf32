#include "perf/inheritance.h"

#include "base/map.h"
#include "perf/event.h"
#include "perf/ring.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <time.h>

enum { MAX_RING_BYTES = 2 << 20, ALL_RINGS_BYTES = 32 << 20 };

struct open_marker {
    int fd;
    int32_t tid; /* 0 once it is closed */
    enum marker kind;
};

/* With sample_id_all, and the fields that inheritance_open_marker() asks for. */
struct switch_report {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t id;
};

struct inheritance {
    VECTOR(struct ring) rings;
    VECTOR(struct open_marker) markers;
    struct map markers_by_id; /* their indexes, plus one */
    struct map seen;          /* by thread and kind of marker: the same */
    bool has_lost_reports;
    uint8_t scratch[RING_LARGEST_RECORD] __attribute__((aligned(8)));
};

static void remove_rings(struct inheritance *inheritance)
{
    vector_each (ring, &inheritance->rings)
        ring_deinit(ring);
    vector_free(&inheritance->rings);
}

static bool add_rings(struct inheritance *inheritance, const struct cpus *cpus, size_t size)
{
    for (int cpu = -1; (cpu = cpus_next(cpus, cpu)) >= 0;) {
        struct ring ring;
        if (!ring_init(&ring, cpu, size, size, CLOCK_MONOTONIC))
            return false;
        vector_push(&inheritance->rings, ring);
    }
    return true;
}

struct error *inheritance_create(struct inheritance **out)
{
    OWNED(inheritance) struct inheritance *inheritance = NEW(struct inheritance);
    struct cpus online;
    TRY(cpus_read("online", &online));
    size_t size = MAX_RING_BYTES;
    while (size > ALL_RINGS_BYTES / cpus_count(&online))
        size /= 2;
    for (; !add_rings(inheritance, &online, size); size /= 2) {
        if (size <= (size_t)sysconf(_SC_PAGESIZE))
            return error_errno("cannot make a ring to follow new threads");
        remove_rings(inheritance);
    }
    *out = MOVE(inheritance);
    return NULL;
}

void inheritance_destroy(struct inheritance *inheritance)
{
    if (!inheritance)
        return;
    vector_each (marker, &inheritance->markers)
        fd_cleanup(&marker->fd);
    remove_rings(inheritance);
    vector_free(&inheritance->markers);
    map_deinit(&inheritance->markers_by_id);
    map_deinit(&inheritance->seen);
    free(inheritance);
}

struct error *inheritance_open_marker(struct inheritance *inheritance, int32_t tid,
                                      enum marker marker)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_IDENTIFIER,
        .sample_id_all = true,
        .inherit = true,
        .context_switch = true,
        .exclude_kernel = true,
        .exclude_hv = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
    vector_each (ring, &inheritance->rings) {
        uint64_t id;
        OWNED_FD int fd = event_open(&attr, tid, ring->cpu, -1, 0);
        if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
            ioctl(fd, PERF_EVENT_IOC_ID, &id) < 0)
            return error_errno("cannot follow the threads that thread %d starts", tid);
        vector_push(&inheritance->markers,
                    (struct open_marker){.fd = fd_move(&fd), .tid = tid, .kind = marker});
        map_set(&inheritance->markers_by_id, id, inheritance->markers.count);
    }
    return NULL;
}

void inheritance_unmark(struct inheritance *inheritance, int32_t tid)
{
    vector_each (marker, &inheritance->markers) {
        if (marker->tid == tid) {
            marker->tid = 0;
            fd_cleanup(&marker->fd);
        }
    }
}

static void take_report(struct inheritance *inheritance, struct span raw)
{
    const struct switch_report *report = (const void *)raw.bytes;
    if (report->header.type != PERF_RECORD_SWITCH)
        return;
    size_t number = map_get(&inheritance->markers_by_id, report->id);
    const struct open_marker *marker = number ? &inheritance->markers.items[number - 1] : NULL;
    if (marker && marker->tid)
        map_set(&inheritance->seen, map_key(report->tid, marker->kind), number);
}

void inheritance_listen(struct inheritance *inheritance)
{
    vector_each (ring, &inheritance->rings) {
        uint64_t start = ring->tail;
        for (ring_refresh(ring); ring_used(ring);) {
            struct span raw = ring_peek(ring, inheritance->scratch);
            take_report(inheritance, raw);
            ring_consume(ring, raw.size);
        }
        /* The kernel tells of a loss only with its next record, which is too late. */
        ring_refresh(ring);
        inheritance->has_lost_reports |=
            ring->head - start + 4 * sizeof(struct switch_report) > ring->size;
    }
}

static int32_t origin_of(const struct inheritance *inheritance, int32_t tid, enum marker kind)
{
    size_t number = map_get(&inheritance->seen, map_key(tid, kind));
    return number ? inheritance->markers.items[number - 1].tid : 0;
}

enum inheritance_share inheritance_of(const struct inheritance *inheritance, int32_t tid,
                                      int32_t *origin)
{
    *origin = origin_of(inheritance, tid, MARKER_AFTER);
    if (*origin)
        return INHERITED_ALL;
    *origin = origin_of(inheritance, tid, MARKER_BEFORE);
    if (*origin)
        return INHERITED_PART;
    return inheritance->has_lost_reports ? INHERITED_UNKNOWN : INHERITED_NOTHING;
}
