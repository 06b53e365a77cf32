#include "runtime/python_copy.h"

enum { LOWEST_POINTER = 1 << 16 };

static void add_value(struct python_values *values, uint64_t value, unsigned place)
{
    if (value >= LOWEST_POINTER && value >> 56 == 0 && values->count < PYTHON_MAX_VALUES) {
        values->places[values->count] = place;
        values->items[values->count++] = value;
    }
}

static void add_registers(struct python_values *values, const struct registers *registers,
                          uint64_t mask)
{
    for (mask &= registers->known; mask; mask &= mask - 1)
        add_value(values, registers->values[__builtin_ctzll(mask)], __builtin_ctzll(mask));
}

void python_copy_values(const struct python_activation *activation, const struct walk *walk,
                        struct python_values *out)
{
    const struct arch *arch = walk->input->arch;
    const struct cfi_row *row = sites_row(walk->sites, arch, activation->site);
    uint64_t preserved = mixed_walk_preserved_registers(arch), word;
    out->count = out->preserved_count = out->register_count = 0;
    if (!row)
        return;
    /* What the function has saved is its caller's, and so is a register that it has not. */
    uint64_t own = 0, saved_words = 0;
    for (unsigned number = 0; number < CFI_REGISTERS; number++) {
        const struct cfi_rule *rule = &row->registers[number];
        uint64_t index = (activation->end + rule->offset - activation->sp) / 8;
        own |= (uint64_t)(rule->how != CFI_SAME) << number;
        if (rule->how == CFI_AT_OFFSET && index < 64)
            saved_words |= UINT64_C(1) << index;
    }
    add_registers(out, &activation->registers, preserved & own);
    out->preserved_count = out->count;
    if (activation->is_interrupted)
        add_registers(out, &activation->registers,
                      ~(preserved | UINT64_C(1) << arch->sp | UINT64_C(1) << arch->pc));
    out->register_count = out->count;
    for (uint64_t i = 0; i < PYTHON_MAX_VALUES && activation->sp + 8 * i < activation->end; i++)
        if (!(i < 64 && saved_words >> i & 1) && walk_read(walk, activation->sp + 8 * i, &word))
            add_value(out, word, CFI_REGISTERS + i);
}
