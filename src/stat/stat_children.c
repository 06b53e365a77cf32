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
struct report_ring {
    struct ring ring;
    struct open_event opened;
};

/* A thread took a name, or was born with that of `parent_tid`. */
struct naming {
    uint64_t time_ns;
    int32_t tid, parent_tid;
    char comm[STAT_COMM_SIZE];
};

struct stat_children {
    int epoll, anchor;
    VECTOR(struct report_ring) sources;
    child_counts counts;
    VECTOR(struct naming) namings;
    struct map names; /* from a tid to the comm of a naming */
    int32_t command_pid;
    bool has_overflowed, has_child_ended, has_reports;
    uint8_t scratch[RING_LARGEST_RECORD];
};

void stat_children_ask_for_counts(struct perf_event_attr *attr)
{
    attr->inherit_stat = true;
    attr->use_clockid = true;
    attr->clockid = CLOCK_MONOTONIC;
}

void stat_children_ask_for_names(struct perf_event_attr *attr)
{
    attr->comm = attr->task = attr->sample_id_all = attr->use_clockid = true;
    attr->sample_type = RING_SAMPLE_FIELDS;
    attr->clockid = CLOCK_MONOTONIC;
}

struct error *stat_children_create(int32_t command_pid, struct stat_children **out)
{
    OWNED(stat_children) struct stat_children *children = NEW(struct stat_children);
    children->command_pid = command_pid;
    children->epoll = epoll_create1(EPOLL_CLOEXEC);
    /*
     * At a switch between threads with equal events, the kernel trades the events and swaps their
     * counts back, pairing them by an order that the first thread does not share with its children.
     * An event that is not inherited keeps that thread out of such trades.
     */
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .exclude_kernel = true,
                                   .exclude_hv = true};
    children->anchor = event_open(&attr, command_pid, -1, -1, 0);
    if (children->anchor < 0 || children->epoll < 0)
        return error_errno("cannot follow the command's threads");
    *out = MOVE(children);
    return NULL;
}

struct error *stat_children_attach(struct stat_children *children, const struct open_event *opened)
{
    size_t bytes = MAX(RING_BYTES, sysconf(_SC_PAGESIZE));
    struct report_ring source = {.opened = *opened};
    if (!ring_init(&source.ring, opened->cpu, bytes, bytes / 8, CLOCK_MONOTONIC))
        return errno == EPERM ? obstacle_locked_memory(bytes * (children->sources.count + 1))
                              : error_errno("cannot make a ring");
    vector_push(&children->sources, source);
    if (ioctl(opened->fd, PERF_EVENT_IOC_SET_OUTPUT, source.ring.fd) < 0 ||
        epoll_ctl(children->epoll, EPOLL_CTL_ADD, source.ring.fd,
                  &(struct epoll_event){.events = EPOLLIN}) < 0)
        return error_errno("cannot follow the command's threads");
    return NULL;
}

int stat_children_fd(const struct stat_children *children)
{
    return children->epoll;
}

static void take_name(struct stat_children *children, struct span raw)
{
    struct perf_event_attr attr = {0};
    stat_children_ask_for_names(&attr);
    struct record record;
    if (!record_parse(&attr, raw, &record))
        return;
    if (record.kind == RECORD_EXIT) {
        children->has_child_ended |= record.tid != children->command_pid;
        return;
    }
    struct naming naming = {.time_ns = record.time_ns, .tid = record.tid};
    if (record.kind == RECORD_FORK)
        naming.parent_tid = record.fork.parent_tid;
    else
        snprintf(naming.comm, sizeof naming.comm, "%s", record_text(&record));
    vector_push(&children->namings, naming);
}

static void take_record(struct stat_children *children, const struct report_ring *source,
                        struct span raw)
{
    struct {
        struct perf_event_header header;
        int32_t pid, tid;
        struct stat_reading reading;
    } report = {0};
    memcpy(&report, raw.bytes, MIN(raw.size, sizeof report));
    uint32_t type = report.header.type;
    if (type == PERF_RECORD_COMM || type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT)
        take_name(children, raw);
    else if (type == PERF_RECORD_LOST)
        children->has_overflowed = true;
    else if (type == PERF_RECORD_READ)
        vector_push(&children->counts,
                    (struct child_count){.tid = report.tid,
                                         .order = source - children->sources.items,
                                         .opened = source->opened,
                                         .reading = report.reading});
}

void stat_children_drain(struct stat_children *children)
{
    vector_each (source, &children->sources) {
        struct ring *ring = &source->ring;
        ring_refresh(ring);
        children->has_overflowed |= ring_used(ring) + LARGEST_REPORT > ring->size;
        while (ring_used(ring)) {
            struct span raw = ring_peek(ring, children->scratch);
            take_record(children, source, raw);
            ring_consume(ring, raw.size);
        }
    }
}

static int compare_counts(const void *left, const void *right)
{
    const struct child_count *a = left, *b = right;
    return a->tid != b->tid ? COMPARE(a->tid, b->tid) : COMPARE(a->order, b->order);
}

child_counts stat_children_take(struct stat_children *children)
{
    stat_children_drain(children);
    sort_by_leading_key(children->namings.items, children->namings.count, sizeof(struct naming));
    vector_each (naming, &children->namings)
        map_set_pointer(&children->names, naming->tid,
                        naming->parent_tid ? stat_children_name(children, naming->parent_tid)
                                           : naming->comm);
    child_counts counts = children->counts;
    children->has_reports = counts.count;
    children->counts = (child_counts){0};
    vector_sort(&counts, compare_counts);
    return counts;
}

const char *stat_children_name(const struct stat_children *children, int32_t tid)
{
    const char *name = map_get_pointer(&children->names, tid);
    return name ? name : "";
}

const char *stat_children_problem(const struct stat_children *children)
{
    if (children->has_child_ended && !children->has_reports)
        return "this kernel does not report a thread's own counts, so all are in the first "
               "thread's row; attach with -p once the threads run";
    return children->has_overflowed ? "threads ended faster than they could be told apart, so some "
                                      "are in the first thread's row"
                                    : NULL;
}

void stat_children_destroy(struct stat_children *children)
{
    if (!children)
        return;
    vector_each (source, &children->sources)
        ring_deinit(&source->ring);
    vector_free(&children->sources);
    vector_free(&children->counts);
    vector_free(&children->namings);
    map_deinit(&children->names);
    fd_cleanup(&children->epoll);
    fd_cleanup(&children->anchor);
    free(children);
}
