#include "inprocess/reach_environment.h"

#include "inprocess/guard.h"
#include "inprocess/guard_seccomp.h"
#include "inprocess/seccomp_count.h"
#include "sonde/reach.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#define FILTERS_VARIABLE "SONDE_REACH_SECCOMP_FILTERS"

static bool read_number(const char *name, uint32_t *out)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return true;
    char *end;
    unsigned long long value = strtoull(text, &end, 10);
    *out = value;
    if (!*end && value && value <= INT32_MAX)
        return true;
    dprintf(STDERR_FILENO, "sonde-reach: not sampling: %s is not a whole number from 1 to %d\n",
            name, INT32_MAX);
    return false;
}

/* The filters of the first process are those of its container or service, which the user chose. */
static bool trusts_filters(void)
{
    if (guard_has_seen_hazard())
        return false;
    if (!getenv(FILTERS_VARIABLE)) {
        char count[16];
        snprintf(count, sizeof count, SECCOMP_COUNT_FORMAT, seccomp_count_filters());
        setenv(FILTERS_VARIABLE, count, true);
    }
    char *digits = getenv(FILTERS_VARIABLE);
    return digits && guard_trusts_filters(digits);
}

__attribute__((constructor)) static void start_from_environment(void)
{
    struct sonde_reach_options options =
        SONDE_REACH_OPTIONS(.directory = getenv(REACH_DIR_VARIABLE));
    /* Whoever runs a set-uid program must not choose where it writes. */
    if (!options.directory || !*options.directory || getauxval(AT_SECURE))
        return;
    int saved_errno = errno;
    uint32_t signal = 0;
    /* Under a filter that is not trusted, even a message could be fatal. */
    if (trusts_filters() && read_number(REACH_INTERVAL_VARIABLE, &options.interval_us) &&
        read_number(REACH_DUMP_PERIOD_VARIABLE, &options.dump_period_ms) &&
        read_number(REACH_SIGNAL_VARIABLE, &signal)) {
        options.signal = (int)signal;
        guard_redirect_sandbox_calls();
        if (sonde_reach_start(&options) != 0)
            dprintf(STDERR_FILENO, "sonde-reach: not sampling: %s\n", sonde_reach_error());
    }
    errno = saved_errno;
}
