/* The function table that Go 1.18 and later put in every program, stripped or not. */
#pragma once

#include "elf/symbols.h"

/** Zero is the table of a program that is not in Go. It borrows from the image. */
struct go_table {
    struct span names, values, functions;
    uint64_t function_count, text_start;
    uint8_t instruction_size;
    bool has_start_lines;
};

struct go_function {
    uint64_t start, end;
    const char *name;
    uint32_t frame_sizes; /* where its table of frame sizes starts, or 0 */
    bool is_outermost, switches_stacks;
};

struct go_table go_table_of(struct image *image);
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *out);
/** How far @p function has moved the stack pointer at @p address. */
bool go_table_frame_size(const struct go_table *table, const struct go_function *function,
                         uint64_t address, int32_t *size);
void go_table_add_symbols(const struct go_table *table, struct symbols *symbols);
