#include "runtime/jit_clock.h"

#include "base/clock.h"
#include "os/time_namespace.h"

uint64_t jit_clock_time(struct jit_clock *clock, struct profile *profile, bool is_live,
                        uint64_t time_ns)
{
    if (!clock->is_known) {
        const char *text = profile_property(profile, "clock");
        clockid_t id = text ? (clockid_t)strtol(text, NULL, 10) : CLOCK_MONOTONIC;
        *clock =
            (struct jit_clock){.is_known = true,
                               .is_monotonic = is_live || (text && id == CLOCK_MONOTONIC),
                               .bias_ns = is_live ? time_namespace_record_bias(id, time_ns) : 0};
        if (is_live && id != CLOCK_MONOTONIC)
            clock->bias_ns += monotonic_ns() - clock_ns(id);
    }
    return clock->is_monotonic ? time_ns + clock->bias_ns : 0;
}
