/* A CPU timer for each thread of this process, found through /proc. One caller at a time. */
#pragma once

#include "inprocess/thread_timer.h"

struct timed_thread {
    pid_t tid;
    timer_t timer;
    bool is_listed;
};

struct timed_threads {
    int signal;
    uint64_t interval_ns;
    struct timed_thread *items; /* by rising tid */
    size_t count, capacity;
    size_t started; /* timers, ever */
};

/** Give the thread @p tid a timer, unless it has one. 0, or an errno value. */
int sonde_threads_add(struct timed_threads *threads, pid_t tid);
/** Time every thread but @p except, and drop those that ended. 0, or why they cannot be listed. */
int sonde_threads_refresh(struct timed_threads *threads, pid_t except);
/** Whether the last refresh found only the main thread, and that has called pthread_exit(). */
bool sonde_threads_have_ended(const struct timed_threads *threads);
/** Delete every timer. */
void sonde_threads_stop(struct timed_threads *threads);
