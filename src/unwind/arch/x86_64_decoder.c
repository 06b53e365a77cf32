#include "unwind/arch/x86_64_decoder.h"

enum { MAX_LENGTH = 15 };
enum {
    MAP_PLAIN,
    MAP_0F,
    MAP_0F38,
    MAP_0F3A,
    MAP_HALF = 5,
    MAP_HALF_38,
    MAP_XOP8 = 8,
    MAP_XOP9,
    MAP_XOP10
};

/*
 * What follows each opcode. m: a ModRM byte. b, w, z: an immediate of one byte, of two, of the
 * operand's size. B, Z: ModRM and such an immediate. v: up to eight bytes. o: an address.
 * x: the opcode is invalid, a prefix or an escape.
 */
static const char plain_forms[] = "mmmmbzxxmmmmbzxx"
                                  "mmmmbzxxmmmmbzxx"
                                  "mmmmbzxxmmmmbzxx"
                                  "mmmmbzxxmmmmbzxx"
                                  "xxxxxxxxxxxxxxxx"
                                  "................"
                                  "xxxmxxxxzZbB...."
                                  "bbbbbbbbbbbbbbbb"
                                  "BZxBmmmmmmmmmmmm"
                                  "..........x....."
                                  "oooo....bz......"
                                  "bbbbbbbbvvvvvvvv"
                                  "BBw.xxBZx.w..bx."
                                  "mmmmxxx.mmmmmmmm"
                                  "bbbbbbbbzzxb...."
                                  "x.xx..mm......mm";
static const char escaped_forms[] = "mmmmx.....x.xm.B"
                                    "mmmmmmmmmmmmmmmm"
                                    "mmmmxxxxmmmmmmmm"
                                    "......x.xxxxxxxx"
                                    "mmmmmmmmmmmmmmmm"
                                    "mmmmmmmmmmmmmmmm"
                                    "mmmmmmmmmmmmmmmm"
                                    "BBBBmmm.mmmmmmmm"
                                    "zzzzzzzzzzzzzzzz"
                                    "mmmmmmmmmmmmmmmm"
                                    "...mBmmm...mBmmm"
                                    "mmmmmmmmmmBmmmmm"
                                    "mmBmBBBm........"
                                    "mmmmmmmmmmmmmmmm"
                                    "mmmmmmmmmmmmmmmm"
                                    "mmmmmmmmmmmmmmmm";

/* Register fields are in the CPU's numbering. */
struct encoding {
    int64_t immediate;
    int32_t displacement;
    uint8_t map, opcode, rex;
    uint8_t repeat; /* the prefix f2 or f3, or 0 */
    uint8_t reg, rm, third;
    uint8_t base; /* by DWARF number, if it and the displacement make the whole address */
    bool is_vector, is_narrow, has_other_addressing, is_memory, is_pc_relative;
};

enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8, REX = 0x40 };

static uint8_t dwarf_number(unsigned field)
{
    static const uint8_t low[] = {RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI};
    return field < 8 ? low[field] : field;
}

/* Returns the first byte that is none. */
static uint8_t read_prefixes(struct cursor *code, struct encoding *e)
{
    for (;;) {
        uint8_t byte = cursor_u8(code);
        if (byte == 0x66)
            e->is_narrow = true;
        else if (byte == 0xf2 || byte == 0xf3)
            e->repeat = byte;
        else if (byte == 0x64 || byte == 0x65 || byte == 0x67)
            e->has_other_addressing = true;
        else if ((byte & 0xf0) != REX && (byte & 0xe7) != 0x26 && byte != 0xf0)
            return byte;
        e->rex = (byte & 0xf0) == REX ? byte : 0;
    }
}

/* VEX, XOP or EVEX. */
static void read_vector_prefix(struct cursor *code, uint8_t escape, struct encoding *e)
{
    uint8_t first = cursor_u8(code), last = first;
    e->is_vector = true;
    e->map = MAP_0F;
    e->rex = REX | (~first >> 5 & REX_R);
    if (escape != 0xc5) {
        last = cursor_u8(code);
        e->map = first & (escape == 0x62 ? 7 : 31);
        e->rex = REX | (~first >> 5 & 7) | (last >> 4 & REX_W);
    }
    if (escape == 0x62)
        cursor_u8(code);
    e->third = ~last >> 3 & 15;
    e->repeat = (last & 3) == 2 ? 0xf3 : (last & 3) == 3 ? 0xf2 : 0;
    /* EVEX scales short displacements by a size that depends on the instruction. */
    e->has_other_addressing |= escape == 0x62;
}

/* Returns the form of the operands. */
static char read_opcode(struct cursor *code, struct encoding *e)
{
    uint8_t byte = read_prefixes(code, e);
    if (byte == 0xc4 || byte == 0xc5 || byte == 0x62 ||
        (byte == 0x8f && code->left && (*code->at & 31) >= MAP_XOP8)) {
        read_vector_prefix(code, byte, e);
        byte = cursor_u8(code);
    } else if (byte == 0x0f) {
        byte = cursor_u8(code);
        e->map = byte == 0x38 ? MAP_0F38 : byte == 0x3a ? MAP_0F3A : MAP_0F;
        byte = e->map == MAP_0F ? byte : cursor_u8(code);
    }
    e->opcode = byte;
    switch (e->map) {
    case MAP_PLAIN:
        return e->is_vector ? 'x' : plain_forms[byte];
    case MAP_0F:
        return escaped_forms[byte];
    case MAP_0F38:
    case MAP_HALF:
    case MAP_HALF_38:
    case MAP_XOP9:
        return 'm';
    case MAP_0F3A:
    case MAP_XOP8:
        return 'B';
    }
    return e->map == MAP_XOP10 ? 'Z' : 'x';
}

static int64_t read_signed(struct cursor *code, size_t size)
{
    return size == 1   ? (int8_t)cursor_u8(code)
           : size == 2 ? (int16_t)cursor_u16(code)
           : size == 4 ? (int32_t)cursor_u32(code)
                       : (int64_t)cursor_u64(code);
}

static void read_modrm(struct cursor *code, struct encoding *e)
{
    uint8_t modrm = cursor_u8(code), mode = modrm >> 6, base = modrm & 7;
    e->reg = (modrm >> 3 & 7) | (e->rex & REX_R) << 1;
    e->rm = base | (e->rex & REX_B) << 3;
    e->is_memory = mode != 3;
    if (!e->is_memory)
        return;
    bool has_index = false;
    e->is_pc_relative = mode == 0 && base == 5;
    if (base == 4) {
        uint8_t sib = cursor_u8(code);
        has_index = (sib >> 3 & 7) != 4 || (e->rex & REX_X);
        base = sib & 7;
    }
    bool has_base = mode != 0 || base != 5;
    if (mode || !has_base)
        e->displacement = (int32_t)read_signed(code, mode == 1 ? 1 : 4);
    if (has_base && !has_index && !e->has_other_addressing)
        e->base = dwarf_number(base | (e->rex & REX_B) << 3);
}

static void read_operands(struct cursor *code, char form, struct encoding *e)
{
    e->rm = (e->opcode & 7) | (e->rex & REX_B) << 3;
    if (form == 'm' || form == 'B' || form == 'Z')
        read_modrm(code, e);
    /* Of their group, only test has an immediate. */
    if (e->map == MAP_PLAIN && (e->opcode & 0xfe) == 0xf6 && (e->reg & 7) < 2)
        form = e->opcode & 1 ? 'z' : 'b';
    bool is_wide = e->rex & REX_W;
    if (form == 'b' || form == 'B')
        e->immediate = read_signed(code, 1);
    else if (form == 'o' || (form == 'v' && is_wide))
        e->immediate = read_signed(code, form == 'o' && e->has_other_addressing ? 4 : 8);
    else if (form == 'w')
        e->immediate = read_signed(code, 2);
    else if (form == 'z' || form == 'Z' || form == 'v')
        e->immediate = read_signed(code, e->is_narrow && !is_wide ? 2 : 4);
}

static void clobber(const struct encoding *e, unsigned field, bool is_byte,
                    struct x86_instruction *out)
{
    /* Without REX, the byte registers 4 to 7 are ah to bh. */
    out->clobbered |= 1U << dwarf_number(is_byte && !e->rex ? field & 3 : field);
}

static void clobber_rm(const struct encoding *e, bool is_byte, struct x86_instruction *out)
{
    if (e->is_memory)
        out->operation = X86_STORE;
    else
        clobber(e, e->rm, is_byte, out);
}

static void set_address(uint8_t reg, uint8_t base, int32_t offset, struct x86_instruction *out)
{
    out->operation = X86_ADDRESS;
    out->reg = reg;
    out->base = base;
    out->offset = offset;
}

static void describe_move(const struct encoding *e, struct x86_instruction *out)
{
    bool is_load = e->opcode & 2;
    uint8_t reg = dwarf_number(e->reg), rm = dwarf_number(e->rm);
    if (e->is_memory) {
        out->operation = is_load ? X86_LOAD : X86_STORE;
        out->reg = reg;
    } else {
        set_address(is_load ? reg : rm, is_load ? rm : reg, 0, out);
    }
}

static void describe_arithmetic_with_constant(const struct encoding *e, struct x86_instruction *out)
{
    enum { ADD = 0, SUB = 5, CMP = 7 };
    unsigned kind = e->reg & 7;
    uint8_t rm = dwarf_number(e->rm);
    if ((kind == ADD || kind == SUB) && (e->rex & REX_W) && (e->opcode & 1) && !e->is_memory &&
        e->immediate != INT32_MIN)
        set_address(rm, rm, (int32_t)(kind == ADD ? e->immediate : -e->immediate), out);
    /* With zero, this is a fence or a stack probe. */
    else if (kind != CMP && (e->immediate || kind > 1))
        clobber_rm(e, e->opcode == 0x80, out);
}

static void describe_stack_operation(const struct encoding *e, enum x86_operation operation,
                                     uint8_t reg, struct x86_instruction *out)
{
    out->operation = operation;
    out->reg = reg;
    if (e->is_narrow && !(e->rex & REX_W))
        out->flow = X86_TRAP;
}

static void describe_group_ff(const struct encoding *e, struct x86_instruction *out)
{
    unsigned kind = e->reg & 7;
    if (kind < 2)
        clobber_rm(e, false, out);
    else if (kind == 2)
        out->flow = X86_CALL;
    else if (kind == 4)
        out->flow = e->is_pc_relative ? X86_JUMP_BY_SLOT : X86_JUMP_INDIRECT;
    else if (kind == 6)
        describe_stack_operation(e, X86_PUSH, e->is_memory ? X86_NO_REGISTER : dwarf_number(e->rm),
                                 out);
    else
        out->flow = X86_TRAP;
}

static void describe_exchange(const struct encoding *e, struct x86_instruction *out)
{
    if ((e->rex & REX_W) && !e->is_memory && e->opcode != 0x86) {
        out->operation = X86_EXCHANGE;
        out->reg = dwarf_number(e->reg);
        out->base = dwarf_number(e->rm);
    } else {
        clobber(e, e->reg, e->opcode == 0x86, out);
        clobber_rm(e, e->opcode == 0x86, out);
    }
}

static void set_flow(const struct encoding *e, enum x86_flow flow, uint64_t end,
                     struct x86_instruction *out)
{
    out->flow = flow;
    out->target = end + e->immediate;
}

/* add, or, adc, sbb, and, sub, xor and cmp, in their six forms each. */
static void describe_arithmetic(const struct encoding *e, struct x86_instruction *out)
{
    bool is_byte = !(e->opcode & 1);
    if (e->opcode >= 0x38)
        return;
    if (e->opcode & 6)
        clobber(e, e->opcode & 4 ? 0 : e->reg, is_byte, out);
    else
        clobber_rm(e, is_byte, out);
}

static void describe_plain(const struct encoding *e, uint64_t end, struct x86_instruction *out)
{
    bool is_wide = e->rex & REX_W, is_byte = !(e->opcode & 1);
    switch (e->opcode) {
    case 0x00 ... 0x3d:
        describe_arithmetic(e, out);
        break;
    case 0x50 ... 0x5f:
        describe_stack_operation(e, e->opcode & 8 ? X86_POP : X86_PUSH, dwarf_number(e->rm), out);
        break;
    case 0x68:
    case 0x6a:
    case 0x9c:
    case 0x9d:
        describe_stack_operation(e, e->opcode == 0x9d ? X86_POP : X86_PUSH, X86_NO_REGISTER, out);
        break;
    case 0x8f:
        describe_stack_operation(e, X86_POP, e->is_memory ? X86_NO_REGISTER : dwarf_number(e->rm),
                                 out);
        break;
    case 0x63:
    case 0x69:
    case 0x6b:
        clobber(e, e->reg, false, out);
        break;
    case 0xe0 ... 0xe3:
        out->clobbered = 1U << RCX;
        set_flow(e, X86_BRANCH, end, out);
        break;
    case 0x70 ... 0x7f:
        set_flow(e, X86_BRANCH, end, out);
        break;
    case 0x80 ... 0x83:
        describe_arithmetic_with_constant(e, out);
        break;
    case 0x86:
    case 0x87:
    case 0x90 ... 0x97:
        if (e->opcode == 0x90 && !e->rm)
            out->is_padding = !e->repeat;
        else
            describe_exchange(e, out);
        break;
    case 0x88 ... 0x8b:
        if (is_wide && !is_byte)
            describe_move(e, out);
        else if (e->opcode & 2)
            clobber(e, e->reg, is_byte, out);
        else
            clobber_rm(e, is_byte, out);
        break;
    case 0x8d:
        set_address(dwarf_number(e->reg), is_wide ? e->base : X86_NO_REGISTER, e->displacement,
                    out);
        out->reference = e->is_pc_relative ? end + e->displacement : 0;
        break;
    case 0x98:
    case 0x9f ... 0xa1:
    case 0xcd:
    case 0xd7:
    case 0xdf: /* fnstsw */
        out->clobbered = 1U << RAX;
        break;
    case 0x99:
        out->clobbered = 1U << RDX;
        break;
    case 0xa4 ... 0xa7:
    case 0xaa ... 0xaf:
        out->clobbered = 1U << RAX | 1U << RCX | 1U << RSI | 1U << RDI;
        break;
    case 0xb0 ... 0xbf:
        clobber(e, e->rm, e->opcode < 0xb8, out);
        break;
    case 0x8c:
        clobber_rm(e, false, out);
        break;
    case 0xc0:
    case 0xc1:
    case 0xc6:
    case 0xc7:
    case 0xd0 ... 0xd3:
    case 0xfe:
        clobber_rm(e, is_byte, out);
        break;
    case 0xc3:
        out->flow = X86_RETURN;
        break;
    case 0xc9:
        out->operation = X86_LEAVE;
        break;
    case 0x6c ... 0x6f:
    case 0xc2:
    case 0xca ... 0xcc:
    case 0xcf:
    case 0xe4 ... 0xe7:
    case 0xec ... 0xef:
    case 0xf1:
    case 0xf4:
        out->flow = X86_TRAP;
        out->is_padding = e->opcode == 0xcc;
        break;
    case 0xe8:
    case 0xe9:
    case 0xeb:
        set_flow(e, e->opcode == 0xe8 ? X86_CALL : X86_JUMP, end, out);
        break;
    case 0xf6:
    case 0xf7:
        if (e->reg & 4)
            out->clobbered = 1U << RAX | 1U << RDX;
        else if (e->reg & 2)
            clobber_rm(e, is_byte, out);
        break;
    case 0xff:
        describe_group_ff(e, out);
        break;
    }
}

/* Most vector instructions touch no general register. These are the others, and the stores. */
static void describe_escaped_vector(const struct encoding *e, struct x86_instruction *out)
{
    uint8_t op = e->opcode;
    if (op == 0x50 || op == 0xc5 || op == 0xd7 || op == 0x93 ||
        (e->repeat && (op == 0x2c || op == 0x2d || op == 0x78 || op == 0x79)))
        clobber(e, e->reg, false, out);
    else if ((op == 0x7e && e->repeat != 0xf3) ||
             (e->is_memory &&
              (op == 0x11 || op == 0x13 || op == 0x17 || op == 0x29 || op == 0x7f || op == 0xd6)))
        clobber_rm(e, false, out);
}

static void describe_escaped(const struct encoding *e, uint64_t end, struct x86_instruction *out)
{
    switch (e->opcode) {
    case 0x01:
    case 0x31 ... 0x33:
        out->clobbered = 1U << RAX | 1U << RCX | 1U << RDX;
        break;
    case 0x05:
        out->clobbered = 1U << RAX | 1U << RCX | 1U << R11;
        break;
    case 0xa2:
        out->clobbered = 1U << RAX | 1U << RBX | 1U << RCX | 1U << RDX;
        break;
    case 0x07:
    case 0x0b:
    case 0x34:
    case 0x35:
    case 0xb9:
    case 0xff:
        out->flow = X86_TRAP;
        break;
    case 0x1f:
        out->is_padding = true;
        break;
    case 0x02:
    case 0x03:
    case 0x40 ... 0x4f:
    case 0xaf:
    case 0xb6 ... 0xb8:
    case 0xbc ... 0xbf:
        clobber(e, e->reg, false, out);
        break;
    case 0x80 ... 0x8f:
        set_flow(e, X86_BRANCH, end, out);
        break;
    case 0x90 ... 0x9f:
        clobber_rm(e, true, out);
        break;
    case 0xa0:
    case 0xa1:
    case 0xa8:
    case 0xa9:
        describe_stack_operation(e, e->opcode & 1 ? X86_POP : X86_PUSH, X86_NO_REGISTER, out);
        break;
    case 0x1e: /* rdssp */
    case 0xae: /* rdfsbase */
        if (e->repeat == 0xf3 && (e->reg & 7) < 2)
            clobber_rm(e, false, out);
        break;
    case 0xba:
        if ((e->reg & 7) != 4)
            clobber_rm(e, false, out);
        break;
    case 0xa4:
    case 0xa5:
    case 0xab ... 0xad:
    case 0xb3:
    case 0xbb:
    case 0xc8 ... 0xcf:
        clobber_rm(e, false, out);
        break;
    case 0xb0:
    case 0xb1:
    case 0xc7:
        out->clobbered = 1U << RAX | 1U << RDX;
        clobber_rm(e, e->opcode == 0xb0, out);
        break;
    case 0xc0:
    case 0xc1:
        clobber(e, e->reg, e->opcode == 0xc0, out);
        clobber_rm(e, e->opcode == 0xc0, out);
        break;
    default:
        describe_escaped_vector(e, out);
    }
}

/* From f0 on, both maps hold integer instructions: movbe, crc32, adx and BMI. */
static void describe_three_byte(const struct encoding *e, struct x86_instruction *out)
{
    uint8_t op = e->opcode;
    if (op >= 0xf0) {
        bool is_0f38 = e->is_vector && e->map == MAP_0F38;
        if (is_0f38 && (op == 0xf3 || op == 0xf6))
            clobber(e, e->third, false, out);
        if (!is_0f38 || op != 0xf3)
            clobber(e, e->reg, false, out);
    } else if (e->map == MAP_0F3A && op >= 0x14 && op <= 0x17) {
        clobber_rm(e, false, out);
    } else if (e->map == MAP_0F3A && (op == 0x61 || op == 0x63)) {
        out->clobbered = 1U << RCX;
    }
}

bool x86_decode(struct span code, uint64_t address, struct x86_instruction *out)
{
    size_t size = MIN(code.size, MAX_LENGTH);
    struct cursor cursor = {.at = code.bytes, .left = size};
    struct encoding e = {.base = X86_NO_REGISTER};
    char form = read_opcode(&cursor, &e);
    read_operands(&cursor, form, &e);
    if (form == 'x' || cursor.failed)
        return false;
    *out = (struct x86_instruction){.length = size - cursor.left,
                                    .reg = X86_NO_REGISTER,
                                    .base = e.base,
                                    .offset = e.displacement};
    if (e.map == MAP_PLAIN)
        describe_plain(&e, address + out->length, out);
    else if (e.map == MAP_0F && !e.is_vector)
        describe_escaped(&e, address + out->length, out);
    else if (e.map == MAP_0F || e.map == MAP_HALF)
        describe_escaped_vector(&e, out);
    else if (e.map == MAP_0F38 || e.map == MAP_0F3A)
        describe_three_byte(&e, out);
    return true;
}
