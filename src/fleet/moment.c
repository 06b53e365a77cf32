#include "fleet/moment.h"

#include "base/text.h"

#include <time.h>

static bool parse_age(const char *text, uint64_t *unix_seconds)
{
    static const char units[] = "smhd";
    static const uint64_t seconds[] = {1, 60, 3600, 86400};
    char *end;
    uint64_t count = strtoull(text, &end, 10), now = time(NULL);
    const char *unit = end != text && *text != '-' && *end && !end[1] ? strchr(units, *end) : NULL;
    if (unit)
        *unix_seconds =
            count > now / seconds[unit - units] ? 0 : now - count * seconds[unit - units];
    return unit;
}

static bool parse_date(const char *text, uint64_t *unix_seconds)
{
    static const char *const forms[] = {"%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M",
                                        "%Y-%m-%d %H:%M", "%Y-%m-%d"};
    for (size_t i = 0; i < ARRAY_COUNT(forms); i++) {
        struct tm fields = {0};
        const char *rest = strptime(text, forms[i], &fields);
        if (rest && *rest)
            rest = strptime(rest, "%z", &fields);
        if (rest && !*rest) {
            long offset = fields.tm_gmtoff;
            time_t moment = timegm(&fields) - offset;
            *unix_seconds = MAX(moment, 0);
            return true;
        }
    }
    return false;
}

struct error *moment_parse(const char *text, uint64_t *unix_seconds)
{
    if (!parse_age(text, unix_seconds) && !parse_date(text, unix_seconds) &&
        !text_to_uint(text, unix_seconds))
        return error_usage(
            "'%s' is not an age such as 15m, a UTC time such as 2026-01-31T12:00, or Unix seconds",
            text);
    *unix_seconds = MIN(*unix_seconds, UINT32_MAX);
    return NULL;
}
