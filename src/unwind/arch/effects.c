#include "unwind/arch/effects.h"

static const struct value UNKNOWN = {.kind = VALUE_UNKNOWN};

struct value value_plus(struct value value, int64_t addend)
{
    if ((addend && value.kind == VALUE_LOADED) ||
        __builtin_add_overflow(value.offset, addend, &value.offset))
        return UNKNOWN;
    return value;
}

struct value value_add(struct value a, struct value b, bool subtracts)
{
    return b.kind == VALUE_CONSTANT ? value_plus(a, subtracts ? -(int64_t)b.offset : b.offset)
                                    : UNKNOWN;
}

static struct value first_value(unsigned number)
{
    return (struct value){.kind = VALUE_SUM, .base = number};
}

static bool is_based_on(struct value value, unsigned number)
{
    return value.kind == VALUE_SUM && value.base == number;
}

static bool is_preserved(const struct arch *arch, unsigned number)
{
    return arch->preserved >> number & 1;
}

struct effects effects_none(const struct arch *arch)
{
    struct effects effects = {.arch = arch};
    for (unsigned number = 0; number < CFI_REGISTERS; number++)
        effects.registers[number] = number == arch->pc ? UNKNOWN : first_value(number);
    return effects;
}

void effects_forget(struct effects *effects, unsigned number)
{
    effects->registers[number] = UNKNOWN;
}

void effects_call(struct effects *effects)
{
    for (unsigned number = 0; number < CFI_REGISTERS; number++)
        if (!is_preserved(effects->arch, number) && number != effects->arch->sp)
            effects_forget(effects, number);
}

static size_t find_store(const struct effects *effects, struct value address)
{
    size_t i = 0;
    while (i < effects->store_count && !value_equals(effects->stores[i].address, address))
        i++;
    return i;
}

/* The bit of `overwritten` for @p address, or MAX_WATCHED_WORDS. */
static unsigned watched_word(const struct effects *effects, struct value address)
{
    return is_based_on(address, effects->arch->sp) && address.offset >= 0
               ? MIN(address.offset / effects->arch->word_size, MAX_WATCHED_WORDS)
               : MAX_WATCHED_WORDS;
}

static struct value load(const struct effects *effects, struct value address)
{
    size_t i = find_store(effects, address);
    if (i < effects->store_count)
        return effects->stores[i].value;
    unsigned word = watched_word(effects, address);
    if (word < MAX_WATCHED_WORDS && effects->overwritten[word / 64] >> word % 64 & 1)
        return UNKNOWN;
    bool was_free = address.base == effects->arch->sp && address.offset < 0;
    if (address.kind != VALUE_SUM || was_free || effects->store_count == MAX_STORES)
        return UNKNOWN;
    return (struct value){.kind = VALUE_LOADED, .base = address.base, .offset = address.offset};
}

static void store(struct effects *effects, unsigned number, struct value address)
{
    const struct arch *arch = effects->arch;
    size_t i = find_store(effects, address);
    bool is_on_stack = is_based_on(address, arch->sp) || is_based_on(address, arch->fp);
    bool may_be_save = is_on_stack && (is_preserved(arch, number) || number == arch->lr);
    unsigned word = watched_word(effects, address);
    if (word < MAX_WATCHED_WORDS)
        effects->overwritten[word / 64] |= UINT64_C(1) << word % 64;
    if (i == MAX_STORES || (i == effects->store_count && !may_be_save))
        return;
    effects->store_count += i == effects->store_count;
    effects->stores[i].address = address;
    effects->stores[i].value = effects->registers[number];
}

struct value effects_save_slot(const struct effects *effects, unsigned number)
{
    for (size_t i = 0; i < effects->store_count; i++)
        if (value_equals(effects->stores[i].value, first_value(number)))
            return effects->stores[i].address;
    return UNKNOWN;
}

void effects_transfer(struct effects *effects, bool loads, unsigned number, struct value address)
{
    if (loads)
        effects->registers[number] = load(effects, address);
    else
        store(effects, number, address);
}

void effects_transfer_many(struct effects *effects, bool loads, uint32_t mask, struct value address)
{
    for (; mask; mask &= mask - 1, address = value_plus(address, effects->arch->word_size))
        effects_transfer(effects, loads, __builtin_ctz(mask), address);
}

static struct value evaluate(const struct effects *effects, const struct cfi_rule *rule,
                             struct value cfa)
{
    if (rule->how == CFI_IN_REGISTER && rule->base < CFI_REGISTERS)
        return value_plus(effects->registers[rule->base], rule->offset);
    return rule->how == CFI_AT_OFFSET ? load(effects, value_plus(cfa, rule->offset)) : UNKNOWN;
}

void effects_apply_row(struct effects *effects, const struct cfi_row *row)
{
    const struct effects before = *effects;
    struct value cfa = evaluate(&before, &row->cfa, UNKNOWN);
    effects->registers[effects->arch->sp] = cfa;
    for (unsigned number = 0; number < CFI_REGISTERS; number++)
        if (row->registers[number].how != CFI_SAME)
            effects->registers[number] = evaluate(&before, &row->registers[number], cfa);
    effects->registers[effects->arch->lr] = effects->registers[row->return_register];
}

static struct cfi_rule rule_for(struct value value, unsigned number, struct value cfa)
{
    struct value slot =
        value_plus((struct value){.kind = VALUE_SUM, .offset = value.offset}, -(int64_t)cfa.offset);
    if (value_equals(value, first_value(number)))
        return (struct cfi_rule){.how = CFI_SAME};
    if (value.kind == VALUE_SUM)
        return (struct cfi_rule){
            .how = CFI_IN_REGISTER, .base = value.base, .offset = value.offset};
    if (value.kind == VALUE_LOADED && value.base == cfa.base && slot.kind && slot.offset < 0)
        return (struct cfi_rule){.how = CFI_AT_OFFSET, .offset = slot.offset};
    return (struct cfi_rule){.how = CFI_UNDEFINED};
}

bool effects_row_before_return(const struct effects *effects, struct cfi_row *row)
{
    const struct arch *arch = effects->arch;
    struct value cfa = effects->registers[arch->sp];
    if (cfa.kind != VALUE_SUM || cfa.offset < 0)
        return false;
    *row = (struct cfi_row){.cfa = {.how = CFI_IN_REGISTER, .base = cfa.base, .offset = cfa.offset},
                            .return_register = arch->lr};
    for (unsigned number = 0; number < CFI_REGISTERS; number++)
        if (is_preserved(arch, number) || number == arch->lr)
            row->registers[number] = rule_for(effects->registers[number], number, cfa);
    const struct cfi_rule *return_address = &row->registers[arch->lr];
    return return_address->how != CFI_UNDEFINED &&
           (return_address->how != CFI_IN_REGISTER || !return_address->offset);
}

bool effects_row_after_entry(const struct effects *effects, struct cfi_row *row)
{
    const struct arch *arch = effects->arch;
    /* A frame record shows a frame pointer, which holds even where another path calls alloca. */
    struct value fp = effects->registers[arch->fp];
    bool has_record = value_equals(fp, effects_save_slot(effects, arch->fp));
    unsigned base =
        has_record || effects->registers[arch->sp].kind == VALUE_UNKNOWN ? arch->fp : arch->sp;
    struct value at = effects->registers[base];
    if (!is_based_on(at, arch->sp) || at.offset >= 0 || at.offset == INT32_MIN ||
        !is_based_on(effects_save_slot(effects, arch->lr), arch->sp))
        return false;
    *row = (struct cfi_row){.cfa = {.how = CFI_IN_REGISTER, .base = base, .offset = -at.offset},
                            .return_register = arch->lr};
    for (unsigned number = 0; number < CFI_REGISTERS; number++) {
        struct value slot = effects_save_slot(effects, number);
        if (!is_preserved(arch, number) && number != arch->lr)
            continue;
        if (is_based_on(slot, arch->sp) && slot.offset >= 0)
            return false;
        if (is_based_on(slot, arch->sp))
            row->registers[number] = (struct cfi_rule){.how = CFI_AT_OFFSET, .offset = slot.offset};
    }
    return true;
}
