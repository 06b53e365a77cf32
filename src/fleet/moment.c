#include "fleet/moment.h"

#include "base/clock.h"
#include "base/text.h"

#include <ctype.h>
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

static const char *skip_fraction(const char *text, uint64_t *ns)
{
    *ns = 0;
    if (*text != '.')
        return text;
    for (uint64_t worth = NS_PER_SECOND; isdigit((unsigned char)*++text);)
        *ns += (worth /= 10) * (*text - '0');
    return text;
}

bool moment_parse_date(const char *text, uint64_t *unix_ns)
{
    static const char *const forms[] = {"%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M",
                                        "%Y-%m-%d %H:%M", "%Y-%m-%d"};
    for (size_t i = 0; i < ARRAY_COUNT(forms); i++) {
        struct tm fields = {0};
        const char *rest = strptime(text, forms[i], &fields);
        uint64_t fraction_ns = 0;
        if (rest && text_ends_with(forms[i], "%S"))
            rest = skip_fraction(rest, &fraction_ns);
        if (rest && *rest)
            rest = strptime(rest, "%z", &fields);
        if (rest && !*rest) {
            long offset = fields.tm_gmtoff;
            int64_t moment = timegm(&fields) - offset;
            *unix_ns = MIN(MAX(moment, 0), UINT32_MAX) * NS_PER_SECOND + fraction_ns;
            return true;
        }
    }
    return false;
}

struct error *moment_parse(const char *text, uint64_t *unix_seconds)
{
    if (moment_parse_date(text, unix_seconds))
        *unix_seconds /= NS_PER_SECOND;
    else if (!parse_age(text, unix_seconds) && !text_to_uint(text, unix_seconds))
        return error_usage(
            "'%s' is not an age such as 15m, a UTC time such as 2026-01-31T12:00, or Unix seconds",
            text);
    *unix_seconds = MIN(*unix_seconds, UINT32_MAX);
    return NULL;
}
