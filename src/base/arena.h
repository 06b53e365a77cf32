/* Memory that is freed all at once and never moves. Zero is an empty arena. */
#pragma once

#include "base/memory.h"

struct arena {
    struct arena_block *newest;
    size_t left;
};

/** @p size bytes, not zeroed, aligned to 8. */
void *arena_alloc(struct arena *arena, size_t size);
void *arena_copy(struct arena *arena, const void *bytes, size_t size);
/** A copy of @p length bytes, with a NUL after them. */
char *arena_string(struct arena *arena, const char *text, size_t length);
void arena_deinit(struct arena *arena);
