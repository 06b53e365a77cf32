#include "import/pager.h"

#include <stdatomic.h>

/*
 * The kernel maps pages around the one that is touched, but none beyond their page table. Blocks
 * are several of those, as giving one back interrupts the other threads.
 */
enum { BLOCK_BYTES = 8 << 20, FAULT_AROUND_BYTES = 64 << 10, MAX_BLOCKS_AHEAD = 4 };

struct pager {
    struct mapped_file file;
    pthread_t reader;
    atomic_size_t reader_block, next_to_map;
    size_t block_count;
    atomic_uint holds[]; /* by block. The reader holds all that it has not passed. */
};

static size_t block_of(const struct pager *pager, const uint8_t *at)
{
    return (uintptr_t)at / BLOCK_BYTES - (uintptr_t)pager->file.span.bytes / BLOCK_BYTES;
}

static struct span bytes_of(const struct pager *pager, size_t block)
{
    struct span all = pager->file.span;
    size_t before = (uintptr_t)all.bytes % BLOCK_BYTES;
    size_t start = block ? block * BLOCK_BYTES - before : 0;
    return span_slice(all, start, MIN((block + 1) * BLOCK_BYTES - before, all.size) - start);
}

struct pager *pager_create(const struct mapped_file *file)
{
    size_t count = file->span.size / BLOCK_BYTES + 2;
    struct pager *pager = memory_new(1, sizeof *pager + count * sizeof *pager->holds);
    pager->file = *file;
    pager->reader = pthread_self();
    pager->block_count =
        ((uintptr_t)file->span.bytes % BLOCK_BYTES + file->span.size) / BLOCK_BYTES + 1;
    for (size_t block = 0; block < count; block++)
        atomic_init(&pager->holds[block], 1);
    return pager;
}

void pager_destroy(struct pager *pager)
{
    free(pager);
}

/* One read maps its neighbours too, at half the cost of MADV_POPULATE_READ. */
static void map_ahead(struct pager *pager)
{
    size_t reader_block = pager->reader_block, next = pager->next_to_map;
    size_t block = MAX(next, reader_block + 1);
    if (block >= pager->block_count || block > reader_block + MAX_BLOCKS_AHEAD ||
        !atomic_compare_exchange_strong(&pager->next_to_map, &next, block + 1))
        return;
    struct span bytes = bytes_of(pager, block);
    for (size_t at = 0; at < bytes.size; at += FAULT_AROUND_BYTES)
        (void)*(const volatile uint8_t *)(bytes.bytes + at);
}

static void release_block(struct pager *pager, size_t block)
{
    if (--pager->holds[block])
        return;
    mapped_file_release(&pager->file, bytes_of(pager, block));
    if (pthread_equal(pthread_self(), pager->reader))
        return;
    /* Two, to gain on the reader. */
    map_ahead(pager);
    map_ahead(pager);
}

void pager_advance(struct pager *pager, const uint8_t *position, bool is_pressed)
{
    for (size_t block; (block = pager->reader_block) < block_of(pager, position);) {
        pager->reader_block = block + 1;
        if (is_pressed && pager->holds[block] > 1)
            mapped_file_release(&pager->file, bytes_of(pager, block));
        release_block(pager, block);
    }
}

void pager_hold(struct pager *pager, struct span bytes)
{
    for (size_t block = block_of(pager, bytes.bytes);
         block <= block_of(pager, bytes.bytes + bytes.size); block++)
        pager->holds[block]++;
}

void pager_release(struct pager *pager, struct span bytes)
{
    for (size_t block = block_of(pager, bytes.bytes);
         block <= block_of(pager, bytes.bytes + bytes.size); block++)
        release_block(pager, block);
}

static void release_lent(void *pager, struct span bytes)
{
    pager_release(pager, bytes);
}

struct lease *pager_lend(struct pager *pager, struct span bytes)
{
    pager_hold(pager, bytes);
    return lease_create(bytes, release_lent, pager);
}
