#include "probe/instructions.h"

#include "unwind/arch/decoder.h"
#include "unwind/arch/x86_64_decoder.h"

enum { X86_CALL_OPCODE = 0xe8, X86_CALL_BYTES = 5, X86_NOTRACK = 0x3e, A64_BYTES = 4 };

/*
 * The kernel refuses a lock and most segment prefixes, and traps. Some of its versions take vector
 * instructions for branches, and would skip them.
 */
static bool x86_takes_probe(struct span code)
{
    static const uint8_t refused[] = {0xf0, 0x26, 0x2e, 0x36, 0x3e, 0xc4, 0xc5, 0x62, 0xcc, 0xf4};
    struct cursor cursor = cursor_over(code);
    uint8_t byte = cursor_u8(&cursor);
    while (byte == 0x66 || byte == 0x67 || byte == 0xf2 || byte == 0xf3)
        byte = cursor_u8(&cursor);
    return !cursor.failed && !memchr(refused, byte, sizeof refused);
}

/* Not an exclusive load or store, nor a branch that authenticates its target. */
static bool a64_takes_probe(uint32_t word)
{
    return (word & 0x3f800000) != 0x08000000 && (word & 0xfe1ff800) != 0xd61f0800;
}

bool instruction_takes_probe(const struct image *image, uint64_t address)
{
    if (!image_code_segment(image, address))
        return false;
    if (image->machine == EM_X86_64 || image->machine == EM_386)
        return x86_takes_probe(image_bytes_at(image, address));
    return image->machine == EM_AARCH64 && a64_takes_probe(code_at(image, address, A64_BYTES));
}

static enum instruction_kind x86_kind(const struct x86_instruction *decoded, uint8_t first_byte)
{
    switch (decoded->flow) {
    case X86_BRANCH:
    case X86_JUMP:
        return INSTRUCTION_JUMP;
    case X86_CALL:
        return INSTRUCTION_CALL;
    case X86_RETURN:
        return INSTRUCTION_RETURN;
    case X86_JUMP_BY_SLOT:
    case X86_JUMP_INDIRECT: /* Compilers mark those of a switch so. */
        return first_byte == X86_NOTRACK ? INSTRUCTION_OTHER : INSTRUCTION_INDIRECT_JUMP;
    default:
        return INSTRUCTION_OTHER;
    }
}

static bool x86_instructions(const struct image *image, uint64_t start, uint64_t end,
                             instruction_list *out)
{
    uint64_t at = start;
    for (struct x86_instruction decoded; at < end; at += decoded.length) {
        if (!x86_decode_at(image, at, &decoded))
            return false;
        vector_push(out, (struct instruction){.address = at,
                                              .target = decoded.target,
                                              .kind = x86_kind(&decoded, code_at(image, at, 1))});
    }
    return at == end;
}

static struct instruction a64_decode(uint64_t address, uint32_t word)
{
    struct instruction out = {.address = address, .kind = INSTRUCTION_JUMP};
    if ((word & 0x7c000000) == 0x14000000) {
        out.kind = word >> 31 ? INSTRUCTION_CALL : INSTRUCTION_JUMP;
        out.target = address + A64_BYTES * signed_bits(word, 25, 0);
    } else if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) {
        out.target = address + A64_BYTES * signed_bits(word, 23, 5);
    } else if ((word & 0x7e000000) == 0x36000000) {
        out.target = address + A64_BYTES * signed_bits(word, 18, 5);
    } else if ((word & 0xfe9f0000) == 0xd61f0000) {
        static const enum instruction_kind kinds[] = {INSTRUCTION_INDIRECT_JUMP, INSTRUCTION_CALL,
                                                      INSTRUCTION_RETURN, INSTRUCTION_OTHER};
        out.kind = kinds[bits(word, 22, 21)];
    } else {
        out.kind = INSTRUCTION_OTHER;
    }
    return out;
}

/* Constants follow the code, so that ends at the first one that is loaded. */
static bool a64_instructions(const struct image *image, uint64_t start, uint64_t end,
                             instruction_list *out)
{
    for (uint64_t at = start; at < end; at += A64_BYTES) {
        uint32_t word = code_at(image, at, A64_BYTES);
        uint64_t literal = at + A64_BYTES * signed_bits(word, 23, 5);
        if ((word & 0x3b000000) == 0x18000000 && literal >= start && literal < end) {
            if (literal <= at)
                return false;
            end = literal;
        }
        vector_push(out, a64_decode(at, word));
    }
    return start % A64_BYTES == 0;
}

bool instructions_of(const struct image *image, const struct symbol *function,
                     instruction_list *out)
{
    uint64_t start = function->address, end = start + function->size;
    out->count = 0;
    if (function->is_open_ended || !image_code_segment(image, start) ||
        image_bytes_at(image, start).size < function->size ||
        !(image->machine == EM_X86_64 ? x86_instructions : a64_instructions)(image, start, end,
                                                                             out))
        return false;
    vector_each (instruction, out) {
        instruction->takes_probe = instruction_takes_probe(image, instruction->address);
        uint64_t target = instruction->target;
        if (instruction->kind == INSTRUCTION_JUMP && target >= start && target < end &&
            out->items[vector_rank(out, address, target) - 1].address != target)
            return false;
    }
    return out->count;
}

void instructions_find_calls(const struct image *image, uint64_t target, address_list *out)
{
    bool is_x86 = image->machine == EM_X86_64;
    vector_each (segment, &image->segments) {
        struct span code =
            segment->executable ? image_bytes_at(image, segment->address) : (struct span){0};
        for (size_t at = 0; at + X86_CALL_BYTES <= code.size; at += is_x86 ? 1 : A64_BYTES) {
            uint64_t address = segment->address + at;
            int32_t word;
            memcpy(&word, code.bytes + at + is_x86, sizeof word);
            if (is_x86
                    ? code.bytes[at] == X86_CALL_OPCODE && address + X86_CALL_BYTES + word == target
                    : (uint32_t)word >> 26 == 0x25 && a64_decode(address, word).target == target)
                vector_push(out, address);
        }
    }
}
