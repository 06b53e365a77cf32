/* The A64 instructions that steer control, or that can move a frame or a return address. */
#include "unwind/arch/aarch64_decoder.h"

enum { X8 = 8, X16 = 16, X17, LR = 30, SP, ZERO = SP };
enum { LONGEST_PROLOGUE = 32 * 4 };

#define PLT_HEADER_PUSH 0xa9bf7bf0 /* stp x16, x30, [sp, #-16]! */

/* In most places, register 31 is the zero register. */
static void set(struct effects *effects, unsigned number, struct value value)
{
    if (number != ZERO)
        effects->registers[number] = value;
}

static struct value get(const struct effects *effects, unsigned number)
{
    return number == ZERO ? value_constant(0) : effects->registers[number];
}

static void transfer(struct effects *effects, bool loads, bool is_whole, unsigned number,
                     struct value address)
{
    if (number != ZERO && (is_whole || loads))
        effects_transfer(effects, loads, number, is_whole ? address : (struct value){0});
}

/* Bit 0 of @p mode asks for write-back. Mode 1 adds the offset only afterwards. */
static struct value address_of(struct effects *effects, uint32_t word, int64_t offset,
                               unsigned mode)
{
    struct value *base = &effects->registers[bits(word, 9, 5)];
    struct value before = *base, after = value_plus(before, offset);
    if (mode & 1)
        *base = after;
    return mode == 1 ? before : after;
}

static void transfer_pair(struct effects *effects, uint32_t word)
{
    unsigned size = bits(word, 31, 30);
    bool is_vector = bits(word, 26, 26), loads = bits(word, 22, 22);
    int scale = is_vector ? 4 << size : size == 2 ? 8 : size == 1 && !loads ? 16 : 4;
    struct value address =
        address_of(effects, word, signed_bits(word, 21, 15) * scale, bits(word, 24, 23));
    if (!is_vector) {
        transfer(effects, loads, size == 2, bits(word, 4, 0), address);
        transfer(effects, loads, size == 2, bits(word, 14, 10), value_plus(address, 8));
    }
}

static void transfer_one(struct effects *effects, uint32_t word)
{
    unsigned size = bits(word, 31, 30), operation = bits(word, 23, 22);
    struct value address = {0};
    if (bits(word, 24, 24))
        address = address_of(effects, word, bits(word, 21, 10) << size, 0);
    else if (!bits(word, 21, 21))
        address = address_of(effects, word, signed_bits(word, 20, 12), bits(word, 11, 10));
    bool is_prefetch = size == 3 && operation == 2;
    if (!bits(word, 26, 26) && !is_prefetch)
        transfer(effects, operation, size == 3, bits(word, 4, 0), address);
}

static void compute(struct effects *effects, uint32_t word)
{
    unsigned to = bits(word, 4, 0);
    struct value from = effects->registers[bits(word, 9, 5)];
    struct value second = get(effects, bits(word, 20, 16));
    bool subtracts = bits(word, 30, 30);
    if ((word & 0xbf800000) == 0x91000000) { /* add, sub: immediate */
        int32_t amount = bits(word, 21, 10) << (12 * bits(word, 22, 22));
        effects->registers[to] = value_add(from, value_constant(amount), subtracts);
    } else if ((word & 0xbfe0fc00) == 0x8b206000) { /* add, sub: a register to sp */
        effects->registers[to] = value_add(from, second, subtracts);
    } else if ((word & 0xffe0ffe0) == 0xaa0003e0) { /* mov */
        set(effects, to, second);
    } else if ((word & 0x7fe00000) == 0x52800000) { /* movz */
        set(effects, to, value_constant(bits(word, 20, 5)));
    } else if ((word & 0xff800000) == 0x92000000 || (word & 0xbfe00000) == 0x8b200000 ||
               (word & 0xffa0f800) == 0x04205000) { /* and, add, addvl: these can write sp */
        effects_forget(effects, to);
    } else if ((word & 0x1c000000) == 0x10000000 ||
               ((word & 0x0e000000) == 0x0a000000 && (word & 0x1fe00000) != 0x1a400000)) {
        set(effects, to, (struct value){0}); /* any arithmetic but a conditional compare */
    }
}

/* Whether the two instructions before @p jump form the target of a linker's stub in @p target. */
static bool ends_veneer(const struct image *image, uint64_t jump, unsigned target)
{
    uint32_t first = code_at(image, jump - 8, 4), second = code_at(image, jump - 4, 4);
    if ((target != X16 && target != X17) || bits(second, 4, 0) != target)
        return false;
    bool adds_or_loads = (second & 0xffc003e0) == 0x91000200 || (second & 0xffc003e0) == 0xf9400200;
    return ((first & 0x9f00001f) == 0x90000010 && adds_or_loads) || /* adrp x16; add or ldr */
           (first == 0x10000011 && second == 0x8b110210) ||         /* adr x17, .; add x16, x17 */
           second >> 24 == 0x58 || second >> 23 == 0x1e5;           /* a literal; movk */
}

static enum flow_kind jump_through_register(const struct image *image, struct path *path,
                                            uint32_t word)
{
    struct effects *effects = &path->effects;
    unsigned operation = bits(word, 23, 21), target = bits(word, 9, 5);
    if (operation == 1)
        return FLOW_CALL;
    /* A switch can add up its target in the link register, once that is saved. */
    uint64_t here = path->position - 4;
    bool is_sum = (code_at(image, here - 4, 4) & 0xff00001f) == (0x8b000000 | LR);
    if (operation == 2 ||
        (operation == 0 && target == LR && effects->registers[LR].kind && !is_sum)) {
        if (target != ZERO) /* as it is in retaa and retab */
            effects->registers[LR] = effects->registers[target];
        return FLOW_RETURN;
    }
    if (operation)
        return FLOW_LOST;
    if (ends_veneer(image, here, target))
        return FLOW_RETURN;
    /* A PLT stub ends with: add x16, x16, #N; perhaps autia1716; br x17. */
    uint64_t add = here - 4;
    add -= (code_at(image, add, 4) & 0xffffff1f) == 0xd503211f ? 4 : 0;
    if (target != X17 || (code_at(image, add, 4) & 0xffc003ff) != 0x91000210)
        return FLOW_INDIRECT;
    if (code_at(image, add - 12, 4) == PLT_HEADER_PUSH)
        effects->registers[SP] = value_plus(effects->registers[SP], 16);
    return FLOW_RETURN;
}

struct flow aarch64_apply(struct effects *effects, uint32_t word, uint64_t here)
{
    if ((word & 0x7c000000) == 0x14000000) /* b, bl */
        return (struct flow){.kind = word >> 31 ? FLOW_CALL : FLOW_JUMP,
                             .target = here + 4 * signed_bits(word, 25, 0)};
    if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) /* b.cond, cbz */
        return (struct flow){.kind = FLOW_BRANCH, .target = here + 4 * signed_bits(word, 23, 5)};
    if ((word & 0x7e000000) == 0x36000000) /* tbz */
        return (struct flow){.kind = FLOW_BRANCH, .target = here + 4 * signed_bits(word, 18, 5)};
    if ((word & 0xfe000000) == 0xd6000000)
        return (struct flow){.kind = FLOW_INDIRECT};
    if ((word & 0xffe0001f) == 0xd4000001)
        return (struct flow){.kind = FLOW_SYSTEM_CALL};
    if (word >> 24 == 0xd4 || !bits(word, 28, 26)) /* brk, udf, or data */
        return (struct flow){.kind = FLOW_LOST};

    if ((word & 0x3a000000) == 0x28000000)
        transfer_pair(effects, word);
    else if ((word & 0x3a000000) == 0x38000000)
        transfer_one(effects, word);
    else
        compute(effects, word);
    return (struct flow){.kind = FLOW_NEXT};
}

static struct flow step(const struct image *image, struct path *path)
{
    uint32_t word = code_at(image, path->position, 4);
    struct flow flow = aarch64_apply(&path->effects, word, path->position);
    path->position += 4;
    if (flow.kind == FLOW_INDIRECT)
        flow.kind = jump_through_register(image, path, word);
    return flow;
}

static bool saves_link_register(uint32_t word)
{
    bool is_pair = (word & 0xfe4003e0) == 0xa80003e0, is_one = (word & 0xfec003e0) == 0xf80003e0;
    return ((is_pair || is_one) && bits(word, 4, 0) == LR) || (is_pair && bits(word, 14, 10) == LR);
}

/* It is the whole basic block: the stack pointer can move before the link register is saved. */
static uint64_t find_prologue(const struct arch *arch, const struct image *image, uint64_t position)
{
    uint64_t floor = position - MIN(position, LONGEST_FUNCTION), save = position - 4;
    while (save > floor && !saves_link_register(code_at(image, save, 4)))
        save -= 4;
    if (save <= floor)
        return 0;
    for (uint64_t start = save; save - start < LONGEST_PROLOGUE; start -= 4) {
        struct path path = {.position = start - 4, .effects = effects_none(arch)};
        if (step(image, &path).kind != FLOW_NEXT)
            return start;
    }
    return 0;
}

static uint64_t locate(const struct image *image, uint64_t address, bool is_call)
{
    uint64_t position = address + is_call;
    return position % 4 == 0 && image_code_segment(image, address) ? position : 0;
}

const struct decoder decoder_aarch64 = {
    .system_call_register = X8,
    .exit_number = 93,
    .locate = locate,
    .step = step,
    .find_prologue = find_prologue,
};
