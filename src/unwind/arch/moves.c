#include "unwind/arch/moves.h"

#include "unwind/arch/decoder.h"

enum { X86_XCHG = 0x87, X86_MOV_TO_RM = 0x89, X86_MOV_FROM_RM = 0x8b, X86_LEA = 0x8d };
enum { X86_SP = 4, X86_DIRECT = 3 };

/* Registers are numbered as in the encoding. @p rex is 0 where there is none. */
static bool decode_x86(struct cursor *code, uint8_t rex, struct register_move *move)
{
    uint8_t opcode = cursor_u8(code), modrm = cursor_u8(code);
    bool is_direct = modrm >> 6 == X86_DIRECT;
    uint8_t base = !is_direct && (modrm & 7) == X86_SP ? cursor_u8(code) : modrm;
    uint8_t reg = bits(modrm, 5, 3) | (rex & 4) << 1, rm = (base & 7) | (rex & 1) << 3;
    if (is_direct && (opcode == X86_MOV_TO_RM || (opcode == X86_XCHG && rm == X86_SP)))
        *move = (struct register_move){.to = rm, .from = reg};
    else if (opcode == X86_MOV_FROM_RM || opcode == X86_XCHG || opcode == X86_LEA)
        *move =
            (struct register_move){.to = reg, .from = rm, .loads = !is_direct && opcode != X86_LEA};
    else
        return false;
    return !code->failed;
}

bool moves_decode_x86_64(struct span code, uint64_t address __attribute__((unused)),
                         struct register_move *move)
{
    static const uint8_t dwarf_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    struct cursor cursor = cursor_over(code);
    uint8_t rex = cursor_u8(&cursor);
    if ((rex & 0xf8) != 0x48 || !decode_x86(&cursor, rex, move))
        return false;
    move->to = dwarf_numbers[move->to];
    move->from = dwarf_numbers[move->from];
    return true;
}

/* Without a prefix, parts of other instructions look too much like any form but the plainest. */
bool moves_decode_i386(struct span code, uint64_t address __attribute__((unused)),
                       struct register_move *move)
{
    struct cursor cursor = cursor_over(code);
    return decode_x86(&cursor, 0, move) && (move->to != X86_SP || code.bytes[0] == X86_MOV_TO_RM);
}

bool moves_decode_aarch64(struct span code, uint64_t address, struct register_move *move)
{
    enum { SP_OR_ZERO = 31 };
    struct cursor cursor = cursor_over(code);
    uint32_t word = address % 4 ? 0 : cursor_u32(&cursor);
    *move = (struct register_move){.to = bits(word, 4, 0), .from = bits(word, 9, 5)};
    if ((word & 0xffe0ffe0) == 0xaa0003e0) { /* mov, which cannot name sp */
        move->from = bits(word, 20, 16);
        return move->to != SP_OR_ZERO && move->from != SP_OR_ZERO;
    }
    if ((word & 0xbf200000) == 0x8b000000) /* add, sub: a shifted register, and neither can they */
        return move->to != SP_OR_ZERO && move->from != SP_OR_ZERO;
    /* add, sub: an immediate or an extended register; and: an immediate */
    return (word & 0xbf800000) == 0x91000000 || (word & 0xbfe00000) == 0x8b200000 ||
           (word & 0xff800000) == 0x92000000;
}

/* ARM and Thumb alike: these forms are rare as parts of the other's instructions. */
bool moves_decode_arm(struct span code, uint64_t address, struct register_move *move)
{
    enum { FP = 11, SP = 13 };
    struct cursor cursor = cursor_over(code);
    uint32_t word = address % 2 ? 0 : cursor_u32(&cursor);
    bool is_aligned = address % 4 == 0;
    if (is_aligned && (word & 0xffff0ff0) == 0xe1a00000) /* mov */
        *move = (struct register_move){.to = bits(word, 15, 12), .from = bits(word, 3, 0)};
    else if (is_aligned && (0x4014 >> bits(word, 24, 21) & 1) && word >> 26 == 0x38)
        *move = (struct register_move){.to = bits(word, 15, 12), /* add, sub, bic */
                                       .from = bits(word, 19, 16)};
    else if (bits(word, 15, 8) == 0x46) /* Thumb's mov */
        *move = (struct register_move){.to = bits(word, 7, 7) << 3 | bits(word, 2, 0),
                                       .from = bits(word, 6, 3)};
    else if (bits(word, 15, 11) == 0x15) /* add rN, sp, #N */
        *move = (struct register_move){.to = bits(word, 10, 8), .from = SP};
    else if ((word & 0x8000f800) == 0xf000 || (word & 0x8000fe00) == 0xea00) /* wide arithmetic */
        *move = (struct register_move){.to = bits(word, 27, 24), .from = bits(word, 3, 0)};
    else if (bits(word, 15, 11) == 0x03) /* adds, subs */
        *move = (struct register_move){.to = bits(word, 2, 0), .from = bits(word, 5, 3)};
    else
        return false;
    /* The arch's frame pointer is Thumb's, r7. That of ARM code points into the stack too. */
    move->from = move->from == FP ? SP : move->from;
    return true;
}
