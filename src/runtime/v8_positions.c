#include "runtime/v8_positions.h"

enum { SCRIPT_OFFSET_BITS = 30, INLINING_BITS = 16 };
enum { FUNCTION_ENTRY_OFFSET = -1 };
/* Wide and ExtraWide, and the debugger's stand-ins for them, are the first bytecodes. */
enum { PREFIX_COUNT = 4 };

struct v8_source_position v8_source_position_decode(uint64_t bits)
{
    bool is_external = bits & 1; /* a line of V8's own source */
    int32_t script_offset = (int32_t)(bits >> 1 & ((1U << SCRIPT_OFFSET_BITS) - 1)) - 1;
    int32_t inlining =
        (int32_t)(bits >> (1 + SCRIPT_OFFSET_BITS) & ((1U << INLINING_BITS) - 1)) - 1;
    return (struct v8_source_position){is_external ? V8_NO_POSITION : script_offset, inlining};
}

static int64_t read_zigzag(struct cursor *cursor)
{
    uint64_t bits = cursor_uleb(cursor);
    return (int64_t)(bits >> 1 ^ -(bits & 1));
}

void v8_positions_decode(struct span table, v8_position_list *out)
{
    struct cursor cursor = cursor_over(table);
    int32_t code_offset = FUNCTION_ENTRY_OFFSET;
    uint64_t bits = 0;
    while (cursor.left) {
        /* The sign tells statements from expressions. */
        int64_t step = read_zigzag(&cursor);
        bits += read_zigzag(&cursor);
        if (__builtin_add_overflow(code_offset, step < 0 ? ~step : step, &code_offset))
            cursor_fail(&cursor);
        vector_push(out, (struct v8_position){code_offset, v8_source_position_decode(bits)});
    }
    if (cursor.failed)
        vector_free(out);
}

struct v8_source_position v8_positions_find(const v8_position_list *positions, int32_t code_offset)
{
    size_t rank = vector_rank(positions, code_offset, code_offset);
    return rank ? positions->items[rank - 1].source
                : (struct v8_source_position){V8_NO_POSITION, V8_NOT_INLINED};
}

static void skip_bytecode(const struct v8_layout *layout, struct cursor *bytecode)
{
    unsigned count = layout->version.bytecode_count, scale = 0, opcode = cursor_u8(bytecode);
    if (opcode < PREFIX_COUNT) {
        scale = 1 + opcode % 2;
        opcode = cursor_u8(bytecode);
    }
    uint8_t size = opcode < count ? layout->bytecode_sizes[scale * count + opcode] : 0;
    if (size)
        cursor_take(bytecode, size - 1);
    else
        cursor_fail(bytecode);
}

/* The table has the size of the prologue, and then that of the code for each bytecode. */
void v8_baseline_positions_decode(const struct v8_layout *layout, struct span table,
                                  struct span bytecode, v8_baseline_position_list *out)
{
    struct cursor sizes = cursor_over(table), rest = cursor_over(bytecode);
    uint32_t code_offset = cursor_uleb(&sizes);
    while (rest.left && !sizes.failed) {
        vector_push(out, (struct v8_baseline_position){code_offset, bytecode.size - rest.left});
        code_offset += cursor_uleb(&sizes);
        skip_bytecode(layout, &rest);
    }
    if (rest.failed || sizes.failed || sizes.left)
        vector_free(out);
}

int32_t v8_baseline_positions_find(const v8_baseline_position_list *positions, uint32_t code_offset)
{
    size_t rank = vector_rank(positions, code_offset, code_offset);
    return rank ? positions->items[rank - 1].bytecode_offset : FUNCTION_ENTRY_OFFSET;
}
