#include "kernel/obstacle.h"

#include "base/file.h"

#include <errno.h>
#include <inttypes.h>

struct error *obstacle_explain(int code, const char *event_name, const struct perf_event_attr *attr,
                               enum open_target target)
{
    int64_t level = file_read_number("/proc/sys/kernel/perf_event_paranoid", 0);
    int64_t most_hz = file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", INT64_MAX);
    int needed = target == OPEN_WHOLE_CPU ? 0 : attr->exclude_kernel ? 2 : 1;
    struct error *error;
    errno = code;
    if (code == EACCES && level > needed)
        error = error_new("cannot open %s: kernel.perf_event_paranoid is %" PRId64
                          "; set it to %d, or run as root",
                          event_name, level, needed);
    else if (code == EINVAL && attr->freq && attr->sample_freq > (uint64_t)most_hz)
        error = error_new("cannot sample at %" PRIu64
                          " Hz: kernel.perf_event_max_sample_rate is %" PRId64,
                          (uint64_t)attr->sample_freq, most_hz);
    else
        error = error_errno("cannot open %s", event_name);
    error->code = code;
    return error;
}
