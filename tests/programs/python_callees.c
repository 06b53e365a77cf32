/* Native code for python_scenes.py, in which each caller has a function of its own. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static inline __attribute__((always_inline)) void spin(long microseconds)
{
    for (volatile long left = microseconds * 400; left > 0; left--)
        continue;
}

#define CALLEE(name)                                                                               \
    __attribute__((noipa)) void work_of_##name(long microseconds)                                  \
    {                                                                                              \
        spin(microseconds);                                                                        \
    }

CALLEE(left)
CALLEE(right)
CALLEE(far_left)
CALLEE(far_right)
CALLEE(in_thread)
CALLEE(in_generator)
CALLEE(in_coroutine)
CALLEE(in_fork)
CALLEE(in_pool)
CALLEE(in_subprocess)

/* It is often on its way into a wait, which is when a signal would do harm. */
long count_interruptions(long rounds)
{
    static struct pollfd many[512];
    for (size_t i = 0; i < sizeof many / sizeof *many; i++)
        many[i].fd = -1;
    long count = 0;
    while (rounds--) {
        spin(10);
        count += ppoll(many, sizeof many / sizeof *many, &(struct timespec){0, 1000}, NULL) < 0 &&
                 errno == EINTR;
    }
    return count;
}

/* As a runtime does that goes without libc. */
void reset_sigurg(void)
{
    syscall(SYS_rt_sigaction, SIGURG, (uint64_t[4]){0}, NULL, 8L);
}
