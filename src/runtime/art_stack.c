#include "runtime/art_stack.h"

#include "base/text.h"

/* Full debug information spells a method as `void a.B.run(int)`, and all else as `a.B.run`. */
struct span art_method_name(const char *symbol)
{
    const char *end = strchrnul(symbol, '(');
    const char *space = *end ? memrchr(symbol, ' ', end - symbol) : NULL;
    const char *start = space ? space + 1 : symbol;
    return (struct span){(const uint8_t *)start, end - start};
}

bool art_is_jni_trampoline(const char *symbol)
{
    return text_ends_with(symbol, "jni_trampoline");
}

static bool is_run_by_art(const struct art_frame *frame)
{
    return frame->code == ART_INTERPRETED || frame->code == ART_JIT;
}

/*
 * simpleperf's rule: a stretch of ART's own frames is hidden if it touches an interpreted or
 * JIT-compiled method, but for a function that was called as a native method. The leaf is first.
 */
static void hide_interpreter(struct art_frame *frames, size_t count)
{
    for (size_t start = 0, end; start < count; start = end + 1) {
        for (end = start; end < count && frames[end].code == ART_ITSELF;)
            end++;
        if (!(start && is_run_by_art(&frames[start - 1])) &&
            !(end < count && is_run_by_art(&frames[end])))
            continue;
        for (size_t i = start; i < end; i++)
            frames[i].is_hidden = i + 1 == end || !frames[i + 1].is_jni_trampoline;
    }
}

/* A method that enters its own compiled code in the middle of a loop has not called itself. */
static void hide_replacements(struct art_frame *frames, size_t count)
{
    struct art_frame *callee = NULL;
    for (struct art_frame *frame = frames; frame < frames + count; frame++) {
        if (frame->is_hidden)
            continue;
        if (callee && callee->code == ART_JIT && frame->code == ART_INTERPRETED)
            callee->is_hidden = callee->id && callee->id == frame->id;
        callee = frame;
    }
}

void art_stack_hide(struct art_frame *frames, size_t count)
{
    hide_interpreter(frames, count);
    hide_replacements(frames, count);
}
