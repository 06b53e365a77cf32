/*
 * The unwinder: mappings, registers and stack bytes in, sites out. It changes nothing but the cache
 * of rules, so any number of threads can run it at once.
 */
#pragma once

#include "unwind/sites.h"

/* The kernel's largest copy cannot hold more return addresses than this. */
enum { UNWIND_MAX_FRAMES = 8192 };

/** The most stacks that unwind_together() takes. */
enum { UNWIND_MAX_TOGETHER = 32 };

struct unwind_input {
    const struct arch *arch;
    const struct maps *maps;
    struct registers registers; /* the pc and the stack pointer must be known */
    struct stack_copy stack;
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

/** Unwind by short rules, and where one does not suffice by complete ones. */
void unwind(struct sites *sites, const struct unwind_input *input, struct unwound *out);
/** As unwind() for each of @p count inputs, and several times as fast. */
void unwind_together(struct sites *sites, const struct unwind_input *inputs,
                     struct unwound *const *outs, size_t count);
/** The same result by complete rules alone: the reference for the others. */
void unwind_completely(struct sites *sites, const struct unwind_input *input, struct unwound *out);

static inline bool unwound_equals(const struct unwound *one, const struct unwound *other)
{
    size_t count = one->sites.count;
    return one->stop == other->stop && count == other->sites.count &&
           (!count || memcmp(one->sites.items, other->sites.items, count * sizeof(site_id)) == 0);
}
