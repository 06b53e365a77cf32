#include "inprocess/sampler_handlers.h"

#include "inprocess/machine.h"
#include "inprocess/thread_timer.h"

#include <stdatomic.h>

#define ANYWHERE UINTPTR_MAX
#define SAMPLING_BIT (1UL << (DEFAULT_SAMPLING_SIGNAL - 1))

/* The kernel puts a context no further than this above its handler's frame. */
enum { CONTEXT_REACH = 256 };

typedef void full_handler(int, siginfo_t *, void *);

/* clang-format off */
#define EACH_SLOT(DO)                                                                              \
    DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14) \
    DO(15) DO(16) DO(17) DO(18) DO(19) DO(20) DO(21) DO(22) DO(23)
/* clang-format on */
enum { SLOT_COUNT = 24 };

/* A slot is never reused, so a stand-in that the program got hold of stays as good as a handler. */
static full_handler *_Atomic originals[SLOT_COUNT];
static atomic_bool has_unwatched;

/* The code that the last handler interrupted. Another model may allocate on first use. */
static __thread __attribute__((tls_model("initial-exec"))) volatile struct {
    uintptr_t pc, sp;
} interrupted;

/* There may be no context: without SA_SIGINFO, or in a call from a handler that chains to this. */
static inline __attribute__((always_inline)) void note_run(const ucontext_t *context)
{
    if ((uintptr_t)context - (uintptr_t)__builtin_frame_address(0) > CONTEXT_REACH) {
        interrupted.sp = ANYWHERE;
    } else if (!(*(const unsigned long *)&context->uc_sigmask & SAMPLING_BIT)) {
        /* Had the signal been blocked already, the sample would wait for the outer handler. */
        interrupted.pc = CONTEXT_PC(context);
        interrupted.sp = CONTEXT_SP(context);
    }
}

#define DEFINE_STAND_IN(slot)                                                                      \
    static void stand_in_##slot(int number, siginfo_t *info, void *context)                        \
    {                                                                                              \
        note_run(context);                                                                         \
        originals[slot](number, info, context);                                                    \
    }
EACH_SLOT(DEFINE_STAND_IN)

#define LIST_STAND_IN(slot) stand_in_##slot,
static full_handler *const stand_ins[SLOT_COUNT] = {EACH_SLOT(LIST_STAND_IN)};

void sampler_watch_handler(struct sigaction *action)
{
    action->sa_handler = sampler_original_handler(action->sa_handler);
    for (size_t i = 0; i < SLOT_COUNT; i++) {
        full_handler *held = NULL;
        if (atomic_compare_exchange_strong(&originals[i], &held, action->sa_sigaction) ||
            held == action->sa_sigaction) {
            action->sa_sigaction = stand_ins[i];
            return;
        }
    }
    has_unwatched = true;
}

sighandler_t sampler_original_handler(sighandler_t handler)
{
    struct sigaction action = {.sa_handler = handler};
    for (size_t i = 0; i < SLOT_COUNT; i++)
        if (action.sa_sigaction == stand_ins[i])
            action.sa_sigaction = originals[i];
    return action.sa_handler;
}

bool sampler_follows_handler(const ucontext_t *context)
{
    uintptr_t sp = interrupted.sp;
    interrupted.sp = 0;
    return has_unwatched || sp == ANYWHERE ||
           (sp == (uintptr_t)CONTEXT_SP(context) &&
            interrupted.pc == (uintptr_t)CONTEXT_PC(context));
}
