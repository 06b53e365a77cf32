#include "cli/options.h"

#include "base/text.h"

#include <ctype.h>
#include <math.h>

struct error *option_flag(const char *text, void *target)
{
    (void)text;
    *(bool *)target = true;
    return NULL;
}

struct error *option_flag_off(const char *text, void *target)
{
    (void)text;
    *(bool *)target = false;
    return NULL;
}

struct error *option_text(const char *text, void *target)
{
    *(const char **)target = text;
    return *text ? NULL : error_usage("the value is empty");
}

struct error *option_text_once(const char *text, void *target)
{
    const char *earlier = *(const char **)target;
    if (earlier && strcmp(earlier, text) != 0)
        return error_usage("only one can be given, and '%s' came first", earlier);
    return option_text(text, target);
}

struct error *option_text_each(const char *text, void *target)
{
    vector_push((option_texts *)target, text);
    return NULL;
}

struct error *option_id_list(const char *text, void *target)
{
    OWNED_MEMORY char *copy = string_copy(text);
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        /* As pgrep and pidof print them. */
        char *position, *word = strtok_r(item, " \t\r\n", &position);
        do {
            uint64_t id;
            if (!word || !text_to_uint(word, &id) || id > INT32_MAX)
                return error_usage("'%s' is not a list of numbers such as 12,34", text);
            vector_push((option_ids *)target, id);
        } while ((word = strtok_r(NULL, " \t\r\n", &position)));
    }
    return NULL;
}

struct error *option_number(const char *text, void *target)
{
    return text_to_uint(text, target) ? NULL : error_usage("'%s' is not a whole number", text);
}

struct error *option_positive(const char *text, void *target)
{
    if (!text_to_uint(text, target) || !*(uint64_t *)target)
        return error_usage("'%s' is not a whole number above 0", text);
    return NULL;
}

struct error *option_percent(const char *text, void *target)
{
    OWNED_MEMORY char *number =
        string_format("%.*s", (int)strlen(text) - text_ends_with(text, "%"), text);
    if (!text_to_double(number, target) || *(double *)target > 100)
        return error_usage("'%s' is not a number from 0 to 100", text);
    return NULL;
}

static bool parse_time(const char *text, double bare_unit_ns, uint64_t *out)
{
    const struct {
        const char *suffix;
        double ns;
    } units[] = {{"ns", 1},   {"us", 1e3},   {"ms", 1e6},       {"s", 1e9},
                 {"m", 60e9}, {"h", 3600e9}, {"", bare_unit_ns}};
    size_t unit = 0;
    while (!text_ends_with(text, units[unit].suffix))
        unit++;
    OWNED_MEMORY char *digits = string_copy(text);
    digits[strlen(text) - strlen(units[unit].suffix)] = 0;
    double count;
    if (!text_to_double(digits, &count) || count * units[unit].ns < 1 ||
        count * units[unit].ns > 1e18)
        return false;
    *out = round(count * units[unit].ns);
    return true;
}

struct error *option_seconds(const char *text, void *target)
{
    return parse_time(text, 1e9, target)
               ? NULL
               : error_usage("'%s' is not a number of seconds above 0, or a time such as 50ms",
                             text);
}

struct error *option_milliseconds(const char *text, void *target)
{
    return parse_time(text, 1e6, target)
               ? NULL
               : error_usage("'%s' is not a number of milliseconds above 0, or a time such as 2s",
                             text);
}

struct error *option_bytes(const char *text, void *target)
{
    static const char units[] = "BKMGT";
    OWNED_MEMORY char *digits = string_copy(text);
    char *last = digits + strlen(digits) - (*digits != 0);
    const char *unit = *last ? strchr(units, toupper((unsigned char)*last)) : NULL;
    if (unit)
        *last = 0;
    uint64_t count, shift = unit ? 10 * (unit - units) : 0;
    if (!text_to_uint(digits, &count) || !count || count > (uint64_t)INT64_MAX >> shift)
        return error_usage("'%s' is not a size such as 500K, 20M or 1G", text);
    *(uint64_t *)target = count << shift;
    return NULL;
}

const char *choice_name(const struct choices *choices, size_t index)
{
    const void *row = (const char *)choices->rows + index * choices->row_size;
    return *(const char *const *)row;
}

struct error *option_choose(const char *text, const struct choices *choices, size_t *index)
{
    SCOPED(buffer) struct buffer known = {0};
    for (*index = 0; *index < choices->count; ++*index) {
        if (strcmp(text, choice_name(choices, *index)) == 0)
            return NULL;
        buffer_put_text(&known, *index ? ", " : "");
        buffer_put_text(&known, choice_name(choices, *index));
    }
    return error_usage("'%s' is not one of %s", text, buffer_text(&known));
}
