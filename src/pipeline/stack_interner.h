/* Finds or adds the node of a list of frames in a profile's tree of stacks. */
#pragma once

#include "profile/profile.h"

enum { INTERNER_THREADS = 512 };

struct interned_node {
    frame_id frame;
    stack_id stack;
};

/** Zero is a fresh one. */
struct stack_interner {
    /* By tid: a thread's last stack, root first. The next one mostly shares its outer frames. */
    VECTOR(struct interned_node) last_paths[INTERNER_THREADS];
};

/** The stack of @p frames, leaf first, which the thread @p tid had. */
stack_id stack_interner_intern(struct stack_interner *interner, struct profile *profile,
                               int32_t tid, const frame_id *frames, size_t count);
/** Forget all ids. It stays usable. */
void stack_interner_deinit(struct stack_interner *interner);
