/* What the unwinder takes, and what it gives. */
#pragma once

#include "unwind/sites.h"

/* The kernel's largest copy cannot hold more return addresses than this. */
enum { UNWIND_MAX_FRAMES = 8192 };

struct unwind_input {
    const struct arch *arch;
    const struct maps *maps;
    struct registers registers; /* the pc and the stack pointer must be known */
    struct stack_copy stack;
    struct stack_copy code; /* the instructions around the pc, in generated code; may be empty */
    struct span chain;      /* the kernel's, by frame pointers, from the pc on; may be empty */
    bool is_copy_short;     /* the kernel stopped it at a page that it could not read */
};

/** The bits of a return address that are the address. */
static inline uint64_t unwind_address_mask(const struct unwind_input *input)
{
    return input->arch->address_mask ? input->arch->address_mask(input) : UINT64_MAX;
}

/** Zero is ready for use, and it can be used again. */
struct unwound {
    VECTOR(site_id) sites; /* leaf first; empty only where no mapping holds the pc */
    enum stop stop;
};

static inline void unwound_deinit(struct unwound *unwound)
{
    vector_free(&unwound->sites);
}

static inline bool unwound_equals(const struct unwound *one, const struct unwound *other)
{
    size_t count = one->sites.count;
    return one->stop == other->stop && count == other->sites.count &&
           (!count || memcmp(one->sites.items, other->sites.items, count * sizeof(site_id)) == 0);
}
