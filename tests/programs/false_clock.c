/* Stands in front of clock_gettime() as libfaketime does, whose lock a handler must not wait for.
 */
#define _GNU_SOURCE
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
int clock_gettime(clockid_t clock, struct timespec *out)
{
    sigset_t blocked;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, 8L);
    if (sigismember(&blocked, SIGURG))
        _exit(9);
    return syscall(SYS_clock_gettime, clock, out);
}
