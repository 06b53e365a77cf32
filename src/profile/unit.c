#include "profile/unit.h"

#include "base/clock.h"
#include "base/memory.h"

#include <stdio.h>

const char *unit_name(enum unit unit)
{
    static const char *const names[] = {
        [UNIT_COUNT] = "count",   [UNIT_NANOSECONDS] = "nanoseconds", [UNIT_BYTES] = "bytes",
        [UNIT_SIGNED] = "signed", [UNIT_ADDRESS] = "address",         [UNIT_TEXT] = "text",
        [UNIT_STACK] = "stack"};
    return names[unit];
}

static struct amount_text format_bytes(double amount)
{
    static const char *const symbols[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t power = 0;
    for (; amount >= 1024 && power + 1 < ARRAY_COUNT(symbols); power++)
        amount /= 1024;
    struct amount_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", power > 0, amount, symbols[power]);
    return out;
}

struct amount_text unit_format(enum unit unit, double amount)
{
    if (unit == UNIT_BYTES)
        return format_bytes(amount);
    struct amount_text out;
    if (unit == UNIT_NANOSECONDS)
        snprintf(out.text, sizeof out.text, "%.3f s", amount / NS_PER_SECOND);
    else
        snprintf(out.text, sizeof out.text, "%.0f", amount);
    return out;
}

struct amount_text duration_format(double ns)
{
    static const char *const symbols[] = {"ns", "us", "ms", "s"};
    size_t power = 0;
    for (; ns >= 999.5 && power + 1 < ARRAY_COUNT(symbols); power++)
        ns /= 1000;
    struct amount_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s",
             !power || ns >= 99.95 ? 0
             : ns >= 9.995         ? 1
                                   : 2,
             ns, symbols[power]);
    return out;
}
