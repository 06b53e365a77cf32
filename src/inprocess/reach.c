/* The public functions, the signal handler, and the background thread that serves it. */
#include "inprocess/reach.h"

#include "inprocess/machine.h"
#include "inprocess/reach_dump.h"
#include "inprocess/reach_format.h"
#include "inprocess/reach_modules.h"
#include "inprocess/reach_threads.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#define MS UINT64_C(1000000)

enum { DEFAULT_INTERVAL_US = 10000, DEFAULT_DUMP_PERIOD_MS = 30000 };
/* From linux/futex.h and linux/close_range.h, which a C library need not bring along. */
enum { WAIT_PRIVATE = 128, WAKE_PRIVATE = 129, UNSHARE_DESCRIPTORS = 2 };

/* Held through a start or a stop. Taken before `lock`. */
static pthread_mutex_t control = PTHREAD_MUTEX_INITIALIZER;
/* Guards `state` and the modules. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    bool is_started, has_watcher;
    struct dump_run run;
    char *directory;
    uint64_t dump_period_ns;
    struct sigaction former_action;
    struct timed_threads threads;
    pthread_t watcher;
} state;

static atomic_int is_enabled;
static atomic_bool is_sandboxed, is_exiting;
static atomic_int doorbell; /* changes when the watcher is called */
static atomic_int may_ring; /* cleared by the handler that rings, so that JIT code rings seldom */
static __thread char last_error[256];

__attribute__((format(printf, 2, 3))) static int fail(int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
    return code;
}

static int fail_to(int code, const char *action, const char *object)
{
    return fail(code, "cannot %s %s: %s", action, object, strerror(code));
}

static void ring_doorbell(void)
{
    atomic_fetch_add(&doorbell, 1);
    syscall(SYS_futex, &doorbell, WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static void take_sample(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    int saved_errno = errno;
    if (sonde_thread_timer_sent(info) &&
        !sonde_modules_set_reached(CONTEXT_PC((ucontext_t *)context)) &&
        atomic_exchange(&may_ring, 0))
        ring_doorbell();
    errno = saved_errno;
}

int sonde_sampling_signal(void)
{
    return atomic_load(&is_enabled) ? state.threads.signal : 0;
}

bool sonde_is_sampling_action(const struct sigaction *action)
{
    return action->sa_sigaction == take_sample;
}

static bool owns_signal(void)
{
    struct sigaction action;
    return sigaction(state.threads.signal, NULL, &action) == 0 && sonde_is_sampling_action(&action);
}

static int claim_signal(int signal)
{
    struct sigaction on_sigurg = {0};
    sigaction(SIGURG, NULL, &on_sigurg);
    struct sigaction ours = {.sa_sigaction = take_sample,
                             .sa_flags = sampling_action_flags(&on_sigurg)};
    struct sigaction *former = &state.former_action;
    /* A handler that returns from a fault meets it again, for ever. */
    bool is_fault = signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE;
    bool is_valid = !is_fault && sigaction(signal, NULL, former) == 0;
    if (is_valid && former->sa_handler != SIG_DFL && former->sa_handler != SIG_IGN)
        return fail(EBUSY, "signal %d (%s) already has a handler; choose another signal", signal,
                    strsignal(signal));
    if (!is_valid || sigaction(signal, &ours, NULL) < 0)
        return fail(EINVAL, "signal %d cannot be used for sampling", signal);
    return 0;
}

static void stop_sampling(void)
{
    atomic_store(&is_enabled, 0);
    sonde_threads_stop(&state.threads);
    if (!owns_signal())
        return;
    /* Ignoring a signal discards those that are pending, which the former action must not get. */
    sigaction(state.threads.signal, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    sigaction(state.threads.signal, &state.former_action, NULL);
}

static int take_snapshot(struct sonde_reach_snapshot **out)
{
    sonde_modules_refresh();
    *out = sonde_modules_snapshot();
    return *out ? 0 : fail_to(ENOMEM, "take", "a snapshot");
}

static int dump_to(const char *path)
{
    struct sonde_reach_snapshot *snapshot;
    int code = take_snapshot(&snapshot);
    if (!code && (code = sonde_dump_write(path, &state.run, snapshot)))
        fail_to(code, "write", path);
    sonde_reach_snapshot_free(snapshot);
    return code;
}

static int dump_to_directory(void)
{
    char *path;
    if (asprintf(&path, "%s/%s-%u-%08x" REACH_SUFFIX, state.directory, state.run.name,
                 state.run.pid, (unsigned)(state.run.id >> 32)) < 0)
        return fail_to(ENOMEM, "write to", state.directory);
    int code = dump_to(path);
    free(path);
    return code;
}

struct watch {
    uint64_t pause_ns, next_dump_ns, listing_ns;
    size_t samples, dumped_samples;
    bool has_dumped;
};

/* Listing threads may take a thousandth of the time; a busy process also pays for each wake-up. */
static uint64_t longest_pause_ns(uint64_t listing_ns, bool is_busy)
{
    uint64_t min_ns = is_busy ? 100 * MS : 50 * MS, affordable_ns = listing_ns * 1000;
    if (affordable_ns < min_ns)
        return min_ns;
    return affordable_ns < 1000 * MS ? affordable_ns : 1000 * MS;
}

/* One new thread is often followed by more, so the next scan then comes sooner. */
static void watch_threads(struct watch *watch)
{
    size_t started = state.threads.started, samples = sonde_modules_samples();
    bool is_busy = samples != watch->samples;
    watch->samples = samples;
    uint64_t before_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    sonde_threads_refresh(&state.threads, current_tid());
    /* The lesser of two, as one listing in a virtual machine can take many times as long. */
    uint64_t listing_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    uint64_t longest_ns =
        longest_pause_ns(listing_ns < watch->listing_ns ? listing_ns : watch->listing_ns, is_busy);
    watch->listing_ns = listing_ns;
    watch->pause_ns = state.threads.started != started ? longest_ns / 4 : watch->pause_ns * 2;
    if (watch->pause_ns > longest_ns)
        watch->pause_ns = longest_ns;
    /* Were this the only thread left, it would keep the process alive. */
    if (!is_busy && sonde_threads_have_ended(&state.threads))
        atomic_store(&is_enabled, 0);
}

static void watch_once(struct watch *watch, bool was_called)
{
    if (sonde_modules_refresh() || !was_called)
        atomic_store(&may_ring, 1);
    if (owns_signal())
        watch_threads(watch);
    else
        stop_sampling();
    if (state.directory && watch->pause_ns > state.dump_period_ns)
        watch->pause_ns = state.dump_period_ns;
    uint64_t now_ns = read_clock_ns(CLOCK_MONOTONIC);
    if (!state.directory || now_ns < watch->next_dump_ns)
        return;
    watch->next_dump_ns = now_ns + state.dump_period_ns;
    if (!watch->has_dumped || watch->dumped_samples != watch->samples)
        watch->has_dumped = dump_to_directory() == 0;
    watch->dumped_samples = watch->samples;
}

/* If the dump fails, the exiting thread tries again, and says why. */
static void finish_for_exit(void)
{
    stop_sampling();
    state.is_started = state.directory && dump_to_directory() != 0;
}

static void *run_watcher(void *dump_period_ms)
{
    prctl(PR_SET_NAME, "sonde-reach");
#if defined(SYS_close_range) && !defined(__ANDROID__)
    /* With descriptors of its own, this thread cannot take a number that the program counts on. */
    syscall(SYS_close_range, 0, ~0U, UNSHARE_DESCRIPTORS);
#endif
    sonde_modules_await_loader();
    struct watch watch = {.pause_ns = 5 * MS,
                          .next_dump_ns =
                              read_clock_ns(CLOCK_MONOTONIC) + (uintptr_t)dump_period_ms * MS};
    bool goes_on = true;
    for (int rings = atomic_load(&doorbell); goes_on && atomic_load(&is_enabled);) {
        /* The system call takes longs, whatever the size of time_t. */
        long pause[] = {watch.pause_ns / (1000 * MS), watch.pause_ns % (1000 * MS)};
        if (!is_exiting)
            syscall(SYS_futex, &doorbell, WAIT_PRIVATE, rings, pause, NULL, 0);
        int former_rings = rings;
        rings = atomic_load(&doorbell);
        pthread_mutex_lock(&lock);
        goes_on = pthread_equal(state.watcher, pthread_self());
        if (goes_on && is_exiting)
            finish_for_exit();
        else if (goes_on && atomic_load(&is_enabled))
            watch_once(&watch, rings != former_rings);
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

/* The watcher blocks every signal, so that none meant for the program goes to it. */
static int start_watcher(void)
{
    sigset_t all, former;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &former);
    int code = pthread_create(&state.watcher, NULL, run_watcher,
                              (void *)(uintptr_t)(state.dump_period_ns / MS));
    pthread_sigmask(SIG_SETMASK, &former, NULL);
    state.has_watcher = code == 0;
    return code ? fail_to(code, "start", "the background thread") : 0;
}

static int start_sampling(bool has_other_threads)
{
    atomic_store(&is_enabled, 1);
    atomic_store(&may_ring, 1);
    int code = sonde_threads_add(&state.threads, current_tid());
    if (code)
        fail_to(code, "create", "a CPU timer");
    else if (has_other_threads && (code = sonde_threads_refresh(&state.threads, 0)))
        fail_to(code, "list", "/proc/self/task");
    else
        code = start_watcher();
    if (code)
        stop_sampling();
    return code;
}

static void before_fork(void)
{
    pthread_mutex_lock(&control);
    /* A daemon's second fork must not find the new watcher holding the loader's lock. */
    for (int tries = 0; state.has_watcher && !sonde_modules_loader_is_usable() && tries < 100;
         tries++)
        syscall(SYS_nanosleep, (long[]){0, 100000}, NULL);
    pthread_mutex_lock(&lock);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&control);
}

static void after_fork_in_child(void)
{
    int saved_errno = errno;
    if (!is_sandboxed)
        state.run = sonde_dump_new_run();
    state.threads.count = 0;
    state.has_watcher = false;
    sonde_modules_after_fork();
    if (atomic_load(&is_enabled))
        start_sampling(false);
    after_fork();
    errno = saved_errno;
}

static void prepare_process(void)
{
    state.run = sonde_dump_new_run();
    /* An allocator's own fork handlers must be older than ours, under whose lock we allocate. */
    void *volatile first_allocation = malloc(1);
    free(first_allocation);
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

static void prepare_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_process);
}

static int read_options(const struct sonde_reach_options *given, struct sonde_reach_options *out)
{
    *out = (struct sonde_reach_options){0};
    if (given && given->size < sizeof *out)
        return fail(EINVAL, "the options' size is not set");
    for (size_t i = offsetof(struct sonde_reach_options, reserved); given && i < given->size; i++)
        if (((const uint8_t *)given)[i])
            return fail(EINVAL, "an option is set that this version of the library lacks");
    if (given)
        *out = *given;
    out->interval_us = out->interval_us ? out->interval_us : DEFAULT_INTERVAL_US;
    out->dump_period_ms = out->dump_period_ms ? out->dump_period_ms : DEFAULT_DUMP_PERIOD_MS;
    out->signal = out->signal ? out->signal : DEFAULT_SAMPLING_SIGNAL;
    return 0;
}

/* As an absolute path, for the program may change its working directory. */
static int use_directory(const char *directory)
{
    free(state.directory);
    state.directory = NULL;
    if (!directory)
        return 0;
    if (mkdir(directory, 0777) < 0 && errno != EEXIST)
        return fail_to(errno, "create", directory);
    struct stat status;
    if (stat(directory, &status) == 0 && !S_ISDIR(status.st_mode))
        return fail_to(ENOTDIR, "write to", directory);
    if (access(directory, W_OK | X_OK) < 0 || !(state.directory = realpath(directory, NULL)))
        return fail_to(errno, "write to", directory);
    return 0;
}

static int start(const struct sonde_reach_options *options)
{
    if (state.is_started)
        return fail(EALREADY, "sampling has already been started");
    int code = claim_signal(options->signal);
    if (code)
        return code;
    state.threads.signal = options->signal;
    state.threads.interval_ns = options->interval_us * UINT64_C(1000);
    state.dump_period_ns = options->dump_period_ms * MS;
    code = use_directory(options->directory);
    if (code) {
        stop_sampling();
        return code;
    }
    sonde_modules_refresh();
    code = start_sampling(true);
    state.is_started = code == 0;
    return code;
}

int sonde_reach_start(const struct sonde_reach_options *options)
{
    struct sonde_reach_options complete;
    int code = read_options(options, &complete);
    if (code)
        return code;
    if (is_sandboxed)
        return fail(EPERM, "the program has sandboxed itself with seccomp");
    prepare_once();
    pthread_mutex_lock(&control);
    pthread_mutex_lock(&lock);
    code = start(&complete);
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&control);
    return code;
}

int sonde_reach_stop(void)
{
    int code = 0;
    pthread_mutex_lock(&control);
    pthread_mutex_lock(&lock);
    if (state.is_started) {
        stop_sampling();
        code = state.directory ? dump_to_directory() : 0;
    }
    bool has_watcher = state.has_watcher;
    state.is_started = state.has_watcher = false;
    pthread_mutex_unlock(&lock);
    if (has_watcher && !pthread_equal(state.watcher, pthread_self())) {
        ring_doorbell();
        if (sonde_modules_loader_is_usable())
            pthread_join(state.watcher, NULL);
        else
            pthread_detach(state.watcher);
    }
    pthread_mutex_unlock(&control);
    return code;
}

int sonde_reach_is_enabled(void)
{
    return atomic_load(&is_enabled) && owns_signal();
}

int sonde_reach_snapshot(struct sonde_reach_snapshot **out)
{
    prepare_once();
    pthread_mutex_lock(&lock);
    int code = take_snapshot(out);
    pthread_mutex_unlock(&lock);
    return code;
}

int sonde_reach_dump(const char *path)
{
    prepare_once();
    pthread_mutex_lock(&lock);
    int code = path              ? dump_to(path)
               : state.directory ? dump_to_directory()
                                 : fail(EINVAL, "a dump needs a path, or a directory at the start");
    pthread_mutex_unlock(&lock);
    return code;
}

const char *sonde_reach_error(void)
{
    return last_error;
}

bool sonde_owns_process(void)
{
    return !is_sandboxed && state.run.pid && state.run.pid == (uint32_t)getpid();
}

void sonde_stop_for_good(void)
{
    if (state.run.pid && !sonde_owns_process())
        return;
    sonde_reach_stop();
    is_sandboxed = true;
}

/* This thread may have installed a seccomp filter unseen, which the watcher does not share. */
static void leave_last_dump_to_watcher(void)
{
    pthread_mutex_lock(&control);
    if (state.has_watcher && sonde_modules_loader_is_usable() &&
        !pthread_equal(state.watcher, pthread_self())) {
        is_exiting = true;
        ring_doorbell();
        pthread_join(state.watcher, NULL);
        state.has_watcher = false;
        is_exiting = false;
    }
    pthread_mutex_unlock(&control);
}

__attribute__((destructor)) static void stop_at_exit(void)
{
    if (!state.is_started || !sonde_owns_process())
        return;
    leave_last_dump_to_watcher();
    if (sonde_reach_stop() != 0)
        dprintf(STDERR_FILENO, "sonde-reach: %s\n", last_error);
}
