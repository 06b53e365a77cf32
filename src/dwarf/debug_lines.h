/* The line table of one DWARF unit. */
#pragma once

#include "base/range_index.h"
#include "dwarf/debug_unit.h"

struct line_row {
    uint64_t address;
    uint32_t line;
    uint32_t file : 22, column : 10; /* a column is 0 if it is unknown, or too large */
};

enum { MD5_SIZE = 16 };

struct line_file {
    const char *name;
    uint64_t directory;
    char *path;         /* joined on first use */
    const uint8_t *md5; /* of its text, or NULL */
};

struct line_sequence {
    size_t first, count;             /* of its rows */
    uint32_t entry_file, entry_line; /* of the first row, even if an inlined call replaced that */
};

/** Zero is an empty table. It borrows from the unit's file. */
struct line_table {
    VECTOR(struct line_file) directories, files;
    VECTOR(struct line_row) rows;
    VECTOR(uint32_t) discriminators; /* by row, if they were asked for */
    VECTOR(struct line_sequence) sequences;
    struct range_index by_address;
};

void line_table_init(struct line_table *table, const struct debug_unit *unit,
                     bool with_discriminators);
/** As line_table_init(), with the files and no rows. */
void line_table_init_files(struct line_table *table, const struct debug_unit *unit);
/** NULL if no row holds @p address. @p is_folded says that several functions have rows for it. */
const struct line_row *line_table_find(const struct line_table *table, uint64_t address,
                                       bool *is_folded);
/** Among those, the row of the function that is declared at @p path and @p line; NULL if in doubt.
 */
const struct line_row *line_table_find_folded(struct line_table *table, uint64_t address,
                                              const char *path, uint32_t line);
/** The path of a file by its number, or NULL. The table owns it. */
const char *line_table_path(struct line_table *table, uint64_t number);
void line_table_deinit(struct line_table *table);
