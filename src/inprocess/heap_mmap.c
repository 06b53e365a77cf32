/*
 * Follows the anonymous memory that a program maps for itself. None is left out by sampling, as
 * each costs a system call anyway. The engine keeps the ranges, which a later call can split.
 */
#include "inprocess/heap_messages.h"
#include "inprocess/heap_sampling.h"
#include "inprocess/interpose.h"
#include "inprocess/sampler_mappings.h"
#include "inprocess/sampler_writer.h"

#include <errno.h>
#include <sys/mman.h>

typedef void *mmap_function(void *, size_t, int, int, int, long);
typedef void *mmap64_function(void *, size_t, int, int, int, int64_t);

/* The headers make mmap() mean mmap64(), but programs have both. */
DEFINE_NEXT_AS(mmap, mmap_function)
DEFINE_NEXT_AS(mmap64, mmap64_function)
DEFINE_NEXT(mprotect)
DEFINE_NEXT(mremap)
DEFINE_NEXT(munmap)

static void send_change(enum sampler_message_kind kind, struct sampler_heap_change change)
{
    int saved_errno = errno;
    if (heap_sampling_is_on() && heap_messages_are_wanted()) {
        sampler_is_at_work = true;
        change.block = heap_number_block();
        if (kind == SAMPLER_UNMAPPED)
            heap_send(kind, &change);
        else
            heap_send_with_stack(kind, &change);
        sampler_is_at_work = false;
    }
    errno = saved_errno;
}

/* What cannot be written only reserves addresses. */
static void note_mapping(void *address, size_t size, int protection, int flags, uint32_t horizon)
{
    if (address == MAP_FAILED)
        return;
    if ((protection & PROT_EXEC) && size)
        sampler_expect_code((uintptr_t)address + size - 1);
    if ((flags & MAP_ANONYMOUS) && (protection & PROT_WRITE))
        send_change(SAMPLER_MAPPED,
                    (struct sampler_heap_change){.address = (uintptr_t)address, .size = size});
    else if (flags & MAP_FIXED)
        send_change(SAMPLER_UNMAPPED,
                    (struct sampler_heap_change){
                        .old_address = (uintptr_t)address, .old_size = size, .horizon = horizon});
}

INTERPOSE(void *, mmap, void *hint, size_t size, int protection, int flags, int fd, long offset)
{
    uint32_t horizon = heap_number_block();
    void *address = next_mmap()(hint, size, protection, flags, fd, offset);
    note_mapping(address, size, protection, flags, horizon);
    return address;
}

INTERPOSE(void *, mmap64, void *hint, size_t size, int protection, int flags, int fd,
          int64_t offset)
{
    uint32_t horizon = heap_number_block();
    void *address = next_mmap64()(hint, size, protection, flags, fd, offset);
    note_mapping(address, size, protection, flags, horizon);
    return address;
}

INTERPOSE(void *, mremap, void *old_address, size_t old_size, size_t size, int flags, void *target)
{
    struct sampler_heap_change change = {.size = size,
                                         .old_address = (uintptr_t)old_address,
                                         .old_size = old_size,
                                         .horizon = heap_number_block()};
    void *address = next_mremap()(old_address, old_size, size, flags, target);
    change.address = (uintptr_t)address;
    if (address != MAP_FAILED)
        send_change(SAMPLER_REMAPPED, change);
    return address;
}

INTERPOSE(int, mprotect, void *address, size_t size, int protection)
{
    int result = next_mprotect()(address, size, protection);
    if (result == 0 && (protection & PROT_EXEC) && size)
        sampler_expect_code((uintptr_t)address + size - 1);
    return result;
}

INTERPOSE(int, munmap, void *address, size_t size)
{
    struct sampler_heap_change change = {
        .old_address = (uintptr_t)address, .old_size = size, .horizon = heap_number_block()};
    int result = next_munmap()(address, size);
    if (result == 0)
        send_change(SAMPLER_UNMAPPED, change);
    return result;
}
