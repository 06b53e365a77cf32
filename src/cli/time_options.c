#include "cli/time_options.h"

#include "base/clock.h"
#include "base/text.h"
#include "fleet/moment.h"

#include <math.h>

/* No machine has been up for thirty years. */
#define LEAST_UNIX_SECONDS 1e9

static bool parse_seconds(const char *text, enum time_base base, struct moment *out)
{
    double seconds;
    if (!text_to_double(text, &seconds) || seconds > 1e10)
        return false;
    *out = (struct moment){
        .ns = round(seconds * NS_PER_SECOND),
        .base = base == TIME_BY_CLOCK && seconds >= LEAST_UNIX_SECONDS ? TIME_UNIX_SECONDS : base};
    return true;
}

static bool parse_date_or_time_of_day(const char *text, struct moment *out)
{
    out->base = TIME_BY_WALL_CLOCK;
    if (moment_parse_date(text, &out->ns))
        return true;
    /* On a day that no time zone pushes before 1970. */
    OWNED_MEMORY char *dated = string_format("1970-01-02T%s", text);
    out->base = TIME_OF_DAY;
    bool is_valid = moment_parse_date(dated, &out->ns);
    out->ns %= 86400 * NS_PER_SECOND;
    return is_valid;
}

/* With a unit, as in "100ms". */
static bool parse_elapsed(const char *text, struct moment *out)
{
    *out = (struct moment){.base = TIME_ELAPSED};
    return strcmp(text, "0s") == 0 || strcmp(text, "0ms") == 0 ||
           !error_discard(option_seconds(text, &out->ns));
}

static bool parse_edge(const char *text, enum time_base base, struct moment *out)
{
    return !*text || parse_seconds(text, base, out) ||
           (base == TIME_ELAPSED && parse_elapsed(text, out)) ||
           (base == TIME_BY_CLOCK && parse_date_or_time_of_day(text, out));
}

static struct error *add_range(const char *text, enum time_base base, time_range_options *ranges)
{
    OWNED_MEMORY char *start = string_copy(text);
    char *end = start;
    strsep(&end, ",");
    struct time_range_option range = {0};
    if (!end || !parse_edge(start, base, &range.start) || !parse_edge(end, base, &range.end) ||
        (range.end.base && range.end.base != TIME_OF_DAY &&
         (!range.start.base || range.start.base == range.end.base) &&
         range.end.ns <= range.start.ns))
        return error_usage("'%s' is not a range of seconds such as 1.5,3 or 1.5, or ,3%s", text,
                           base == TIME_BY_CLOCK ? ", or of UTC times such as 14:05:30.2,14:05:31"
                                                 : "");
    vector_push(ranges, range);
    return NULL;
}

struct error *option_time_range(const char *text, void *target)
{
    return add_range(text, TIME_BY_CLOCK, target);
}

struct error *option_elapsed_range(const char *text, void *target)
{
    return add_range(text, TIME_ELAPSED, target);
}

static struct error *parse_wall_time(const char *text, struct moment *out)
{
    if (!text || parse_seconds(text, TIME_BY_WALL_CLOCK, out) ||
        parse_date_or_time_of_day(text, out))
        return NULL;
    uint64_t unix_seconds;
    TRY(moment_parse(text, &unix_seconds));
    *out = (struct moment){.ns = unix_seconds * NS_PER_SECOND, .base = TIME_BY_WALL_CLOCK};
    return NULL;
}

struct error *time_range_by_wall_clock(const char *since, const char *until,
                                       struct time_range_option *out)
{
    return error_wrap(parse_wall_time(since, &out->start), "--since")
               ?: error_wrap(parse_wall_time(until, &out->end), "--until");
}
