#include "inprocess/heap_blocks.h"

#include <limits.h>
#include <stddef.h>
#include <sys/mman.h>

/* Nothing ever moves. What finds its bucket full goes to the next level, which is larger. */
enum { BUCKET_SIZE = 8, FIRST_LEVEL_BITS = 7, BITS_PER_LEVEL = 2, MAX_LEVELS = 9 };

struct bucket {
    atomic_uintptr_t addresses[BUCKET_SIZE];
    uint32_t blocks[BUCKET_SIZE];
};

atomic_uchar heap_filter[HEAP_FILTER_SIZE];

static struct bucket *_Atomic levels[MAX_LEVELS];

static unsigned bits_of(unsigned level)
{
    return FIRST_LEVEL_BITS + level * BITS_PER_LEVEL;
}

static struct bucket *bucket_of(unsigned level, uintptr_t address)
{
    uint64_t hash = address * UINT64_C(0x9e3779b97f4a7c15);
    return &levels[level]
                  [(hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits_of(level))];
}

static bool add_level(unsigned level)
{
    size_t size = sizeof(struct bucket) << bits_of(level);
    struct bucket *none = NULL;
    struct bucket *added = mmap(NULL, size, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (added == MAP_FAILED)
        return false;
    if (!atomic_compare_exchange_strong(&levels[level], &none, added))
        munmap(added, size);
    return true;
}

/* A counter that reaches its limit stays there. */
static void count(uintptr_t address, int step)
{
    atomic_uchar *counter = heap_filter_counter(address);
    unsigned char value = *counter;
    while (value != UCHAR_MAX && !atomic_compare_exchange_weak(counter, &value, value + step))
        continue;
}

bool heap_blocks_add(uintptr_t address, uint32_t block)
{
    for (unsigned level = 0; level < MAX_LEVELS && (levels[level] || add_level(level)); level++) {
        struct bucket *bucket = bucket_of(level, address);
        for (size_t i = 0; i < BUCKET_SIZE; i++) {
            uintptr_t none = 0;
            if (bucket->addresses[i] ||
                !atomic_compare_exchange_strong(&bucket->addresses[i], &none, address))
                continue;
            bucket->blocks[i] = block;
            count(address, 1);
            return true;
        }
    }
    return false;
}

uint32_t heap_blocks_take(uintptr_t address)
{
    if (!address || !heap_blocks_may_have(address))
        return 0;
    for (unsigned level = 0; level < MAX_LEVELS && levels[level]; level++) {
        struct bucket *bucket = bucket_of(level, address);
        for (size_t i = 0; i < BUCKET_SIZE; i++) {
            if (atomic_load_explicit(&bucket->addresses[i], memory_order_relaxed) != address)
                continue;
            uint32_t block = bucket->blocks[i];
            atomic_store_explicit(&bucket->addresses[i], 0, memory_order_release);
            count(address, -1);
            return block;
        }
    }
    return 0;
}
