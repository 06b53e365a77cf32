/* The format is that of the Exception Handling ABI for the Arm Architecture, sections 6 to 10. */
#include "unwind/arch/exidx.h"

#include "unwind/arch/effects.h"

enum { SP = 13, LR, PC };
enum { ENTRY_SIZE = 8, CANNOT_UNWIND = 1, FINISH = 0xb0, LONGEST_CODE = 3 + 255 * 4 };

#define IS_COMPACT(word) ((word) >> 31)

/* By program header, as the section headers may be gone. */
static struct section find_index(const struct image *image)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(image->elf, i, &header); i++)
        if (header.p_type == PT_ARM_EXIDX)
            return (struct section){.bytes =
                                        span_slice(image->bytes, header.p_offset, header.p_filesz),
                                    .address = header.p_vaddr};
    return (struct section){0};
}

static uint32_t word_at(const struct section *index, size_t offset)
{
    struct cursor cursor = cursor_over(span_from(index->bytes, offset));
    return cursor_u32(&cursor);
}

/* A 31-bit offset from the word's own address. */
static uint32_t pointer_at(const struct section *index, size_t offset)
{
    return index->address + offset + ((int32_t)(word_at(index, offset) << 1) >> 1);
}

/* Put an entry's byte code into @p code, and give its length. 0 where it has none. */
static size_t read_code(struct cursor words, uint8_t code[LONGEST_CODE])
{
    uint32_t word = cursor_u32(&words), more = 0;
    size_t length = 0, first_bytes = 3;
    if (!IS_COMPACT(word)) {
        /* A personality routine. Those of GCC, LLVM and Rust all go on in this way. */
        word = cursor_u32(&words);
        more = word >> 24;
    } else if (word >> 24 == 0x81 || word >> 24 == 0x82) {
        more = word >> 16 & 0xff;
        first_bytes = 2;
    } else if (word >> 24 != 0x80) {
        return 0;
    }
    for (size_t left = first_bytes;; left = 4, word = cursor_u32(&words)) {
        while (left--)
            code[length++] = word >> (8 * left);
        if (!more--)
            return words.failed ? 0 : length;
    }
}

static void move_sp(struct effects *effects, int64_t bytes)
{
    effects->registers[SP] = value_plus(effects->registers[SP], bytes);
}

static bool pop(struct effects *effects, uint32_t mask)
{
    struct value first = effects->registers[SP];
    move_sp(effects, 4 * __builtin_popcount(mask));
    effects_transfer_many(effects, true, mask, first);
    if (mask >> PC)
        effects->registers[LR] = effects->registers[PC];
    return mask;
}

/* The bytes that an instruction pops into floating-point or iWMMXt registers, or 0. */
static unsigned coprocessor_bytes(uint8_t opcode, struct cursor *code)
{
    if (opcode == 0xb3 || opcode == 0xc6 || opcode == 0xc8 || opcode == 0xc9)
        return ((cursor_u8(code) & 15) + 1) * 8 + (opcode == 0xb3 ? 4 : 0);
    if (opcode == 0xc7)
        return 4 * __builtin_popcount(cursor_u8(code));
    uint8_t group = opcode & 0xf8;
    if (group == 0xb8 || group == 0xc0 || group == 0xd0)
        return ((opcode & 7) + 1) * 8 + (group == 0xb8 ? 4 : 0);
    return 0;
}

static bool run_instruction(struct effects *effects, uint8_t opcode, struct cursor *code)
{
    unsigned low = opcode & 15;
    if (opcode < 0x80) {
        int bytes = ((opcode & 0x3f) + 1) * 4;
        move_sp(effects, opcode & 0x40 ? -bytes : bytes);
    } else if (opcode < 0x90) {
        return pop(effects, low << 12 | cursor_u8(code) << 4);
    } else if (opcode < 0xa0) {
        effects->registers[SP] = effects->registers[low];
        return low != SP && low != PC;
    } else if (opcode < 0xb0) {
        return pop(effects, ((2U << (low & 7)) - 1) << 4 | (low >> 3) << LR);
    } else if (opcode == 0xb1) {
        uint8_t mask = cursor_u8(code);
        return mask < 16 && pop(effects, mask);
    } else if (opcode == 0xb2) {
        uint64_t words = cursor_uleb(code);
        move_sp(effects, 0x204 + (int64_t)MIN(words, UINT32_MAX) * 4);
    } else {
        unsigned bytes = coprocessor_bytes(opcode, code);
        move_sp(effects, bytes);
        return bytes;
    }
    return true;
}

bool exidx_find_row(const struct arch *arch, const struct image *image, uint64_t address,
                    struct cfi_row *row)
{
    struct section index = find_index(image);
    size_t low = 0, high = index.bytes.size / ENTRY_SIZE;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (pointer_at(&index, middle * ENTRY_SIZE) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    size_t data = low * ENTRY_SIZE - 4;
    if (!low || word_at(&index, data) == CANNOT_UNWIND)
        return false;
    struct span words = IS_COMPACT(word_at(&index, data))
                            ? span_slice(index.bytes, data, 4)
                            : image_bytes_at(image, pointer_at(&index, data));

    uint8_t bytes[LONGEST_CODE];
    struct cursor code = cursor_over((struct span){bytes, read_code(cursor_over(words), bytes)});
    struct effects effects = effects_none(arch);
    if (!code.left)
        return false;
    while (code.left && *code.at != FINISH)
        if (!run_instruction(&effects, cursor_u8(&code), &code))
            return false;
    /* Linkers merge equal neighbours, so an entry does not say where its function starts. */
    return !code.failed && effects_row_before_return(&effects, row);
}
