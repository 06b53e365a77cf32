#include "stat/stat_children.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/sort.h"
#include "perf/obstacle.h"
#include "perf/record.h"
#include "perf/ring.h"

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

enum { RING_BYTES = 32 * 1024, LARGEST_REPORT = 128 };

/* Each has its own ring: exits write from any CPU, and only those of one event take turns. */
struct source {
    struct ring ring;
    struct open_event place;
};

/* A thread took a name, or was born with that of `parent_tid`. */
struct naming {
    uint64_t time_ns;
    int32_t tid, parent_tid;
    char comm[STAT_COMM_SIZE];
};

struct stat_heirs {
    int epoll, anchor;
    VECTOR(struct source) sources;
    heir_counts counts;
    VECTOR(struct naming) namings;
    struct map names; /* from a tid to the comm of a naming */
    int32_t command_pid;
    bool has_overflowed, has_heir_ended, has_reports;
    uint8_t scratch[RING_LARGEST_RECORD];
};

void stat_heirs_ask_for_counts(struct perf_event_attr *attr)
{
    attr->inherit_stat = true;
    attr->use_clockid = true;
    attr->clockid = CLOCK_MONOTONIC;
}

void stat_heirs_ask_for_names(struct perf_event_attr *attr)
{
    attr->comm = attr->task = attr->sample_id_all = attr->use_clockid = true;
    attr->sample_type = RING_SAMPLE_FIELDS;
    attr->clockid = CLOCK_MONOTONIC;
}

struct error *stat_heirs_create(int32_t command_pid, struct stat_heirs **out)
{
    OWNED(stat_heirs) struct stat_heirs *heirs = NEW(struct stat_heirs);
    heirs->command_pid = command_pid;
    heirs->epoll = epoll_create1(EPOLL_CLOEXEC);
    /*
     * At a switch between threads with equal events, the kernel trades the events and swaps their
     * counts back, pairing them by an order that the first thread does not share with its heirs.
     * An event that is not inherited keeps that thread out of such trades.
     */
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .exclude_kernel = true,
                                   .exclude_hv = true};
    heirs->anchor = event_open(&attr, command_pid, -1, -1, 0);
    if (heirs->anchor < 0 || heirs->epoll < 0)
        return error_errno("cannot follow the command's threads");
    *out = MOVE(heirs);
    return NULL;
}

struct error *stat_heirs_attach(struct stat_heirs *heirs, const struct open_event *place)
{
    size_t bytes = MAX(RING_BYTES, sysconf(_SC_PAGESIZE));
    struct source source = {.place = *place};
    if (!ring_init(&source.ring, place->cpu, bytes, bytes / 8, CLOCK_MONOTONIC))
        return errno == EPERM ? obstacle_locked_memory(bytes * (heirs->sources.count + 1))
                              : error_errno("cannot make a ring");
    vector_push(&heirs->sources, source);
    if (ioctl(place->fd, PERF_EVENT_IOC_SET_OUTPUT, source.ring.fd) < 0 ||
        epoll_ctl(heirs->epoll, EPOLL_CTL_ADD, source.ring.fd, &(struct epoll_event){EPOLLIN}) < 0)
        return error_errno("cannot follow the command's threads");
    return NULL;
}

int stat_heirs_fd(const struct stat_heirs *heirs)
{
    return heirs->epoll;
}

static void take_name(struct stat_heirs *heirs, struct span raw)
{
    struct perf_event_attr attr = {0};
    stat_heirs_ask_for_names(&attr);
    struct record record;
    if (!record_parse(&attr, raw, &record))
        return;
    if (record.kind == RECORD_EXIT) {
        heirs->has_heir_ended |= record.tid != heirs->command_pid;
        return;
    }
    struct naming naming = {record.time_ns, record.tid};
    if (record.kind == RECORD_FORK)
        naming.parent_tid = record.fork.parent_tid;
    else
        snprintf(naming.comm, sizeof naming.comm, "%s", record_text(&record));
    vector_push(&heirs->namings, naming);
}

static void take_record(struct stat_heirs *heirs, const struct source *source, struct span raw)
{
    struct {
        struct perf_event_header header;
        int32_t pid, tid;
        struct stat_reading reading;
    } report = {0};
    memcpy(&report, raw.bytes, MIN(raw.size, sizeof report));
    uint32_t type = report.header.type;
    if (type == PERF_RECORD_COMM || type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT)
        take_name(heirs, raw);
    else if (type == PERF_RECORD_LOST)
        heirs->has_overflowed = true;
    else if (type == PERF_RECORD_READ)
        vector_push(&heirs->counts, (struct heir_count){report.tid, source - heirs->sources.items,
                                                        source->place, report.reading});
}

void stat_heirs_drain(struct stat_heirs *heirs)
{
    vector_each (source, &heirs->sources) {
        struct ring *ring = &source->ring;
        ring_refresh(ring);
        heirs->has_overflowed |= ring_used(ring) + LARGEST_REPORT > ring->size;
        while (ring_used(ring)) {
            struct span raw = ring_peek(ring, heirs->scratch);
            take_record(heirs, source, raw);
            ring_consume(ring, raw.size);
        }
    }
}

static int compare_counts(const void *left, const void *right)
{
    const struct heir_count *a = left, *b = right;
    return a->tid != b->tid ? COMPARE(a->tid, b->tid) : COMPARE(a->order, b->order);
}

heir_counts stat_heirs_take(struct stat_heirs *heirs)
{
    stat_heirs_drain(heirs);
    sort_by_leading_key(heirs->namings.items, heirs->namings.count, sizeof(struct naming));
    vector_each (naming, &heirs->namings)
        map_set_pointer(&heirs->names, naming->tid,
                        naming->parent_tid ? stat_heirs_name(heirs, naming->parent_tid)
                                           : naming->comm);
    heir_counts counts = heirs->counts;
    heirs->has_reports = counts.count;
    heirs->counts = (heir_counts){0};
    vector_sort(&counts, compare_counts);
    return counts;
}

const char *stat_heirs_name(const struct stat_heirs *heirs, int32_t tid)
{
    const char *name = map_get_pointer(&heirs->names, tid);
    return name ? name : "";
}

const char *stat_heirs_problem(const struct stat_heirs *heirs)
{
    if (heirs->has_heir_ended && !heirs->has_reports)
        return "this kernel does not report a thread's own counts, so all are in the first "
               "thread's row; attach with -p once the threads run";
    return heirs->has_overflowed ? "threads ended faster than they could be told apart, so some "
                                   "are in the first thread's row"
                                 : NULL;
}

void stat_heirs_destroy(struct stat_heirs *heirs)
{
    if (!heirs)
        return;
    vector_each (source, &heirs->sources)
        ring_deinit(&source->ring);
    vector_free(&heirs->sources);
    vector_free(&heirs->counts);
    vector_free(&heirs->namings);
    map_deinit(&heirs->names);
    fd_cleanup(&heirs->epoll);
    fd_cleanup(&heirs->anchor);
    free(heirs);
}
