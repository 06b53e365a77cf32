#include "perf/checkup.h"

#include "perf/obstacle.h"
#include "perf/tracefs.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/resource.h>

enum {
    KB = 1024,
    /* Eight samples with the largest stack copy. With less, a short delay loses some. */
    MIN_GOOD_RING_BYTES = 512 * KB,
    MANY_THREADS = 1000,
    /* Attaching takes a sampled and a tracking event for each thread and CPU. */
    EVENTS_FOR_EACH_THREAD = 2,
    USUAL_HZ = 999,
};

static struct error *try_open(const struct permissions *permissions, struct perf_event_attr attr,
                              enum open_target target)
{
    attr.disabled = true;
    OWNED_FD int fd = target == OPEN_WHOLE_CPU ? event_open(&attr, -1, sched_getcpu(), -1, 0)
                                               : event_open(&attr, 0, -1, -1, 0);
    return fd < 0 ? obstacle_find(permissions, errno, &attr, target) : NULL;
}

static struct error *try_event(const struct permissions *permissions, uint32_t type,
                               uint64_t config, bool with_kernel, enum open_target target)
{
    struct perf_event_attr attr = {
        .type = type, .config = config, .exclude_kernel = !with_kernel, .exclude_hv = !with_kernel};
    return try_open(permissions, attr, target);
}

static struct error *try_clock(const struct permissions *permissions, bool with_kernel,
                               enum open_target target)
{
    return try_event(permissions, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, with_kernel, target);
}

static struct error *try_other_users(const struct permissions *permissions)
{
    TRY(try_clock(permissions, false, OPEN_OWN_PROCESS));
    if (permissions->is_privileged)
        return NULL;
    return obstacle_find(permissions, EACCES, &(struct perf_event_attr){.exclude_kernel = true},
                         OPEN_OTHER_PROCESS);
}

static struct error *try_hardware(const struct permissions *permissions)
{
    struct perf_event_attr cycles = {.exclude_kernel = true, .exclude_hv = true};
    OWNED(error) struct error *error = try_open(permissions, cycles, OPEN_OWN_PROCESS);
    /* No permission would bring a PMU that is not there. */
    if (error && !permissions->has_pmu && !permissions->are_pmus_hidden)
        return obstacle_find(&(struct permissions){0}, ENOENT, &cycles, OPEN_OWN_PROCESS);
    return MOVE(error);
}

static struct check check_tracepoints(const struct permissions *permissions)
{
    struct check check = {.key = "tracepoints", .title = "tracepoints"};
    check.obstacle = tracefs_find(&check.finding);
    if (check.obstacle)
        return check;
    SCOPED(event_list) struct event_list found = {0};
    tracefs_match(check.finding, "sched", "sched_switch", &found);
    check.obstacle = found.count ? try_open(permissions, found.items[0].attr, OPEN_OWN_PROCESS)
                                 : error_new("this user may not read the files under %s/events; "
                                             "run as root",
                                             check.finding);
    return check;
}

static struct check check_locked_memory(void)
{
    struct check check = {.key = "locked_memory", .title = "locked memory"};
    uint64_t bytes = obstacle_lockable_bytes(), each = bytes / sysconf(_SC_NPROCESSORS_ONLN);
    check.finding = bytes == UINT64_MAX ? string_copy("no limit")
                                        : string_format("%" PRIu64 " KB for each CPU", each / KB);
    if (each < MIN_GOOD_RING_BYTES)
        check.obstacle = obstacle_locked_memory(MIN_GOOD_RING_BYTES);
    return check;
}

static struct check check_descriptors(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    uint64_t max_fds = limit.rlim_max,
             each = EVENTS_FOR_EACH_THREAD * sysconf(_SC_NPROCESSORS_ONLN);
    struct check check = {.key = "descriptors", .title = "descriptors"};
    check.finding = string_format("%" PRIu64 ", enough to attach to about %" PRIu64 " threads",
                                  max_fds, max_fds / each);
    if (max_fds / each < MANY_THREADS)
        check.obstacle =
            error_new("the hard limit is %s; for %d threads, raise it to %" PRIu64 " (ulimit -Hn)",
                      check.finding, MANY_THREADS, each * (MANY_THREADS + 50));
    return check;
}

static struct check check_sample_rate(const struct permissions *permissions)
{
    struct check check = {.key = "sample_rate", .title = "sample rate"};
    if (permissions->max_hz != INT64_MAX)
        check.finding = string_format("up to %" PRIu64 " Hz", permissions->max_hz);
    if (permissions->max_hz < USUAL_HZ)
        check.obstacle = error_new("kernel.perf_event_max_sample_rate is %" PRIu64 "; run 'sysctl "
                                   "kernel.perf_event_max_sample_rate=%d' as root, or lower -F",
                                   permissions->max_hz, USUAL_HZ);
    return check;
}

static void add(struct checkup *checkup, const char *key, const char *title, struct error *obstacle)
{
    vector_push(checkup,
                (struct check){.key = key, .title = title, .finding = NULL, .obstacle = obstacle});
}

void checkup_init(struct checkup *checkup)
{
    *checkup = (struct checkup){0};
    const struct permissions permissions = permissions_read();
    add(checkup, "own_processes", "your own processes",
        try_clock(&permissions, false, OPEN_OWN_PROCESS));
    add(checkup, "kernel", "time in the kernel", try_clock(&permissions, true, OPEN_OWN_PROCESS));
    add(checkup, "kernel_names", "kernel function names", obstacle_kernel_addresses());
    add(checkup, "other_users", "other users' processes", try_other_users(&permissions));
    add(checkup, "system_wide", "whole CPUs and cgroups",
        try_clock(&permissions, false, OPEN_WHOLE_CPU));
    add(checkup, "hardware_events", "hardware events", try_hardware(&permissions));
    vector_push(checkup, check_tracepoints(&permissions));
    vector_push(checkup, check_locked_memory());
    vector_push(checkup, check_descriptors());
    vector_push(checkup, check_sample_rate(&permissions));
}

void checkup_deinit(struct checkup *checkup)
{
    vector_each (check, checkup) {
        free(check->finding);
        error_destroy(check->obstacle);
    }
    vector_free(checkup);
}
