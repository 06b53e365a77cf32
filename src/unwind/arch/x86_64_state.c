#include "unwind/arch/x86_64_state.h"

static const struct x86_value unknown = {.origin = X86_UNKNOWN};

struct x86_value x86_value_plus(struct x86_value value, int64_t offset)
{
    int32_t *last = &value.offsets[value.loads];
    return value.origin == X86_UNKNOWN || __builtin_add_overflow(*last, offset, last) ? unknown
                                                                                      : value;
}

bool x86_value_distance(struct x86_value a, struct x86_value b, int64_t *distance)
{
    if (a.origin != b.origin || a.loads != b.loads || a.origin == X86_UNKNOWN)
        return false;
    for (uint32_t i = 0; i < a.loads; i++)
        if (a.offsets[i] != b.offsets[i])
            return false;
    *distance = (int64_t)a.offsets[a.loads] - b.offsets[a.loads];
    return true;
}

bool x86_value_source(struct x86_value value, struct x86_value *address)
{
    if (!value.loads || value.offsets[value.loads])
        return false;
    *address = value;
    address->loads--;
    return true;
}

struct x86_state x86_state_at_start(void)
{
    struct x86_state state = {0};
    for (unsigned number = 0; number < RIP; number++)
        state.registers[number].origin = number;
    return state;
}

struct x86_value x86_state_load(const struct x86_state *state, const struct x86_memory *memory,
                                struct x86_value address)
{
    if (address.origin == X86_UNKNOWN)
        return unknown;
    for (uint32_t at = state->last_store; at; at = memory->stores.items[at - 1].previous) {
        const struct x86_store *store = &memory->stores.items[at - 1];
        int64_t distance;
        if (x86_value_distance(store->address, address, &distance) && distance >= 0 && distance < 8)
            return distance ? unknown : store->value;
    }
    if (address.origin > X86_UNKNOWN || address.loads == X86_MAX_LOADS)
        return unknown;
    address.loads++;
    return address;
}

const struct x86_store *x86_state_find_saved(const struct x86_state *state,
                                             const struct x86_memory *memory, unsigned number)
{
    const struct x86_store *found = NULL;
    for (uint32_t at = state->last_store; at; at = memory->stores.items[at - 1].previous) {
        const struct x86_store *store = &memory->stores.items[at - 1];
        if (store->value.origin == number && !store->value.loads &&
            x86_value_equals(x86_state_load(state, memory, store->address), store->value))
            found = store;
    }
    return found;
}

static void store(struct x86_state *state, struct x86_memory *memory, struct x86_value address,
                  struct x86_value value)
{
    /* Kernels write a great deal of data, none of which is a saved register. */
    bool is_on_stack = address.origin == state->registers[RSP].origin || address.origin == RSP ||
                       address.origin == RBP;
    if (address.origin == X86_UNKNOWN || (value.origin == X86_UNKNOWN && !is_on_stack) ||
        x86_value_equals(x86_state_load(state, memory, address), value))
        return;
    vector_push(
        &memory->stores,
        (struct x86_store){.address = address, .value = value, .previous = state->last_store});
    state->last_store = memory->stores.count;
}

static struct x86_value get(const struct x86_state *state, unsigned number)
{
    return number == X86_NO_REGISTER ? unknown : state->registers[number];
}

static void set(struct x86_state *state, struct x86_memory *memory, unsigned number,
                struct x86_value value)
{
    if (number == RSP && value.origin == X86_UNKNOWN)
        value.origin += ++memory->computed_origins;
    if (number != X86_NO_REGISTER)
        state->registers[number] = value;
}

void x86_state_forget(struct x86_state *state, struct x86_memory *memory, unsigned number)
{
    set(state, memory, number, unknown);
}

static void pop(struct x86_state *state, struct x86_memory *memory, unsigned number)
{
    struct x86_value value = x86_state_load(state, memory, state->registers[RSP]);
    set(state, memory, RSP, x86_value_plus(state->registers[RSP], 8));
    set(state, memory, number, value);
}

static void apply_operation(struct x86_state *state, struct x86_memory *memory,
                            const struct x86_instruction *instruction)
{
    struct x86_value value = get(state, instruction->reg);
    struct x86_value address = x86_value_plus(get(state, instruction->base), instruction->offset);
    switch (instruction->operation) {
    case X86_ADDRESS:
        set(state, memory, instruction->reg, address);
        break;
    case X86_LOAD:
        set(state, memory, instruction->reg, x86_state_load(state, memory, address));
        break;
    case X86_STORE:
        store(state, memory, address, value);
        break;
    case X86_PUSH:
        set(state, memory, RSP, x86_value_plus(state->registers[RSP], -8));
        store(state, memory, state->registers[RSP], value);
        break;
    case X86_POP:
        pop(state, memory, instruction->reg);
        break;
    case X86_EXCHANGE:
        set(state, memory, instruction->reg, address);
        set(state, memory, instruction->base, value);
        break;
    case X86_LEAVE:
        set(state, memory, RSP, state->registers[RBP]);
        pop(state, memory, RBP);
        break;
    }
}

void x86_state_apply(struct x86_state *state, struct x86_memory *memory,
                     const struct x86_instruction *instruction)
{
    if (instruction->operation != X86_OTHER)
        apply_operation(state, memory, instruction);
    for (unsigned left = instruction->clobbered; left; left &= left - 1)
        x86_state_forget(state, memory, __builtin_ctz(left));
}
