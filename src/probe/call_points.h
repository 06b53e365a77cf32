/*
 * Where to watch a function so as to time its calls. A return probe replaces the return address,
 * which breaks C++ exceptions, longjmp and Go's moving stacks. These change nothing on the stack.
 */
#pragma once

#include "binary/binary.h"

/* What an instruction says of a call. One can say several things, in this order. */
enum call_sign {
    CALL_HAS_RETURNED = 1, /* it follows a call of the function */
    CALL_ENTERS = 2,
    CALL_MAY_LOOP = 4,  /* a jump to the entry, which begins no new call */
    CALL_MAY_LEAVE = 8, /* a jump to code that is not watched: a tail call, or a switch */
    CALL_STAYS = 16,    /* a jump to another function that is watched */
    CALL_RETURNS = 32,
};

struct call_point {
    uint64_t address;
    uint64_t function; /* the start of the one that holds it */
    unsigned signs;
};

typedef VECTOR(struct call_point) call_point_list;

/** Add those of @p function, and of what it calls by a jump. The error says why it cannot be timed.
 */
MUST_CHECK struct error *call_points_add(struct binary *binary, const struct symbol *function,
                                         call_point_list *points);
