#include "os/time_namespace.h"

#include "base/clock.h"
#include "base/file.h"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

bool time_namespace_offset(int32_t pid, clockid_t clock, int64_t *offset_ns)
{
    const char *label = clock == CLOCK_BOOTTIME                                    ? "boottime"
                        : clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW ? "monotonic"
                                                                                   : NULL;
    OWNED_MEMORY char *text = file_read_text("/proc/%d/timens_offsets", pid ? pid : getpid());
    char *field = text && label ? strstr(text, label) : NULL;
    if (!field)
        return false;
    uint64_t seconds = strtoll(field + strlen(label), &field, 10);
    *offset_ns = (int64_t)(seconds * NS_PER_SECOND + strtoull(field, NULL, 10));
    return true;
}

static int64_t own_monotonic_offset_ns, own_boot_offset_ns;

static void read_own_offsets(void)
{
    /* The offsets in /proc are those for children, which older kernels do not enter on exec. */
    struct stat own, of_children;
    if (stat("/proc/self/ns/time", &own) == 0 &&
        stat("/proc/self/ns/time_for_children", &of_children) == 0 &&
        own.st_ino != of_children.st_ino)
        return;
    time_namespace_offset(0, CLOCK_MONOTONIC, &own_monotonic_offset_ns);
    time_namespace_offset(0, CLOCK_BOOTTIME, &own_boot_offset_ns);
}

uint64_t perf_clock_ns(clockid_t clock)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_own_offsets);
    if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW)
        return clock_ns(clock) - own_monotonic_offset_ns;
    return clock_ns(clock) - (clock == CLOCK_BOOTTIME ? own_boot_offset_ns : 0);
}

int64_t time_namespace_record_bias(clockid_t clock, uint64_t recent_ns)
{
    int64_t offset_ns = 0, age_ns = (int64_t)(clock_ns(clock) - recent_ns);
    time_namespace_offset(0, clock, &offset_ns);
    return llabs(age_ns - offset_ns) < llabs(age_ns) ? offset_ns : 0;
}
