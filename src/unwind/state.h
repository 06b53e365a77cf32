/* What a sample holds of a thread: its registers, and a copy of the top of its stack. */
#pragma once

#include "dwarf/cfi.h"

/** By DWARF number. */
struct registers {
    uint64_t values[CFI_REGISTERS];
    uint64_t known; /* one bit for each */
};

/* It fills a page of a copy that could not be read, as while a fault replaces that page. */
enum { STACK_UNREADABLE_BYTE = 0xff };

struct stack_copy {
    uint64_t start; /* the process address of the first byte */
    struct span bytes;
};

static inline bool registers_get(const struct registers *registers, uint64_t number,
                                 uint64_t *value)
{
    if (number >= CFI_REGISTERS || !(registers->known >> number & 1))
        return false;
    *value = registers->values[number];
    return true;
}

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

static inline void registers_forget(struct registers *registers, unsigned number)
{
    registers->known &= ~(UINT64_C(1) << number);
}

/** Whether @p address is so soon after the copy that it is likely on the same stack. */
static inline bool stack_copy_ends_near(const struct stack_copy *stack, uint64_t address)
{
    return address + 16 - (stack->start + stack->bytes.size) < 4096;
}

/** Read @p size bytes, at most 8. False outside the copy. */
static inline bool stack_copy_read(const struct stack_copy *stack, uint64_t address, size_t size,
                                   uint64_t *value)
{
    uint64_t offset = address - stack->start;
    if (UNLIKELY(offset >= stack->bytes.size || size > stack->bytes.size - offset))
        return false;
    *value = 0;
    /* A constant size makes it one load. */
    if (LIKELY(size == sizeof *value))
        memcpy(value, stack->bytes.bytes + offset, sizeof *value);
    else
        memcpy(value, stack->bytes.bytes + offset, size);
    return true;
}
