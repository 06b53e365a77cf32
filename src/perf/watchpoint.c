#include "perf/watchpoint.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/once.h"
#include "os/thread.h"
#include "os/time_namespace.h"
#include "perf/event.h"

#include <linux/hw_breakpoint.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum {
    MAX_STACK_BYTES = 8 << 20,
    DEBUGGER_CHECK_PERIOD_MS = 100,
    START_STACK_FIELD = 28, /* of /proc/PID/stat */
};

struct watchpoint {
    struct watchpoint_settings settings;
    atomic_int references;
    struct buffer stack;

    pthread_mutex_t lock;
    pthread_cond_t cancelled;
    bool is_cancelled, has_started;
    struct perf_event_mmap_page *ring; /* NULL unless it is armed and the stack is read */
    uint64_t start_ns, end_ns;         /* the end counts once the ring is gone */
};

static int open_breakpoint(int32_t tid, uint64_t address, int clock)
{
    /* With `task` and `comm`, the thread's exit and its exec leave a record, as a write does. */
    struct perf_event_attr attr = {.type = PERF_TYPE_BREAKPOINT,
                                   .bp_type = HW_BREAKPOINT_W,
                                   .bp_addr = address,
                                   .bp_len = HW_BREAKPOINT_LEN_8,
                                   .sample_period = 1,
                                   .sample_type = PERF_SAMPLE_TIME,
                                   .sample_id_all = true,
                                   .disabled = true,
                                   .pinned = true,
                                   .exclude_kernel = true,
                                   .exclude_hv = true,
                                   .task = true,
                                   .comm = true,
                                   .use_clockid = true,
                                   .clockid = clock};
    return event_open(&attr, tid, -1, -1, 0);
}

/* A hypervisor can accept the debug registers and ignore them. */
static bool hardware_reports_writes(void)
{
    static struct once once;
    static bool does_report;
    if (once_begin(&once)) {
        volatile uint64_t word;
        uint64_t count = 0;
        OWNED_FD int fd = open_breakpoint(0, (uintptr_t)&word, CLOCK_MONOTONIC);
        ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
        word = 1;
        does_report = read(fd, &count, sizeof count) > 0 && count;
        once_end(&once);
    }
    return does_report;
}

/* A debugger may want all four registers. A thread that has gone counts as traced. */
static bool is_traced(const struct watchpoint_settings *settings)
{
    OWNED_MEMORY char *status =
        file_read_text("/proc/%d/task/%d/status", settings->pid, settings->tid);
    return !status || !strstr(status, "\nTracerPid:\t0\n");
}

/* Where the thread's own stack ends, or 0. glibc's list of robust mutexes is just above it. */
static uint64_t find_stack_end(const struct watchpoint_settings *settings)
{
    if (settings->tid != settings->pid) {
        uintptr_t head = 0;
        syscall(SYS_get_robust_list, settings->tid, &head, &(size_t){0});
        return head;
    }
    OWNED_MEMORY char *stat = file_read_text("/proc/%d/stat", settings->pid);
    const char *field = stat ? strrchr(stat, ')') : NULL;
    for (int number = 2; field && number < START_STACK_FIELD; number++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

/* Unlike /proc/PID/mem this stops at a guard page, and so refuses a stack that is not the own. */
static bool read_stack(struct watchpoint *watchpoint, size_t size)
{
    struct buffer *stack = &watchpoint->stack;
    vector_reserve(stack, size);
    stack->count = size;
    struct iovec to = {.iov_base = stack->items, .iov_len = size};
    struct iovec from = {.iov_base = (void *)(uintptr_t)watchpoint->settings.address,
                         .iov_len = size};
    return process_vm_readv(watchpoint->settings.tid, &to, 1, &from, 1, 0) == (ssize_t)size;
}

static size_t ring_mapping_size(void)
{
    return 2 * sysconf(_SC_PAGESIZE);
}

/* Returns the event's ring, which keeps the event open, or NULL. */
static struct perf_event_mmap_page *arm_and_read(struct watchpoint *watchpoint)
{
    const struct watchpoint_settings *settings = &watchpoint->settings;
    uint64_t size = find_stack_end(settings) - settings->address;
    if (size > MAX_STACK_BYTES || is_traced(settings) || !hardware_reports_writes())
        return NULL;
    OWNED_FD int fd = open_breakpoint(settings->tid, settings->address, settings->clock);
    void *ring = mmap(NULL, ring_mapping_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED)
        return NULL;
    /* A thread that exits before the event is enabled leaves no record, but a hang-up. */
    struct pollfd polled = {.fd = fd};
    if (ioctl(fd, PERF_EVENT_IOC_REFRESH, 1) == 0 && poll(&polled, 1, 0) == 0 &&
        read_stack(watchpoint, size))
        return ring;
    munmap(ring, ring_mapping_size());
    return NULL;
}

/* The first record ends the proof, whatever it is, and an empty ring cannot lose one. */
static uint64_t first_record_ns(const struct perf_event_mmap_page *ring)
{
    if (!__atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE))
        return UINT64_MAX;
    const uint8_t *record = (const uint8_t *)ring + ring->data_offset;
    return ((const uint64_t *)(record + ((const struct perf_event_header *)record)->size))[-1];
}

/* With the lock held. */
static void wait_for_end(struct watchpoint *watchpoint)
{
    for (bool has_debugger = false; !has_debugger && !watchpoint->is_cancelled &&
                                    first_record_ns(watchpoint->ring) == UINT64_MAX;) {
        uint64_t due_ns = monotonic_ns() + DEBUGGER_CHECK_PERIOD_MS * NS_PER_MS;
        struct timespec due = {.tv_sec = due_ns / NS_PER_SECOND, .tv_nsec = due_ns % NS_PER_SECOND};
        if (!pthread_cond_timedwait(&watchpoint->cancelled, &watchpoint->lock, &due))
            continue;
        pthread_mutex_unlock(&watchpoint->lock);
        has_debugger = is_traced(&watchpoint->settings);
        pthread_mutex_lock(&watchpoint->lock);
    }
}

static void *watch(void *context)
{
    struct watchpoint *watchpoint = context;
    struct perf_event_mmap_page *ring = arm_and_read(watchpoint);
    pthread_mutex_lock(&watchpoint->lock);
    watchpoint->has_started = true;
    if (ring) {
        watchpoint->ring = ring;
        watchpoint->start_ns = perf_clock_ns(watchpoint->settings.clock);
        wait_for_end(watchpoint);
        uint64_t now = perf_clock_ns(watchpoint->settings.clock), record_ns = first_record_ns(ring);
        watchpoint->end_ns = MIN(now, record_ns);
        watchpoint->ring = NULL;
    }
    pthread_mutex_unlock(&watchpoint->lock);
    if (ring)
        munmap(ring, ring_mapping_size());
    watchpoint_release(watchpoint);
    return NULL;
}

struct watchpoint *watchpoint_create(const struct watchpoint_settings *settings)
{
    struct watchpoint *watchpoint = NEW(struct watchpoint);
    *watchpoint = (struct watchpoint){.settings = *settings, .references = 2};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&watchpoint->cancelled, &monotonic);

    if (!thread_start_detached(watch, watchpoint)) {
        watchpoint->has_started = true;
        watchpoint->references = 1;
    }
    return watchpoint;
}

void watchpoint_cancel(struct watchpoint *watchpoint)
{
    if (!watchpoint)
        return;
    pthread_mutex_lock(&watchpoint->lock);
    watchpoint->is_cancelled = true;
    pthread_cond_signal(&watchpoint->cancelled);
    pthread_mutex_unlock(&watchpoint->lock);
}

struct watchpoint *watchpoint_retain(struct watchpoint *watchpoint)
{
    watchpoint->references++;
    return watchpoint;
}

void watchpoint_release(struct watchpoint *watchpoint)
{
    if (!watchpoint || --watchpoint->references)
        return;
    pthread_cond_destroy(&watchpoint->cancelled);
    buffer_deinit(&watchpoint->stack);
    free(watchpoint);
}

/* The thread's own trap wrote any record that is older than its sample, so that is there by now. */
enum watchpoint_state watchpoint_state_at(struct watchpoint *watchpoint, uint64_t time_ns)
{
    pthread_mutex_lock(&watchpoint->lock);
    uint64_t end_ns = watchpoint->ring ? first_record_ns(watchpoint->ring) : watchpoint->end_ns;
    enum watchpoint_state state = WATCHPOINT_UNWRITTEN;
    if (!watchpoint->has_started ||
        (time_ns <= watchpoint->start_ns && end_ns > watchpoint->start_ns))
        state = WATCHPOINT_ARMING;
    else if (time_ns >= end_ns || end_ns <= watchpoint->start_ns)
        state = WATCHPOINT_ENDED;
    pthread_mutex_unlock(&watchpoint->lock);
    return state;
}

bool watchpoint_has_started(struct watchpoint *watchpoint)
{
    pthread_mutex_lock(&watchpoint->lock);
    bool has_started = watchpoint->has_started;
    pthread_mutex_unlock(&watchpoint->lock);
    return has_started;
}

uint64_t watchpoint_address(const struct watchpoint *watchpoint)
{
    return watchpoint->settings.address;
}

struct span watchpoint_stack(const struct watchpoint *watchpoint)
{
    return buffer_span(&watchpoint->stack);
}
