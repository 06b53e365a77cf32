/* What the parts of libsonde-sampler, the signal engine's preloaded half, share. */
#pragma once

#include "inprocess/sampler_channel.h"
#include "inprocess/thread_timer.h"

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

/* sampler.c. All of these are async-signal-safe. */

/** False in a process that is not sampled, and in a child of vfork(), which shares our memory. */
bool sampler_is_active(void);
/** A slot to fill, or NULL if all are taken. Samples leave the last ones to other kinds. */
struct sampler_message *sampler_claim(enum sampler_message_kind kind);
void sampler_publish(struct sampler_message *message);
void sampler_take_sample(const siginfo_t *info, const ucontext_t *context);

/* sampler_mappings.c */

/** Tell the engine of the code that is mapped, if that has changed. False if it must wait. */
bool sampler_update_mappings(uintptr_t pc);
/** In a forked child. */
void sampler_forget_mappings(void);

/* sampler_signals.c */

/** Take the sampling signal. The program's own action for it still gets what no timer sent. */
void sampler_claim_signal(void);
void sampler_unblock_signal(void);

/* sampler_exec.c */

/** Remember what a new program needs in its environment. */
void sampler_prepare_exec(const char *channel_name);
