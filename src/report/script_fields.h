/* What `script` prints of a sample as text, by the names of perf's -F. */
#pragma once

#include "base/error.h"

enum script_field {
    SCRIPT_COMM = 1 << 0,
    SCRIPT_PID = 1 << 1,
    SCRIPT_TID = 1 << 2,
    SCRIPT_CPU = 1 << 3,
    SCRIPT_TIME = 1 << 4,
    SCRIPT_PERIOD = 1 << 5,
    SCRIPT_EVENT = 1 << 6,
    SCRIPT_TRACE = 1 << 7,
    SCRIPT_IP = 1 << 8,
    SCRIPT_SYM = 1 << 9,
    SCRIPT_SYMOFF = 1 << 10,
    SCRIPT_DSO = 1 << 11,
    SCRIPT_SRCLINE = 1 << 12,

    SCRIPT_FRAME_FIELDS = SCRIPT_IP | SCRIPT_SYM | SCRIPT_DSO | SCRIPT_SRCLINE,
    SCRIPT_USUAL_FIELDS = (SCRIPT_SRCLINE - 1) & ~SCRIPT_PID,
};

/** A list of names replaces @p fields. Names after + or - are added to it, or taken out. */
MUST_CHECK struct error *script_fields_parse(const char *text, unsigned *fields);
