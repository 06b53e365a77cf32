#include "profile/perf_event.h"

#include "perf/event.h"

struct event event_from_attr(struct profile *profile, const char *name,
                             const struct perf_event_attr *attr, uint32_t position)
{
    return (struct event){
        .name = profile_intern(profile, name),
        .type = attr->type,
        .config = attr->config,
        .config1 = attr->config1,
        .config2 = attr->config2,
        .frequency = attr->freq ? attr->sample_freq : 0,
        .period = attr->freq ? 0 : attr->sample_period,
        .flags = (event_counts_time(attr) ? EVENT_COUNTS_TIME : 0) |
                 (attr->exclude_user ? EVENT_NO_USER : 0) |
                 (attr->exclude_kernel ? EVENT_NO_KERNEL : 0),
        .position = position,
    };
}
