#include "inprocess/reach_bitmap.h"

#include "inprocess/machine.h"

#include <sys/mman.h>

_Static_assert(ATOMIC_INT_LOCK_FREE == 2, "the handler must not lock");

enum { WORD_BITS = 32, BLOCK_WORDS = 256, BLOCK_BITS = WORD_BITS * BLOCK_WORDS };

static size_t mapped_size(size_t block_count)
{
    return (block_count * BLOCK_WORDS + block_count / WORD_BITS + 1) * sizeof(atomic_uint);
}

bool sonde_bitmap_init(struct bitmap *bitmap, size_t code_size)
{
    size_t block_count = (code_size >> INSTRUCTION_SHIFT) / BLOCK_BITS + 1;
    atomic_uint *words = mmap(NULL, mapped_size(block_count), PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (words == MAP_FAILED)
        return false;
    /* One bit must not cost a huge page. */
    madvise(words, mapped_size(block_count), MADV_NOHUGEPAGE);
    *bitmap = (struct bitmap){.words = words,
                              .used_blocks = words + block_count * BLOCK_WORDS,
                              .block_count = block_count};
    return true;
}

static bool test_bit(atomic_uint *words, size_t bit)
{
    return atomic_load_explicit(&words[bit / WORD_BITS], memory_order_relaxed) >> bit % WORD_BITS &
           1;
}

/* Reading first leaves the cache line shared among the threads that run the same hot code. */
static bool set_bit(atomic_uint *words, size_t bit)
{
    if (test_bit(words, bit))
        return false;
    atomic_fetch_or_explicit(&words[bit / WORD_BITS], 1U << bit % WORD_BITS, memory_order_relaxed);
    return true;
}

bool sonde_bitmap_set(struct bitmap *bitmap, size_t offset)
{
    size_t bit = offset >> INSTRUCTION_SHIFT;
    set_bit(bitmap->used_blocks, bit / BLOCK_BITS);
    return set_bit(bitmap->words, bit);
}

void sonde_bitmap_unset(struct bitmap *bitmap, size_t offset)
{
    size_t bit = offset >> INSTRUCTION_SHIFT;
    atomic_fetch_and(&bitmap->words[bit / WORD_BITS], ~(1U << bit % WORD_BITS));
}

void sonde_bitmap_clear(struct bitmap *bitmap)
{
    madvise(bitmap->words, mapped_size(bitmap->block_count), MADV_DONTNEED);
}

size_t sonde_bitmap_list(const struct bitmap *bitmap, uint64_t base, uint64_t *out, size_t room)
{
    size_t count = 0;
    for (size_t block = 0; block < bitmap->block_count; block++) {
        if (!test_bit(bitmap->used_blocks, block))
            continue;
        for (size_t at = block * BLOCK_WORDS; at < (block + 1) * BLOCK_WORDS; at++) {
            unsigned word = atomic_load_explicit(&bitmap->words[at], memory_order_relaxed);
            for (; word; word &= word - 1, count++) {
                uint64_t bit = (uint64_t)at * WORD_BITS + __builtin_ctz(word);
                if (count < room)
                    out[count] = base + (bit << INSTRUCTION_SHIFT);
            }
        }
    }
    return count;
}
