#include "elf/vdso_names.h"

enum { LONGEST_JUMP = 16 };

/* 0 unless the code is a jump and nothing else. */
static uint64_t jump_target(const struct image *image, uint64_t address)
{
    struct span bytes = image_bytes_at(image, address);
    struct cursor code = cursor_over(bytes);
    if (image->machine == EM_AARCH64) {
        uint32_t word = cursor_u32(&code);
        if (word == 0xd503245f) /* bti c */
            word = cursor_u32(&code);
        uint64_t at = address + (bytes.size - code.left) - 4;
        return word >> 26 == 5 ? at + (int32_t)(word << 6) / 16 : 0;
    }
    cursor_take(&code, span_starts_with(bytes, "\xf3\x0f\x1e\xfa", 4) ? 4 : 0); /* endbr64 */
    uint8_t opcode = cursor_u8(&code);
    bool is_jump = image->machine == EM_X86_64 && (opcode == 0xe9 || opcode == 0xeb);
    int32_t distance =
        opcode == 0xeb ? (cursor_u8(&code) ^ 0x80) - 0x80 : (int32_t)cursor_u32(&code);
    return is_jump ? address + (bytes.size - code.left) + distance : 0;
}

/* The index of the unwind tables has the start of each function, and the place of its size. */
static uint32_t function_size(const struct image *image, uint64_t start)
{
    struct section index = image->eh_frame_hdr;
    if (!span_starts_with(index.bytes, "\x01\x1b\x03\x3b", 4))
        return 0;
    for (struct cursor rows = cursor_over(span_from(index.bytes, 12)); rows.left;) {
        uint64_t function = index.address + (int32_t)cursor_u32(&rows);
        uint64_t entry = index.address + (int32_t)cursor_u32(&rows);
        struct cursor size = cursor_over(image_bytes_at(image, entry + 12));
        if (function == start)
            return cursor_u32(&size);
    }
    return 0;
}

void vdso_add_symbols(const struct image *image, const struct symbols *exported,
                      struct symbols *out)
{
    vector_each (symbol, &exported->sorted)
        if (strcmp(symbol->name, "__kernel_rt_sigreturn") == 0)
            symbols_add(out, (struct symbol){.address = symbol->address,
                                             .name = symbol->name,
                                             .size = symbol->size + 1,
                                             .rank = symbol->rank});
    vector_each (jump, &exported->sorted) {
        uint64_t target = jump->size <= LONGEST_JUMP ? jump_target(image, jump->address) : 0;
        if (target)
            symbols_add(out, (struct symbol){.address = target,
                                             .name = jump->name,
                                             .size = function_size(image, target),
                                             .rank = jump->rank});
    }
}
