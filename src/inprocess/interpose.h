/* For functions that stand in front of libc's. */
#pragma once

#include <dlfcn.h>
#include <signal.h>

/* What glibc makes of signal() in strict C. */
#ifndef __GLIBC__
sighandler_t __sysv_signal(int, sighandler_t);
#endif

#define EXPORTED __attribute__((visibility("default")))

/** The function that ours stands in front of. The first use must not be in a signal handler. */
#define DEFINE_NEXT(name) DEFINE_NEXT_AS(name, __typeof__(name))
/** For one that the headers hide or deprecate. */
#define DEFINE_NEXT_AS(name, type)                                                                 \
    static __typeof__(type) *next_##name(void)                                                     \
    {                                                                                              \
        static __typeof__(type) *_Atomic found;                                                    \
        if (!found)                                                                                \
            found = (__typeof__(type) *)dlsym(RTLD_NEXT, #name);                                   \
        return found;                                                                              \
    }                                                                                              \
    __attribute__((constructor)) static void find_##name(void)                                     \
    {                                                                                              \
        next_##name();                                                                             \
    }

/**
 * Define libc's @p name with parameters of our choice. Headers that rename it for a 64-bit time_t,
 * or give it a checked body, then make no difference.
 */
#define INTERPOSE(type, name, ...)                                                                 \
    EXPORTED type interposed_##name(__VA_ARGS__) __asm__(#name);                                   \
    type interposed_##name(__VA_ARGS__)
