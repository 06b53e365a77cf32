/* Preloaded into Sonde: CPU 0 refuses to count page faults, as a core that lacks an event does. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc names are reserved. */
long syscall(long number, ...)
{
    va_list list;
    va_start(list, number);
    const struct perf_event_attr *attr = va_arg(list, void *);
    long rest[5];
    for (int i = 0; i < 5; i++)
        rest[i] = va_arg(list, long);
    va_end(list);
    if (number == SYS_perf_event_open && (int)rest[1] == 0 && attr->type == PERF_TYPE_SOFTWARE &&
        attr->config == PERF_COUNT_SW_PAGE_FAULTS) {
        errno = ENOENT;
        return -1;
    }
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(number, attr, rest[0], rest[1], rest[2], rest[3], rest[4]);
}
