#include "kernel/heritage.h"

#include "base/map.h"
#include "kernel/event.h"
#include "kernel/ring.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <time.h>

enum { MOST_RING_BYTES = 2 << 20, ALL_RINGS_BYTES = 32 << 20 };

struct open_marker {
    int fd;
    int32_t tid; /* 0 once it is closed */
    enum marker kind;
};

/* With sample_id_all, and the fields that heritage_mark() asks for. */
struct switch_report {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t id;
};

struct heritage {
    VECTOR(struct ring) rings;
    VECTOR(struct open_marker) markers;
    struct map markers_by_id; /* their indexes, plus one */
    struct map seen;          /* by thread and kind of marker: the same */
    bool has_lost_reports;
    uint8_t scratch[RING_LARGEST_RECORD] __attribute__((aligned(8)));
};

static void remove_rings(struct heritage *heritage)
{
    vector_each (ring, &heritage->rings)
        ring_deinit(ring);
    vector_free(&heritage->rings);
}

static bool add_rings(struct heritage *heritage, const struct cpus *cpus, size_t size)
{
    for (int cpu = -1; (cpu = cpus_next(cpus, cpu)) >= 0;) {
        struct ring ring;
        if (!ring_init(&ring, cpu, size, size, CLOCK_MONOTONIC))
            return false;
        vector_push(&heritage->rings, ring);
    }
    return true;
}

struct error *heritage_create(struct heritage **out)
{
    OWNED(heritage) struct heritage *heritage = NEW(struct heritage);
    struct cpus online;
    TRY(cpus_read("online", &online));
    size_t size = MOST_RING_BYTES;
    while (size > ALL_RINGS_BYTES / cpus_count(&online))
        size /= 2;
    for (; !add_rings(heritage, &online, size); size /= 2) {
        if (size <= (size_t)sysconf(_SC_PAGESIZE))
            return error_errno("cannot make a ring to follow new threads");
        remove_rings(heritage);
    }
    *out = MOVE(heritage);
    return NULL;
}

void heritage_destroy(struct heritage *heritage)
{
    if (!heritage)
        return;
    vector_each (marker, &heritage->markers)
        fd_cleanup(&marker->fd);
    remove_rings(heritage);
    vector_free(&heritage->markers);
    map_deinit(&heritage->markers_by_id);
    map_deinit(&heritage->seen);
    free(heritage);
}

struct error *heritage_mark(struct heritage *heritage, int32_t tid, enum marker marker)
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
    vector_each (ring, &heritage->rings) {
        uint64_t id;
        OWNED_FD int fd = event_open(&attr, tid, ring->cpu, -1, 0);
        if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
            ioctl(fd, PERF_EVENT_IOC_ID, &id) < 0)
            return error_errno("cannot follow the threads that thread %d starts", tid);
        vector_push(&heritage->markers, (struct open_marker){fd_move(&fd), tid, marker});
        map_set(&heritage->markers_by_id, id, heritage->markers.count);
    }
    return NULL;
}

void heritage_unmark(struct heritage *heritage, int32_t tid)
{
    vector_each (marker, &heritage->markers) {
        if (marker->tid == tid) {
            marker->tid = 0;
            fd_cleanup(&marker->fd);
        }
    }
}

static void take_report(struct heritage *heritage, struct span raw)
{
    const struct switch_report *report = (const void *)raw.bytes;
    if (report->header.type != PERF_RECORD_SWITCH)
        return;
    size_t number = map_get(&heritage->markers_by_id, report->id);
    const struct open_marker *marker = number ? &heritage->markers.items[number - 1] : NULL;
    if (marker && marker->tid)
        map_set(&heritage->seen, map_key(report->tid, marker->kind), number);
}

void heritage_listen(struct heritage *heritage)
{
    vector_each (ring, &heritage->rings) {
        uint64_t start = ring->tail;
        for (ring_refresh(ring); ring_used(ring);) {
            struct span raw = ring_peek(ring, heritage->scratch);
            take_report(heritage, raw);
            ring_consume(ring, raw.size);
        }
        /* The kernel tells of a loss only with its next record, which is too late. */
        ring_refresh(ring);
        heritage->has_lost_reports |=
            ring->head - start + 4 * sizeof(struct switch_report) > ring->size;
    }
}

static int32_t origin_of(const struct heritage *heritage, int32_t tid, enum marker kind)
{
    size_t number = map_get(&heritage->seen, map_key(tid, kind));
    return number ? heritage->markers.items[number - 1].tid : 0;
}

enum heritage_share heritage_of(const struct heritage *heritage, int32_t tid, int32_t *origin)
{
    *origin = origin_of(heritage, tid, MARKER_AFTER);
    if (*origin)
        return INHERITED_ALL;
    *origin = origin_of(heritage, tid, MARKER_BEFORE);
    if (*origin)
        return INHERITED_PART;
    return heritage->has_lost_reports ? INHERITED_UNKNOWN : INHERITED_NOTHING;
}
