#include "inprocess/thread_timer.h"

#include <errno.h>

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

enum { SCHEDULER_TIME = 2, PER_THREAD = 4 };

/* Its address marks our timers' signals. */
static char signature;
/* Plus one. Any other model may allocate on first use, which a handler must not. */
static __thread __attribute__((tls_model("initial-exec"))) int event_fd;

/* The kernel's encoding, which pthread_getcpuclockid() gives only for a pthread_t. */
static clockid_t cpu_clock_of(pid_t tid)
{
    return (clockid_t)(~(unsigned)tid << 3 | PER_THREAD | SCHEDULER_TIME);
}

int sonde_thread_timer_start(pid_t tid, int signal, uint64_t interval_ns, timer_t *out)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = signal,
                             .sigev_value.sival_ptr = &signature};
    event.sigev_notify_thread_id = tid;
    if (timer_create(cpu_clock_of(tid), &event, out) < 0)
        return errno;
    /* A random phase gives a short thread its fair chance, and each run other places to land. */
    uint64_t random = read_clock_ns(CLOCK_MONOTONIC) * UINT64_C(0x9e3779b97f4a7c15) >> 16;
    struct itimerspec times = {.it_interval = timespec_from_ns(interval_ns),
                               .it_value = timespec_from_ns(1 + random % interval_ns)};
    if (timer_settime(*out, 0, &times, NULL) == 0)
        return 0;
    int code = errno;
    timer_delete(*out);
    return code;
}

void sonde_thread_timer_expect_fd(int fd)
{
    event_fd = fd + 1;
}

bool sonde_thread_timer_sent(const siginfo_t *info)
{
    return (info->si_code == SI_TIMER && info->si_value.sival_ptr == &signature) ||
           (info->si_code == SI_KERNEL && info->si_value.sival_int == RECORDER_SIGNAL_VALUE) ||
           (info->si_code == POLL_IN && info->si_fd + 1 == event_fd);
}
