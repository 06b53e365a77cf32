#include "os/time_namespace.h"

#include "base/clock.h"
#include "base/file.h"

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

int64_t time_namespace_record_bias(clockid_t clock, uint64_t recent_ns)
{
    int64_t offset_ns = 0, age_ns = (int64_t)(clock_ns(clock) - recent_ns);
    time_namespace_offset(0, clock, &offset_ns);
    return llabs(age_ns - offset_ns) < llabs(age_ns) ? offset_ns : 0;
}
