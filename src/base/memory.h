/* Allocation and scope cleanup. Allocation never returns NULL: see memory_on_exhaustion(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

/** Set what happens when memory runs out. @p handler must not return. The default aborts. */
void memory_on_exhaustion(void (*handler)(void));
/** Pass on a library's allocation, treating NULL as exhaustion. */
void *memory_checked(void *allocation) __attribute__((returns_nonnull));
/** After a library has failed: treat ENOMEM as exhaustion. Clear errno before the library's call.
 */
void memory_check_errno(void);
/** Zeroed memory for @p count items. */
void *memory_new(size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_copy(const void *bytes, size_t size) __attribute__((returns_nonnull));
char *string_copy(const char *text) __attribute__((returns_nonnull));
char *string_format(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/** For a run that builds large tables: spend a few MB to save thousands of page faults. */
void memory_prefer_speed(void);

#define NEW(type) ((type *)memory_new(1, sizeof(type)))

/** Let OWNED(noun) pointers call noun_destroy(), which accepts NULL, at the end of their scope. */
#define DEFINE_OWNED(noun)                                                                         \
    static inline void noun##_cleanup(struct noun **pointer)                                       \
    {                                                                                              \
        noun##_destroy(*pointer);                                                                  \
    }
#define OWNED(noun) __attribute__((cleanup(noun##_cleanup)))
/** A struct on the stack, for which noun_deinit() is called at the end of its scope. */
#define SCOPED(noun) __attribute__((cleanup(noun##_deinit)))
#define OWNED_MEMORY __attribute__((cleanup(memory_cleanup)))
#define OWNED_FD __attribute__((cleanup(fd_cleanup)))

/** Take a pointer out of a variable that owns it. */
#define MOVE(pointer)                                                                              \
    ({                                                                                             \
        __typeof__(pointer) moved_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        moved_;                                                                                    \
    })

static inline void memory_cleanup(void *pointer)
{
    free(*(void **)pointer);
}

static inline int fd_move(int *fd)
{
    int moved = *fd;
    *fd = -1;
    return moved;
}

static inline void fd_cleanup(int *fd)
{
    if (*fd >= 0)
        close(fd_move(fd));
}
