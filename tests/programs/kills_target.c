/*
 * Preloaded into Sonde: the process VICTIM dies just before the call number KILL_AT, counting the
 * calls that open something or control a descriptor. The file "killed" shows that it came to that.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void count_call(void)
{
    static atomic_int count;
    if (!getenv("KILL_AT") || ++count != atoi(getenv("KILL_AT")))
        return;
    long (*next)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    pid_t victim = atoi(getenv("VICTIM"));
    struct pollfd death = {next(SYS_pidfd_open, victim, 0), POLLIN};
    kill(victim, SIGKILL);
    if (death.fd < 0 || poll(&death, 1, -1) != 1)
        abort();
    close(death.fd);
    close(creat("killed", 0644));
}

/* Each takes words alone, and no more than these. */
#define COUNTED(name)                                                                              \
    long counted_##name(long, long, long, long, long, long, long) __asm__(#name);                  \
    long counted_##name(long a, long b, long c, long d, long e, long f, long g)                    \
    {                                                                                              \
        __typeof__(counted_##name) *next = dlsym(RTLD_NEXT, #name);                                \
        count_call();                                                                              \
        return next(a, b, c, d, e, f, g);                                                          \
    }

COUNTED(open)
COUNTED(open64)
COUNTED(ioctl)
COUNTED(syscall)
