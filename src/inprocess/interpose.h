/* For functions that stand in front of libc's. */
#pragma once

#include <dlfcn.h>

#define EXPORTED __attribute__((visibility("default")))

/** The function that ours stands in front of. The first use must not be in a signal handler. */
#define DEFINE_NEXT(name)                                                                          \
    static __typeof__(name) *next_##name(void)                                                     \
    {                                                                                              \
        static __typeof__(name) *_Atomic found;                                                    \
        if (!found)                                                                                \
            found = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                                   \
        return found;                                                                              \
    }                                                                                              \
    __attribute__((constructor)) static void find_##name(void)                                     \
    {                                                                                              \
        next_##name();                                                                             \
    }
