/* The function table, or pclntab, that Go 1.18 and later put in every program, stripped or not. */
#pragma once

#include "elf/symbols.h"

/** Zero is the table of a program that is not in Go. It borrows from the image. */
struct go_table {
    struct span names, units, files, values, functions, function_data;
    uint64_t function_count, text_start;
    uint8_t instruction_size;
    bool is_since_1_20;
    bool has_sound_frame_pointers; /* they are kept up to date when a stack moves */
};

struct go_function {
    uint64_t start, end;
    const char *name;
    /* Where each of its tables of values by address starts, or 0. */
    uint32_t frame_sizes, files, lines, inlined_calls;
    uint32_t first_file; /* of its unit */
    struct span inline_tree;
    bool is_top_frame; /* Go's own stack traces end here */
    bool is_assembly;
    bool writes_sp; /* in a way that its frame sizes do not tell */
};

/** One function's place in the source. */
struct go_position {
    const char *function;
    const char *file; /* NULL if it is unknown */
    uint32_t line;    /* or 0 */
};

typedef VECTOR(struct go_position) go_position_list;

struct go_table go_table_of(struct image *image);
/** False also for C code, of which Go's own linker lists nothing but the name. */
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *out);
/** How far @p function has moved the stack pointer at @p address. */
bool go_table_frame_size(const struct go_table *table, const struct go_function *function,
                         uint64_t address, int32_t *size);
/** Set @p out to the calls that are inlined at @p address, innermost first, and then @p function.
 */
void go_table_positions(const struct go_table *table, const struct go_function *function,
                        uint64_t address, go_position_list *out);
/** Name Go's functions as its runtime does, in place of what @p symbols has for them. */
void go_table_replace_symbols(const struct go_table *table, struct symbols *symbols);
