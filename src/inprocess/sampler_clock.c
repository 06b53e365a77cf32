#include "inprocess/sampler_clock.h"

#include "inprocess/thread_timer.h"

#include <dlfcn.h>

#ifdef __GLIBC__
#include <gnu/lib-names.h>
#endif

static __typeof__(clock_gettime) *libc_clock_gettime = clock_gettime;

void sampler_clock_find(void)
{
#ifdef __GLIBC__
    const char *name = sizeof(time_t) > sizeof(long) ? "__clock_gettime64" : "clock_gettime";
    void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    void *found = libc ? dlsym(libc, name) : NULL;
    if (found)
        libc_clock_gettime = (__typeof__(clock_gettime) *)found;
#endif
}

uint64_t sampler_clock_ns(clockid_t clock)
{
    return read_clock_ns_with(libc_clock_gettime, clock);
}
