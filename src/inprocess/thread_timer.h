/*
 * A timer that signals one thread each time that it has used an interval of CPU time. The kernel
 * looks at such timers on its tick, and only for a running thread. Fork and exec drop them.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Ignored by default: a program that resets its handlers is not killed by the next sample. */
#define DEFAULT_SAMPLING_SIGNAL SIGURG

/* The value of a signal that Sonde's eBPF program sends. The kernel's own have none. */
enum { RECORDER_SIGNAL_VALUE = 0x736f6e64 };

/** Start a timer for the thread @p tid of this process. 0, or an errno value. */
int sonde_thread_timer_start(pid_t tid, int signal, uint64_t interval_ns, timer_t *out);
/** The calling thread's timer is a perf event, whose signals bear the number @p fd. */
void sonde_thread_timer_expect_fd(int fd);
/** Whether one of these timers sent a signal. Async-signal-safe. */
bool sonde_thread_timer_sent(const siginfo_t *info);

static inline bool action_has_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

/**
 * A program's alternate stack may be too small for a signal, or long gone. So samples go there only
 * if its own action for SIGURG does: that is Go's, whose goroutines have no room for a signal.
 */
static inline int sampling_action_flags(const struct sigaction *on_sigurg)
{
    return SA_SIGINFO | SA_RESTART |
           (action_has_handler(on_sigurg) ? on_sigurg->sa_flags & SA_ONSTACK : 0);
}

static inline pid_t current_tid(void)
{
    return syscall(SYS_gettid);
}

static inline uint64_t read_clock_ns_with(__typeof__(clock_gettime) *get_time, clockid_t clock)
{
    struct timespec now = {0};
    get_time(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline uint64_t read_clock_ns(clockid_t clock)
{
    return read_clock_ns_with(clock_gettime, clock);
}

static inline struct timespec timespec_from_ns(uint64_t ns)
{
    return (struct timespec){.tv_sec = ns / 1000000000, .tv_nsec = ns % 1000000000};
}
