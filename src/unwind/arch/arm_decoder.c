/*
 * The ARM and Thumb instructions that steer control, or that can move a frame or a return address.
 * An odd position is in Thumb code. A 32-bit Thumb instruction is held with its first half on top,
 * which gives many the layout of their ARM twins.
 */
#include "unwind/arch/arm_decoder.h"

#include "unwind/arch/arm_mode.h"
#include "unwind/arch/decoder.h"
#include "unwind/arch/exidx.h"

enum { R7 = 7, IP = 12, SP, LR, PC };
enum { ALWAYS = 14, THUMB = 1 };

struct arm_instruction {
    const struct image *image;
    struct path *path;
    struct value *registers;
    uint32_t word;
    uint64_t pc; /* as the instruction reads it */
};

static const struct flow NEXT = {.kind = FLOW_NEXT}, LOST = {.kind = FLOW_LOST};

static struct flow jump(const struct arm_instruction *it, enum flow_kind kind, int64_t offset)
{
    return (struct flow){.kind = kind,
                         .target = (uint32_t)(it->pc + offset) | (it->path->position & THUMB)};
}

static struct flow forget(const struct arm_instruction *it, unsigned number)
{
    effects_forget(&it->path->effects, number);
    return NEXT;
}

static struct flow leave_for(const struct arm_instruction *it, unsigned number)
{
    it->registers[LR] = it->registers[number];
    return (struct flow){.kind = FLOW_RETURN};
}

/* The four bytes before the instruction. In Thumb code, the later half is the lower. */
static uint32_t previous_word(const struct arm_instruction *it)
{
    bool is_thumb = it->path->position & THUMB;
    uint32_t word = code_at(it->image, it->pc - (is_thumb ? 8 : 12), 4);
    return is_thumb ? word << 16 | word >> 16 : word;
}

/* After a pop of the link register, or in a linker's veneer, which forms its target in ip. */
static bool is_tail_call(const struct arm_instruction *it)
{
    uint32_t last = previous_word(it);
    if ((last & 0xffffc000) == 0xe8bd4000)
        return true;
    if (it->path->position & THUMB) /* pop {lr}; add ip, pc; movt ip */
        return last == 0xf85deb04 || (last & 0xffff) == 0x44fc || (last & 0xfbf08f00) == 0xf2c00c00;
    return last == 0xe49de004 || last >> 12 == 0xe59fc || last == 0xe08fc00c ||
           last == 0xe08cc00f || (last & 0xfff0f000) == 0xe340c000;
}

/* GCC's long switch in Thumb code: add rN, rM; bx rN; and a table of offsets from itself. */
static bool is_switch(const struct arm_instruction *it, unsigned number)
{
    uint32_t last = previous_word(it);
    return (it->path->position & THUMB) && bits(last, 6, 3) != PC &&
           (last & 0xff87) == (0x4400 | number >> 3 << 7 | (number & 7));
}

static struct flow jump_through(const struct arm_instruction *it, unsigned number)
{
    if (number == PC) /* The way from Thumb into an ARM stub. */
        return (struct flow){.kind = FLOW_JUMP, .target = it->pc & ~UINT64_C(3)};
    if (number == IP && (it->path->position & THUMB) && (previous_word(it) & 0xffff) == 0x46fc)
        return (struct flow){.kind = FLOW_JUMP, .target = it->pc - 2}; /* mold's way: mov ip, pc */
    if (is_switch(it, number)) {
        uint32_t table = it->pc & ~UINT64_C(3), offset = code_at(it->image, table, 4);
        bool is_case = (offset & THUMB) && offset + LONGEST_FUNCTION < 2 * LONGEST_FUNCTION;
        return is_case ? (struct flow){.kind = FLOW_JUMP, .target = table + offset} : LOST;
    }
    /* mcount returns through ip, and pops a word of its caller's too. */
    if (number == IP && (previous_word(it) & 0xfffff000) == 0xe8bd5000)
        return LOST;
    return number == LR || is_tail_call(it) ? leave_for(it, LR)
                                            : (struct flow){.kind = FLOW_INDIRECT};
}

static struct flow move(const struct arm_instruction *it, unsigned to, unsigned from)
{
    if (to == PC)
        return jump_through(it, from);
    it->registers[to] = it->registers[from];
    return NEXT;
}

static struct flow add(const struct arm_instruction *it, unsigned to, unsigned from,
                       struct value amount, bool subtracts)
{
    it->registers[to] = value_add(it->registers[from], amount, subtracts);
    return NEXT;
}

/* Bits 24, 23 and 21 of ARM's loads and stores: P, U and W. */
struct indexing {
    bool is_before, goes_up, writes_back;
};

static struct indexing indexing_of(uint32_t word)
{
    return (struct indexing){.is_before = bits(word, 24, 24),
                             .goes_up = bits(word, 23, 23),
                             .writes_back = bits(word, 21, 21)};
}

static struct value index_by(const struct arm_instruction *it, unsigned base, int32_t offset,
                             struct indexing how)
{
    struct value before = it->registers[base];
    struct value after = value_plus(before, how.goes_up ? offset : -offset);
    if (how.writes_back || !how.is_before)
        it->registers[base] = after;
    return how.is_before ? after : before;
}

static struct flow transfer_one(const struct arm_instruction *it, bool loads, unsigned number,
                                unsigned base, int32_t offset, struct indexing how)
{
    effects_transfer(&it->path->effects, loads, number, index_by(it, base, offset, how));
    if (loads && base == PC && number != PC) {
        uint64_t literal = (it->pc & ~UINT64_C(3)) + (how.goes_up ? offset : -offset);
        it->registers[number] = value_constant(code_at(it->image, literal, 4));
    }
    if (!loads || number != PC)
        return NEXT;
    /* PLT stubs jump through ip, and the linker's veneers through a literal. */
    return base == SP ? leave_for(it, PC) : base == IP || base == PC ? leave_for(it, LR) : LOST;
}

static struct flow transfer_two(const struct arm_instruction *it, bool loads, unsigned second,
                                int32_t offset)
{
    struct value address = index_by(it, bits(it->word, 19, 16), offset, indexing_of(it->word));
    effects_transfer(&it->path->effects, loads, bits(it->word, 15, 12), address);
    effects_transfer(&it->path->effects, loads, second, value_plus(address, 4));
    return NEXT;
}

/* @p word is an ldm or stm. */
static struct flow transfer_many(const struct arm_instruction *it, uint32_t word)
{
    struct indexing how = indexing_of(word);
    uint32_t mask = bits(word, 15, 0), base = bits(word, 19, 16);
    int size = 4 * __builtin_popcount(mask);
    bool loads = bits(word, 20, 20);
    struct value start = it->registers[base];
    struct value end = value_plus(start, how.goes_up ? size : -size);
    if (how.writes_back)
        it->registers[base] = end;
    effects_transfer_many(
        &it->path->effects, loads, mask,
        value_plus(how.goes_up ? start : end, 4 * (how.goes_up == how.is_before)));
    return loads && mask >> PC ? leave_for(it, PC) : NEXT;
}

static struct flow run_coprocessor(const struct arm_instruction *it)
{
    if ((it->word & 0x0e200e00) == 0x0c200a00) /* vpush, vpop */
        index_by(it, bits(it->word, 19, 16), 4 * bits(it->word, 7, 0), indexing_of(it->word));
    return NEXT;
}

static struct flow compute_arm(const struct arm_instruction *it)
{
    enum { SUB = 2, ADD = 4, FIRST_TEST = 8, LAST_TEST = 11, MOV = 13 };
    uint32_t word = it->word, operation = bits(word, 24, 21);
    unsigned to = bits(word, 15, 12), from = bits(word, 19, 16), rotation = 2 * bits(word, 11, 8);
    struct value operand = {0};
    if (bits(word, 25, 25))
        operand =
            value_constant(bits(word, 7, 0) >> rotation | bits(word, 7, 0) << (-rotation & 31));
    else if (!bits(word, 11, 4))
        operand = it->registers[bits(word, 3, 0)];

    if ((word & 0x0fef0ff0) == 0x01a00000)
        return move(it, to, bits(word, 3, 0));
    if ((word & 0x0fb00000) == 0x03000000) /* movw, movt */
        return forget(it, to);
    if (operation >= FIRST_TEST && operation <= LAST_TEST)
        return NEXT;
    if (to == PC && is_tail_call(it))
        return leave_for(it, LR);
    if (to == PC) /* Any case of a computed jump has the same frame as the first. */
        return operation == ADD && from == PC ? jump(it, FLOW_JUMP, 0) : LOST;
    if (operation == ADD || operation == SUB)
        return add(it, to, from, operand, operation == SUB);
    it->registers[to] = operation == MOV ? operand : (struct value){0};
    return NEXT;
}

static struct flow run_arm(const struct arm_instruction *it)
{
    uint32_t word = it->word;
    unsigned to = bits(word, 15, 12), group = bits(word, 27, 25);
    if (word >> 28 == 15) /* blx; vectors, preloads and barriers */
        return group == 5                 ? (struct flow){.kind = FLOW_CALL}
               : group >= 1 && group <= 3 ? NEXT
                                          : LOST;
    if ((word & 0x0fffffd0) == 0x012fff10) /* bx, blx */
        return word & 0x20 ? (struct flow){.kind = FLOW_CALL} : jump_through(it, bits(word, 3, 0));
    if (word >> 12 == 0xe5bef) /* The PLT's header leaves it to the binder to pop lr. */
        return transfer_many(it, 0xe8bd0000 | 1 << PC);
    if ((word & 0x0e5000d0) == 0x004000d0) /* ldrd, strd */
        return transfer_two(it, !(word & 0x20), to | 1, bits(word, 11, 8) << 4 | bits(word, 3, 0));
    if ((word & 0x0e000090) == 0x00000090) /* multiplies, and loads of less than a word */
        return NEXT;
    switch (group) {
    case 2:
        if (bits(word, 22, 22))
            return bits(word, 20, 20) ? forget(it, to) : NEXT;
        return transfer_one(it, bits(word, 20, 20), to, bits(word, 19, 16), bits(word, 11, 0),
                            indexing_of(word));
    case 3:
        if (word & 0x10)
            return (word & 0x01f000e0) == 0x01f000e0 ? LOST : NEXT; /* udf; media */
        return !bits(word, 20, 20) ? NEXT : to == PC ? LOST : forget(it, to);
    case 4:
        return transfer_many(it, word);
    case 5:
        return jump(it, bits(word, 24, 24) ? FLOW_CALL : FLOW_JUMP, 4 * signed_bits(word, 23, 0));
    case 6:
        return run_coprocessor(it);
    case 7:
        return bits(word, 24, 24) ? (struct flow){.kind = FLOW_SYSTEM_CALL} : NEXT;
    default:
        return compute_arm(it);
    }
}

static struct flow run_thumb_miscellaneous(const struct arm_instruction *it)
{
    uint32_t half = it->word, low = bits(half, 7, 0);
    switch (bits(half, 11, 8)) {
    case 0x0:
        return add(it, SP, SP, value_constant(4 * bits(half, 6, 0)), half & 0x80);
    case 0x4:
    case 0x5:
        return transfer_many(it, 0xe92d0000 | bits(half, 8, 8) << LR | low);
    case 0xc:
    case 0xd:
        return transfer_many(it, 0xe8bd0000 | bits(half, 8, 8) << PC | low);
    case 0xe:
        return LOST;
    case 0xf:
        it->path->if_then = low & 15 ? low : it->path->if_then;
        return NEXT;
    default:
        if ((half & 0x500) == 0x100) /* cbz, cbnz */
            return jump(it, FLOW_BRANCH, bits(half, 9, 9) << 6 | bits(half, 7, 3) << 1);
        return forget(it, half & 7);
    }
}

static struct flow run_thumb_on_high_registers(const struct arm_instruction *it)
{
    uint32_t half = it->word;
    unsigned to = bits(half, 7, 7) << 3 | (half & 7), from = bits(half, 6, 3);
    switch (bits(half, 9, 8)) {
    case 0:
        return to == PC ? LOST : add(it, to, to, it->registers[from], false);
    case 2:
        return move(it, to, from);
    case 3:
        return half & 0x80 ? (struct flow){.kind = FLOW_CALL} : jump_through(it, from);
    default:
        return NEXT;
    }
}

static struct flow run_narrow_thumb(const struct arm_instruction *it)
{
    static const struct indexing OFFSET = {.is_before = true, .goes_up = true};
    uint32_t half = it->word, immediate = bits(half, 7, 0), group = half >> 11;
    unsigned low = half & 7, high = bits(half, 10, 8);
    if (half >> 10 == 0x07) /* adds, subs: three bits */
        return add(it, low, bits(half, 5, 3), value_constant(bits(half, 8, 6)), half & 0x200);
    if (half >> 10 == 0x11)
        return run_thumb_on_high_registers(it);
    if (half >> 12 == 0xb)
        return run_thumb_miscellaneous(it);
    if (half >> 8 == 0xde || half >> 8 == 0xdf)
        return (struct flow){.kind = half & 0x100 ? FLOW_SYSTEM_CALL : FLOW_LOST};
    switch (group) {
    case 0x00 ... 0x03: /* shifts and sums */
    case 0x0b:          /* loads */
    case 0x0d:
    case 0x0f:
    case 0x11:
        return forget(it, low);
    case 0x04:
        it->registers[high] = value_constant(immediate);
        return NEXT;
    case 0x06:
    case 0x07:
        return add(it, high, high, value_constant(immediate), group & 1);
    case 0x08: /* all but tst, cmp and cmn write */
        return 0x0d00 >> bits(half, 9, 6) & 1 ? NEXT : forget(it, low);
    case 0x09:
        return transfer_one(it, true, high, PC, 4 * immediate, OFFSET);
    case 0x12:
    case 0x13:
        return transfer_one(it, group & 1, high, SP, 4 * immediate, OFFSET);
    case 0x14:
    case 0x15:
        return add(it, high, group & 1 ? SP : PC, value_constant(4 * immediate), false);
    case 0x1a:
    case 0x1b:
        return jump(it, FLOW_BRANCH, 2 * signed_bits(half, 7, 0));
    case 0x1c:
        return jump(it, FLOW_JUMP, 2 * signed_bits(half, 10, 0));
    default:
        return NEXT;
    }
}

static int64_t long_thumb_offset(uint32_t word)
{
    uint32_t sign = bits(word, 26, 26);
    return signed_bits(sign << 24 | (bits(word, 13, 13) == sign) << 23 |
                           (bits(word, 11, 11) == sign) << 22 | bits(word, 25, 16) << 12 |
                           bits(word, 10, 0) << 1,
                       24, 0);
}

static struct flow branch_in_thumb(const struct arm_instruction *it)
{
    uint32_t word = it->word;
    if (word & 0x5000)
        return jump(it, word & 0x4000 ? FLOW_CALL : FLOW_JUMP, long_thumb_offset(word));
    if (bits(word, 25, 22) >= ALWAYS) /* udf; hints and barriers */
        return bits(word, 26, 20) == 0x7f ? LOST : NEXT;
    uint32_t offset = bits(word, 26, 26) << 20 | bits(word, 11, 11) << 19 |
                      bits(word, 13, 13) << 18 | bits(word, 21, 16) << 12 | bits(word, 10, 0) << 1;
    return jump(it, FLOW_BRANCH, signed_bits(offset, 20, 0));
}

static struct flow compute_in_thumb(const struct arm_instruction *it)
{
    enum { ORR = 2, ADD = 8, SUB = 13, ADDW = 0, SUBW = 10 };
    uint32_t word = it->word, operation = bits(word, 24, 21);
    uint32_t immediate = bits(word, 26, 26) << 11 | bits(word, 14, 12) << 8 | bits(word, 7, 0);
    unsigned to = bits(word, 11, 8), from = bits(word, 19, 16);
    struct value operand = {0};
    if (to == PC) /* a comparison */
        return NEXT;
    if (word >> 28 == 14) {
        if (!(word & 0x70f0))
            operand = it->registers[bits(word, 3, 0)];
    } else if (bits(word, 25, 25)) {
        bool is_sum = bits(word, 24, 20) == ADDW || bits(word, 24, 20) == SUBW;
        return is_sum ? add(it, to, from, value_constant(immediate), operation) : forget(it, to);
    } else if (immediate >> 10) {
        operand = value_constant((0x80 | (immediate & 0x7f)) << (32 - (immediate >> 7)));
    } else if (immediate < 0x100) {
        operand = value_constant(immediate);
    }
    if (operation == ADD || operation == SUB)
        return add(it, to, from, operand, operation == SUB);
    it->registers[to] = operation == ORR && from == PC ? operand : (struct value){0};
    return NEXT;
}

static struct flow transfer_in_thumb(const struct arm_instruction *it)
{
    uint32_t word = it->word;
    unsigned number = bits(word, 15, 12), base = bits(word, 19, 16);
    bool loads = bits(word, 20, 20), is_word = bits(word, 22, 21) == 2;
    if (is_word && (bits(word, 23, 23) || base == PC))
        return transfer_one(it, loads, number, base, bits(word, 11, 0),
                            (struct indexing){.is_before = true, .goes_up = bits(word, 23, 23)});
    if (is_word && (word & 0x800))
        return transfer_one(it, loads, number, base, bits(word, 7, 0),
                            (struct indexing){.is_before = word & 0x400,
                                              .goes_up = word & 0x200,
                                              .writes_back = word & 0x100});
    return !loads ? NEXT : is_word && number == PC ? LOST : forget(it, number);
}

static struct flow run_wide_thumb(const struct arm_instruction *it)
{
    uint32_t word = it->word;
    if ((word & 0xf8008000) == 0xf0008000)
        return branch_in_thumb(it);
    if ((word & 0xfe400000) == 0xe8000000)
        return transfer_many(it, word);
    if ((word & 0xffffffe0) == 0xe8dff000) /* tbb, tbh: any case will do */
        return jump(it, FLOW_JUMP, 2 * code_at(it->image, it->pc, word & 0x10 ? 2 : 1));
    if ((word & 0xfe400000) == 0xe8400000 && (word & 0x01200000))
        return transfer_two(it, bits(word, 20, 20), bits(word, 11, 8), 4 * bits(word, 7, 0));
    if ((word & 0xfe000000) == 0xea000000 || (word & 0xf8000000) == 0xf0000000)
        return compute_in_thumb(it);
    if ((word & 0xfe000000) == 0xf8000000)
        return transfer_in_thumb(it);
    if ((word & 0xfe000000) == 0xfa000000)
        return forget(it, bits(word, 11, 8));
    return run_coprocessor(it);
}

static unsigned condition_of(const struct path *path, uint32_t word)
{
    if (!(path->position & THUMB))
        return MIN(word >> 28, ALWAYS);
    return path->if_then ? MIN(path->if_then >> 4, ALWAYS) : ALWAYS;
}

static struct flow step(const struct image *image, struct path *path)
{
    bool is_thumb = path->position & THUMB;
    uint64_t here = path->position - is_thumb;
    struct arm_instruction it = {.image = image,
                                 .path = path,
                                 .registers = path->effects.registers,
                                 .word = code_at(image, here, is_thumb ? 2 : 4),
                                 .pc = here + (is_thumb ? 4 : 8)};
    bool is_narrow = is_thumb && it.word < 0xe800;
    if (is_thumb && !is_narrow)
        it.word = it.word << 16 | code_at(image, here + 2, 2);

    /* Neighbours that share a condition, as in a conditional epilogue, are run or skipped alike. */
    unsigned condition = condition_of(path, it.word);
    if (condition == ALWAYS) {
        path->assumed = 0;
    } else if (!path->assumed || (path->assumed - 1U) >> 1 != condition >> 1) {
        path->assumed = condition + 1;
        return (struct flow){.kind = FLOW_FORK};
    }
    path->position += is_narrow ? 2 : 4;
    path->if_then = path->if_then & 7 ? (path->if_then & 0xe0) | (path->if_then << 1 & 0x1f) : 0;
    if (path->assumed && path->assumed != condition + 1)
        return NEXT;
    struct flow flow = !is_thumb   ? run_arm(&it)
                       : is_narrow ? run_narrow_thumb(&it)
                                   : run_wide_thumb(&it);
    effects_forget(&path->effects, PC);
    return flow;
}

static bool follows_thumb_call(const struct image *image, uint64_t address)
{
    uint32_t first = code_at(image, address - 4, 2), second = code_at(image, address - 2, 2);
    uint64_t target = address + long_thumb_offset(first << 16 | second);
    return (second & 0xff87) == 0x4780 ||
           (first >> 11 == 0x1e && second >> 14 == 3 && image_code_segment(image, target));
}

static bool follows_arm_call(const struct image *image, uint64_t address)
{
    uint32_t word = address % 4 ? 0 : code_at(image, address - 4, 4);
    if (bits(word, 27, 24) == 11 || word >> 24 == 0xfa)
        return image_code_segment(image, address + 4 + 4 * signed_bits(word, 23, 0));
    /* Before blx, a call was a jump after: mov lr, pc. */
    return (word & 0x0ffffff0) == 0x012fff30 ||
           (word && bits(code_at(image, address - 8, 4), 27, 0) == 0x01a0e00f);
}

bool arm_follows_call(const struct image *image, uint64_t address)
{
    return follows_thumb_call(image, address) || follows_arm_call(image, address);
}

static uint64_t locate(const struct image *image, uint64_t address, bool is_call)
{
    uint64_t position = address + is_call;
    if (position % 2 || (is_call && !arm_follows_call(image, position)))
        return 0;
    if (is_call && follows_thumb_call(image, position) != follows_arm_call(image, position))
        return position | follows_thumb_call(image, position);
    return position | !arm_is_arm_code(image, position);
}

/* The offset from its pc at which the instruction in @p word loads a literal, or -1. */
static int literal_offset(uint32_t word, bool is_thumb)
{
    if (!is_thumb)
        return bits(word, 27, 16) == 0x59f ? (int)bits(word, 11, 0) : -1;
    if (bits(word, 15, 11) == 0x09)
        return 4 * bits(word, 7, 0);
    return bits(word, 15, 0) == 0xf8df ? (int)bits(word, 27, 16) : -1;
}

/* Whether an earlier instruction loads the word at @p position, after any padding. */
static bool is_literal(const struct image *image, uint64_t position)
{
    enum { REACH = 4096 + 8, THUMB_NOP = 0xbf00 };
    bool is_thumb = position & THUMB;
    uint64_t address = position - is_thumb, literal = (address + 3) & ~UINT64_C(3);
    const struct segment *segment = image_code_segment(image, address);
    if (!segment || (address % 4 && code_at(image, address, 2) != THUMB_NOP))
        return false;
    uint64_t first = (MAX(segment->address + REACH, literal) - REACH + 3) & ~UINT64_C(3);
    struct span code = image_bytes_at(image, first);
    for (uint64_t at = first; at < address; at += is_thumb ? 2 : 4) {
        struct cursor cursor = cursor_over(span_from(code, at - first));
        int offset = literal_offset(cursor_u32(&cursor), is_thumb);
        if (offset >= 0 && (at & ~UINT64_C(3)) + (is_thumb ? 4 : 8) + offset == literal)
            return true;
    }
    return false;
}

/*
 * Whether a Thumb instruction starts at @p address. A half that cannot start a wide instruction
 * ends an instruction. So does the top of a small negative literal.
 */
static bool is_thumb_boundary(const struct image *image, uint64_t address)
{
    enum { LONGEST_RUN = 64 };
    unsigned run = 0;
    while (run < LONGEST_RUN && code_at(image, address - 2 - 2 * run, 2) >= 0xe800)
        run++;
    return run % 2 == 0 || (address % 4 == 0 && code_at(image, address - 2, 2) >= 0xff80);
}

/* An interrupted instruction can be within an IT block, which began up to four before it. */
static void resume(const struct image *image, struct path *path)
{
    enum { MAX_IT_BLOCK = 14 };
    for (uint64_t back = 2; (path->position & THUMB) && back <= MAX_IT_BLOCK; back += 2) {
        struct path earlier = {.position = path->position - back, .effects = path->effects};
        uint32_t half = code_at(image, earlier.position - THUMB, 2);
        if (half >> 8 != 0xbf || !(half & 15) ||
            !is_thumb_boundary(image, earlier.position - THUMB))
            continue;
        do
            step(image, &earlier);
        while (earlier.position < path->position && earlier.if_then);
        path->if_then = earlier.position == path->position ? earlier.if_then : 0;
        return;
    }
}

static bool saves_link_register(const struct image *image, uint64_t position)
{
    uint32_t word = code_at(image, position & ~UINT64_C(1), 4), swapped = word << 16 | word >> 16;
    if (!(position & THUMB))
        return (word & 0xffff4000) == 0xe92d4000 || word == 0xe52de004;
    return (bits(word, 15, 8) == 0xb5 && is_thumb_boundary(image, position - THUMB)) ||
           (swapped & 0xffffe000) == 0xe92d4000 || swapped == 0xf84ded04;
}

/* Functions with variable or split arguments first push r0 to r3, or make room for them. */
static bool spills_arguments(const struct image *image, uint64_t position)
{
    uint32_t word = code_at(image, position & ~UINT64_C(1), position & THUMB ? 2 : 4);
    if (position & THUMB)
        return ((word & 0xfff8) == 0xb408 || (word > 0xb080 && word <= 0xb084)) &&
               is_thumb_boundary(image, position - THUMB);
    return (word & 0xfffffff8) == 0xe92d0008 || word == 0xe52d3004 ||
           (word > 0xe24dd000 && word <= 0xe24dd010);
}

static uint64_t find_prologue(const struct arch *arch, const struct image *image, uint64_t position)
{
    enum { LONGEST_DELAY = 16 };
    uint64_t size = position & THUMB ? 2 : 4, floor = position - MIN(position, LONGEST_FUNCTION);
    uint64_t save = position - size;
    while (save > floor + size &&
           (!saves_link_register(image, save) || is_literal(image, save & ~UINT64_C(2))))
        save -= size;
    if (save <= floor + size)
        return 0;
    for (uint64_t start = save - size; save - start <= LONGEST_DELAY; start -= size) {
        struct path path = {.position = start, .effects = effects_none(arch)};
        if (!spills_arguments(image, start) || is_literal(image, start & ~UINT64_C(2)))
            continue;
        while (path.position < save && step(image, &path).kind == FLOW_NEXT)
            if (path.position == save)
                return start;
    }
    return save;
}

const struct decoder decoder_arm = {
    .system_call_register = R7,
    .exit_number = 1,
    .locate = locate,
    .resume = resume,
    .step = step,
    .find_prologue = find_prologue,
    .is_data = is_literal,
    .find_call_row = exidx_find_row,
};
