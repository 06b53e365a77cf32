/* A function's instructions, as far as it matters where a probe can go and where control leaves. */
#pragma once

#include "binary/binary.h"

enum instruction_kind {
    INSTRUCTION_OTHER,
    INSTRUCTION_JUMP, /* to `target`, whatever the condition */
    INSTRUCTION_INDIRECT_JUMP,
    INSTRUCTION_CALL, /* `target` is 0 if it is indirect */
    INSTRUCTION_RETURN,
};

struct instruction {
    uint64_t address, target;
    enum instruction_kind kind;
    bool takes_probe; /* the kernel can run it in a probe's place */
};

typedef VECTOR(struct instruction) instruction_list;
typedef VECTOR(uint64_t) address_list;

/**
 * All of a function of x86-64 or aarch64, in order. False if there is any doubt where its
 * instructions begin, as a probe within one would change the program.
 */
bool instructions_of(const struct image *image, const struct symbol *function,
                     instruction_list *out);
/** Whether the instruction at @p address takes a probe. */
bool instruction_takes_probe(const struct image *image, uint64_t address);
/** Append the addresses whose bytes would be a direct call to @p target. */
void instructions_find_calls(const struct image *image, uint64_t target, address_list *out);
