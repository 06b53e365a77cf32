#include "pipeline/repeated_stack.h"

/* It is less than a clock's usual interval, whose samples then pay for no copy. */
enum { MAX_AGE_NS = 500 * 1000 };

#define COPY_VECTOR(to, from)                                                                      \
    do {                                                                                           \
        (to)->count = 0;                                                                           \
        vector_each (copied_, from)                                                                \
            vector_push(to, *copied_);                                                             \
    } while (0)

static bool is_in_burst(const struct repeated_stack *last, const struct raw_sample *raw)
{
    return raw->record.tid == last->tid && raw->record.time_ns - last->time_ns < MAX_AGE_NS &&
           !raw->record.parts[PART_CAPTURED].size && raw->record.in_kernel == last->is_in_kernel &&
           !raw->is_wait;
}

static bool has_same_callers(const struct registers *one, const struct unwind_input *input)
{
    const struct arch *arch = input->arch;
    uint64_t mask = mixed_walk_preserved_registers(arch) | UINT64_C(1) << arch->pc |
                    UINT64_C(1) << arch->sp | (arch->lr ? UINT64_C(1) << arch->lr : 0);
    for (mask &= one->known; mask; mask &= mask - 1)
        if (one->values[__builtin_ctzll(mask)] != input->registers.values[__builtin_ctzll(mask)])
            return false;
    return one->known == input->registers.known;
}

bool repeated_stack_take(const struct repeated_stack *last, const struct unwind_input *input,
                         struct raw_sample *raw)
{
    struct span bytes = input->stack.bytes;
    if (!last->frames.count || !is_in_burst(last, raw) ||
        !has_same_callers(&last->registers, input) || bytes.size != last->bytes.count ||
        memcmp(bytes.bytes, last->bytes.items, bytes.size) != 0)
        return false;
    COPY_VECTOR(&raw->mixed, &last->frames);
    COPY_VECTOR(&raw->user.sites, &last->native.sites);
    raw->user.stop = last->native.stop;
    return true;
}

/* An interpreter and its generated code keep their place in any register. */
static bool has_plain_leaf(const struct unwind_input *input, const struct raw_sample *raw)
{
    const struct mapping *mapping =
        maps_find(input->maps, input->registers.values[input->arch->pc]);
    return raw->mixed.count && !raw->mixed.items[0].runtime && !raw->mixed.items[0].flags &&
           mapping && !binary_is_generated(mapping->binary);
}

/* ART's lists say to the nanosecond when an address got other code, so each sample asks them. */
static bool has_art_frame(const struct raw_sample *raw)
{
    vector_each (frame, &raw->mixed)
        if (frame->runtime == RUNTIME_ART)
            return true;
    return false;
}

void repeated_stack_keep(struct repeated_stack *last, const struct unwind_input *input,
                         const struct raw_sample *raw)
{
    bool is_worth_keeping = is_in_burst(last, raw) && input->stack.bytes.size &&
                            has_plain_leaf(input, raw) && !has_art_frame(raw);
    last->tid = raw->record.tid;
    last->is_in_kernel = raw->record.in_kernel;
    last->time_ns = raw->record.time_ns;
    last->frames.count = last->bytes.count = 0;
    if (!is_worth_keeping)
        return;
    last->registers = input->registers;
    buffer_put(&last->bytes, input->stack.bytes.bytes, input->stack.bytes.size);
    COPY_VECTOR(&last->frames, &raw->mixed);
    COPY_VECTOR(&last->native.sites, &raw->user.sites);
    last->native.stop = raw->user.stop;
}

void repeated_stack_deinit(struct repeated_stack *last)
{
    buffer_deinit(&last->bytes);
    vector_free(&last->frames);
    unwound_deinit(&last->native);
}
