#include "pipeline/stack_interner.h"

stack_id stack_interner_intern(struct stack_interner *interner, struct profile *profile,
                               int32_t tid, const frame_id *frames, size_t count)
{
    __typeof__(&interner->last_paths[0]) path =
        &interner->last_paths[(uint32_t)tid % INTERNER_THREADS];
    size_t depth = 0, shared = MIN(count, path->count);
    while (depth < shared && path->items[depth].frame == frames[count - 1 - depth])
        depth++;
    stack_id stack = depth ? path->items[depth - 1].stack : 0;
    vector_reserve(path, count);
    for (; depth < count; depth++) {
        frame_id frame = frames[count - 1 - depth];
        stack = profile_intern_stack(profile, (struct stack){.caller = stack, .frame = frame});
        path->items[depth] = (struct interned_node){.frame = frame, .stack = stack};
    }
    path->count = count;
    return stack;
}

void stack_interner_deinit(struct stack_interner *interner)
{
    for (size_t i = 0; i < INTERNER_THREADS; i++)
        vector_free(&interner->last_paths[i]);
}
