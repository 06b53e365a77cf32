#include "base/arena.h"

#include <string.h>

enum { BLOCK_SIZE = 16 * 1024 };

struct arena_block {
    struct arena_block *older;
    _Alignas(8) char bytes[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (!arena->newest || size > arena->left) {
        arena->left = MAX(size, BLOCK_SIZE);
        struct arena_block *block = memory_resize(NULL, sizeof *block + arena->left, 1);
        block->older = arena->newest;
        arena->newest = block;
    }
    arena->left -= size;
    return arena->newest->bytes + arena->left;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    void *copy = arena_alloc(arena, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *arena_string(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1);
    copy[length] = 0;
    return length ? memcpy(copy, text, length) : copy;
}

void arena_deinit(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
    arena->left = 0;
}
