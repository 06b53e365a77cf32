#include "runtime/python_lines.h"

enum { NO_LINE_DELTA = -128, CODE_UNIT_BYTES = 2 };
/* The kinds of entry in a table of locations. Those below the first stay on their line. */
enum { SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LOCATION = 15 };

static void add(python_lines *lines, uint32_t offset, uint32_t line)
{
    if (lines->count && lines->items[lines->count - 1].offset == offset)
        lines->count--;
    if (!lines->count || lines->items[lines->count - 1].line != line)
        vector_push(lines, (struct python_line){offset, line});
}

/* Each pair moves on to where a line begins. */
static void decode_lnotab(struct cursor table, uint32_t line, python_lines *out)
{
    add(out, 0, line);
    for (uint32_t offset = 0; table.left >= 2;) {
        offset += cursor_u8(&table);
        line += (int8_t)cursor_u8(&table);
        add(out, offset, line);
    }
}

/* Each pair gives a stretch of bytecode and its line. */
static void decode_ranges(struct cursor table, uint32_t line, python_lines *out)
{
    for (uint32_t offset = 0; table.left >= 2;) {
        uint8_t size = cursor_u8(&table);
        int8_t delta = (int8_t)cursor_u8(&table);
        line += delta == NO_LINE_DELTA ? 0 : delta;
        add(out, offset, delta == NO_LINE_DELTA ? 0 : line);
        offset += size;
    }
}

/* Six bits a byte, and the sign in the lowest. */
static uint32_t read_line_delta(struct cursor *table)
{
    uint32_t value = 0;
    for (unsigned shift = 0; shift < 32; shift += 6) {
        uint8_t byte = cursor_u8(table);
        value |= (uint32_t)(byte & 63) << shift;
        if (!(byte & 64))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* Only the first byte of an entry has its top bit set, so columns can be passed over. */
static void decode_locations(struct cursor table, uint32_t line, python_lines *out)
{
    for (uint32_t offset = 0; table.left;) {
        uint8_t head = cursor_u8(&table), kind = head >> 3 & 15;
        if (!(head & 0x80))
            continue;
        if (kind == NO_COLUMNS || kind == LONG_FORM)
            line += read_line_delta(&table);
        else if (kind > SAME_LINE && kind < NO_COLUMNS)
            line += kind - SAME_LINE;
        add(out, offset, kind == NO_LOCATION ? 0 : line);
        offset += CODE_UNIT_BYTES * ((head & 7) + 1);
    }
}

void python_lines_decode(unsigned minor, struct span table, uint32_t first_line, python_lines *out)
{
    if (minor <= 9)
        decode_lnotab(cursor_over(table), first_line, out);
    else if (minor == 10)
        decode_ranges(cursor_over(table), first_line, out);
    else
        decode_locations(cursor_over(table), first_line, out);
}

uint32_t python_lines_find(const python_lines *lines, uint32_t offset)
{
    size_t rank = vector_rank(lines, offset, offset);
    return rank ? lines->items[rank - 1].line : 0;
}
