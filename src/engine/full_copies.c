/*
 * The kernel serves the software events of one kind in the reverse order of their opening, and the
 * twin is opened last. So on each CPU a copy belongs to the very next sample, and to no other.
 */
#include "engine/full_copies.h"

#include <xxhash.h>

static struct full_copy *slot_of(struct full_copies *copies, size_t event, int32_t cpu)
{
    uint64_t key = map_key(cpu, event);
    size_t number = map_get(&copies->by_cpu_and_event, key);
    if (!number) {
        vector_push(&copies->waiting, (struct full_copy){0});
        number = copies->waiting.count;
        map_set(&copies->by_cpu_and_event, key, number);
    }
    return &copies->waiting.items[number - 1];
}

static uint64_t hash_registers(const struct record *sample)
{
    return XXH3_64bits(sample->parts[PART_REGISTERS].bytes, sample->parts[PART_REGISTERS].size);
}

void full_copies_add(struct full_copies *copies, size_t event, const struct record *twin,
                     struct lender *lender)
{
    struct full_copy *slot = slot_of(copies, event, twin->cpu);
    lease_return(MOVE(slot->stack));
    struct span stack = twin->parts[PART_STACK];
    if (stack.size > SHORT_COPY_BYTES)
        *slot =
            (struct full_copy){.stack = lender ? lender_lend(lender, stack)
                                               : lease_of_shared_copy(stack, &copies->last_stack),
                               .tid = twin->tid,
                               .registers_hash = hash_registers(twin)};
}

void full_copies_extend(struct full_copies *copies, size_t event, struct record *sample)
{
    struct full_copy *slot = slot_of(copies, event, sample->cpu);
    if (slot->stack && !sample->lease && slot->tid == sample->tid &&
        slot->registers_hash == hash_registers(sample)) {
        sample->lease = MOVE(slot->stack);
        sample->parts[PART_STACK] = lease_bytes(sample->lease);
    }
    lease_return(MOVE(slot->stack));
}

void full_copies_forget(struct full_copies *copies)
{
    vector_each (slot, &copies->waiting)
        lease_return(MOVE(slot->stack));
}

void full_copies_deinit(struct full_copies *copies)
{
    full_copies_forget(copies);
    vector_free(&copies->waiting);
    shared_copy_release(MOVE(copies->last_stack));
    map_deinit(&copies->by_cpu_and_event);
}
