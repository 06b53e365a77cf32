/* A function that can fail returns an error that the caller owns, or NULL on success. */
#pragma once

#include "base/memory.h"

enum { STATUS_FAILURE = 1, STATUS_USAGE = 2 };

struct error {
    int status;    /* the exit status that it deserves */
    int code;      /* the errno behind it, or 0 */
    char *message; /* one line that names the cause, without a full stop */
};

MUST_CHECK struct error *error_new(const char *format, ...) PRINTF_LIKE(1);
/** The user called Sonde wrongly. */
MUST_CHECK struct error *error_usage(const char *format, ...) PRINTF_LIKE(1);
/** The message, followed by the text of the current errno. */
MUST_CHECK struct error *error_errno(const char *format, ...) PRINTF_LIKE(1);
/** Put context in front of the message of @p error. NULL passes through. */
MUST_CHECK struct error *error_wrap(struct error *error, const char *format, ...) PRINTF_LIKE(2);
void error_destroy(struct error *error);
DEFINE_OWNED(error)

/** Drop an error whose cause does not matter. True if there was one. */
static inline bool error_discard(struct error *error)
{
    bool failed = error != NULL;
    error_destroy(error);
    return failed;
}

#define TRY(call)                                                                                  \
    do {                                                                                           \
        struct error *error_ = (call);                                                             \
        if (UNLIKELY(error_))                                                                      \
            return error_;                                                                         \
    } while (0)
