/* A symbol table that a recording carries for one path. It serves where no file gives a name. */
#pragma once

#include "base/arena.h"
#include "elf/symbols.h"

/** What the addresses of a table are. */
enum recorded_kind {
    RECORDED_ELF,           /* ELF addresses */
    RECORDED_DEX,           /* offsets in the file */
    RECORDED_ABSOLUTE,      /* process addresses: JIT code and symbol maps */
    RECORDED_KERNEL,        /* addresses at run time */
    RECORDED_KERNEL_MODULE, /* ELF addresses */
};

struct recorded_layout {
    enum recorded_kind kind;
    uint64_t min_address; /* the ELF address at which the code starts */
    uint64_t min_offset;  /* where that is: in an ELF file, or in a kernel module's memory */
    bool has_min_offset;  /* if not, it is where the mapping starts */
};

/** Zero is an empty table. */
struct recorded_table {
    struct recorded_layout layout;
    struct symbols symbols;
    struct arena names;
    bool is_sorted;
};

/** @p name is copied. Symbols may be added at any time. */
void recorded_table_add(struct recorded_table *table, uint64_t address, uint64_t size,
                        const char *name);
/** @p address is one of the table's own. Valid until the next symbol is added. */
const struct symbol *recorded_table_find(struct recorded_table *table, uint64_t address);
/** An offset in the file, or in a module's memory, plus this is an address of the table. */
uint64_t recorded_table_bias(const struct recorded_table *table);
void recorded_table_deinit(struct recorded_table *table);
