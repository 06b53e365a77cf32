/* What a sample's period, or a field, is a number of. */
#pragma once

/* Recordings store these values: add at the end. */
enum unit {
    UNIT_COUNT,
    UNIT_NANOSECONDS,
    UNIT_BYTES,
    /* Only fields have the rest. */
    UNIT_SIGNED,
    UNIT_ADDRESS,
    UNIT_TEXT,
    UNIT_STACK,
};

struct amount_text {
    char text[32];
};

/** As JSON and pprof spell it. */
const char *unit_name(enum unit unit);
/** As people read it: "1234", "0.250 s" or "1.5 MiB". */
struct amount_text unit_format(enum unit unit, double amount);
/** A time in the unit that suits it: "850 ns", "12.4 us", "3.21 ms" or "1.50 s". */
struct amount_text duration_format(double ns);
