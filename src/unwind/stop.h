#pragma once

#include <stdbool.h>

/* Why a stack ends where it does. Recordings store these values: add at the end. */
enum stop {
    STOP_ROOT,
    STOP_COPY_ENDED,
    STOP_NO_MAPPING,
    STOP_NO_UNWIND_INFO,
    STOP_BAD_UNWIND_INFO,
    STOP_TOO_DEEP,
    STOP_OVERLOAD,
    STOP_OUT_OF_SCOPE,
    STOP_JOINED,
    STOP_NO_BINARY,
    STOP_STACK_SWITCH,
    STOP_NO_USER_STACK,
    STOP_CHAIN_ENDED,
    STOP_NOT_REQUESTED,
    STOP_UNSUPPORTED_CPU,
    STOP_UNKNOWN,
    STOP_NOT_CAUGHT,
    STOP_PROC_TIMEOUT,
    STOP_COUNT
};

/** As JSON spells it. */
const char *stop_name(enum stop stop);
/** The cause in words. */
const char *stop_meaning(enum stop stop);
/** What a user can do about it, or NULL. report/remedy.h fits that to a recording. */
const char *stop_remedy(enum stop stop);

/** Whether a stack was wanted and lacks its outer frames. */
static inline bool stop_is_cut(enum stop stop)
{
    return stop != STOP_ROOT && stop != STOP_JOINED && stop != STOP_NOT_REQUESTED &&
           stop != STOP_OUT_OF_SCOPE && stop != STOP_UNKNOWN;
}
