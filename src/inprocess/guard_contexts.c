/*
 * Ends sampling before a coroutine runs on a stack that a signal could overflow. Any thread may
 * resume it, by longjmp() too, so a mask in its context would not be enough.
 */
#include "inprocess/guard.h"
#include "inprocess/interpose.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <ucontext.h>

#ifndef __ANDROID__

/* The room is for our handler and the coroutine itself. C promises no call of more arguments. */
enum { USUAL_FRAME_BYTES = 8192, ROOM_BYTES = 8192, FEW_ARGUMENTS = 8, MAX_ARGUMENTS = 128 };
enum { AUXV_SIGNAL_FRAME_BYTES = 51 }; /* AT_MINSIGSTKSZ, which older headers lack */

#define WORDS_8(w) (w)[0], (w)[1], (w)[2], (w)[3], (w)[4], (w)[5], (w)[6], (w)[7]
#define WORDS_32(w) WORDS_8(w), WORDS_8((w) + 8), WORDS_8((w) + 16), WORDS_8((w) + 24)
#define WORDS_128(w) WORDS_32(w), WORDS_32((w) + 32), WORDS_32((w) + 64), WORDS_32((w) + 96)

DEFINE_NEXT(makecontext)

static size_t smallest_safe_stack(void)
{
    int saved_errno = errno;
    size_t frame = getauxval(AUXV_SIGNAL_FRAME_BYTES);
    errno = saved_errno;
    return (frame > USUAL_FRAME_BYTES ? frame : USUAL_FRAME_BYTES) + ROOM_BYTES;
}

/* Apart, as its frame is too large for a caller that is on a small stack itself. */
__attribute__((noinline)) static void make_with_many(ucontext_t *context, void (*run)(void),
                                                     int count, va_list arguments)
{
    long words[MAX_ARGUMENTS] = {0};
    for (int i = 0; i < count && i < MAX_ARGUMENTS; i++)
        words[i] = va_arg(arguments, long);
    next_makecontext()(context, run, count, WORDS_128(words));
}

INTERPOSE(void, makecontext, ucontext_t *context, void (*run)(void), int count, ...)
{
    if (context->uc_stack.ss_size < smallest_safe_stack())
        guard_notify(GUARD_BEFORE_SMALL_STACK);
    va_list arguments;
    va_start(arguments, count);
    if (count > FEW_ARGUMENTS) {
        make_with_many(context, run, count, arguments);
    } else {
        long words[FEW_ARGUMENTS] = {0};
        for (int i = 0; i < count; i++)
            words[i] = va_arg(arguments, long);
        next_makecontext()(context, run, count, WORDS_8(words));
    }
    va_end(arguments);
}

#endif
