/* An allocator to preload, which reuses nothing and aborts if a freed block is freed or written. */
#include <stdlib.h>
#include <string.h>

enum { POISON = 0xa5 };

struct block {
    size_t size, is_free;
};

static struct block pool[1 << 22], *end = pool;

static size_t length_of(size_t size)
{
    return 1 + (size + sizeof *pool - 1) / sizeof *pool;
}

static void *allocate(size_t size)
{
    struct block *block = end;
    if (size > sizeof pool / 2 || (end += length_of(size)) > pool + sizeof pool / sizeof *pool)
        abort();
    block->size = size;
    return block + 1;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
void *malloc(size_t size)
{
    return allocate(size);
}

void *calloc(size_t count, size_t size)
{
    return allocate(count * size);
}

static void release(struct block *block)
{
    if (block[-1].is_free++)
        abort();
    memset(block, POISON, block[-1].size);
}

void free(void *address)
{
    if (address)
        release(address);
}

void *realloc(void *address, size_t size)
{
    void *moved = allocate(size);
    if (address) {
        size_t old_size = ((struct block *)address)[-1].size;
        memcpy(moved, address, old_size < size ? old_size : size);
        release(address);
    }
    return moved;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

__attribute__((destructor)) static void check(void)
{
    for (struct block *block = pool; block < end; block += length_of(block->size))
        for (size_t i = 0; block->is_free && i < block->size; i++)
            if (((unsigned char *)(block + 1))[i] != POISON)
                abort();
}
