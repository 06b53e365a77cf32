#include "inprocess/heap_wrapper.h"

__thread unsigned heap_reallocations;

uintptr_t heap_allocate(HEAP_WORDS, heap_function *next, size_t size)
{
    bool is_sampled = heap_decide(size);
    uintptr_t address = next(a, b, c, d);
    if (is_sampled && address)
        heap_note_allocation(address, size);
    return address;
}

uintptr_t heap_allocate_through(HEAP_WORDS, heap_function *next, size_t size)
{
    bool is_sampled = heap_decide(size);
    int code = next(a, b, c, d);
    if (is_sampled && !code && *(void **)a)
        heap_note_allocation((uintptr_t) * (void **)a, size);
    return code;
}

/* The old block leaves the set first, as another thread can get its address at once. */
uintptr_t heap_reallocate(HEAP_WORDS, heap_function *next, size_t size, bool is_due)
{
    bool is_sampled = is_due && heap_decide(size);
    uint32_t old_block = heap_blocks_take(a);
    uintptr_t address = next(a, b, c, d);
    if (!address && size) {
        heap_restore(a, old_block);
        return address;
    }
    heap_note_free(old_block);
    if (is_sampled && address)
        heap_note_allocation(address, size);
    return address;
}

uintptr_t heap_free(HEAP_WORDS, heap_function *next)
{
    heap_note_free(heap_blocks_take(a));
    return next(a, b, c, d);
}
