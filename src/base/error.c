#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define FORMATTED(format)                                                                          \
    ({                                                                                             \
        char *text_;                                                                               \
        va_list arguments_;                                                                        \
        va_start(arguments_, format);                                                              \
        int length_ = vasprintf(&text_, format, arguments_);                                       \
        va_end(arguments_);                                                                        \
        (char *)memory_checked(length_ < 0 ? NULL : text_);                                        \
    })

static struct error *error_create(int status, int code, char *message)
{
    struct error *error = NEW(struct error);
    *error = (struct error){.status = status, .code = code, .message = message};
    return error;
}

struct error *error_new(const char *format, ...)
{
    return error_create(STATUS_FAILURE, 0, FORMATTED(format));
}

struct error *error_usage(const char *format, ...)
{
    return error_create(STATUS_USAGE, 0, FORMATTED(format));
}

struct error *error_errno(const char *format, ...)
{
    int code = errno;
    OWNED_MEMORY char *context = FORMATTED(format);
    return error_create(STATUS_FAILURE, code, string_format("%s: %s", context, strerror(code)));
}

struct error *error_wrap(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    OWNED_MEMORY char *context = FORMATTED(format);
    OWNED_MEMORY char *cause = error->message;
    error->message = string_format("%s: %s", context, cause);
    return error;
}

void error_destroy(struct error *error)
{
    if (!error)
        return;
    free(error->message);
    free(error);
}
