/* The unwind tables of one binary. Any thread may look up rows. */
#pragma once

#include "base/once.h"
#include "binary/binary.h"
#include "dwarf/cfi.h"
#include "unwind/cached_rules.h"

struct tables {
    struct binary *binary; /* it has an image */
    struct cfi_table eh_frame, debug_frame;
    struct once debug_frame_once;
    struct cached_rules cached_rules;
};

struct tables *tables_create(struct binary *binary);
void tables_destroy(struct tables *tables);
DEFINE_OWNED(tables)

/** The row of .eh_frame, or else of .debug_frame, for the ELF address @p address. */
enum cfi_result tables_find_row(struct tables *tables, uint64_t address, struct cfi_row *row);
/** Whether its row depends on no other file than the binary. */
bool tables_eh_frame_covers(const struct tables *tables, uint64_t address);
/** Where the stretch of code without rows around @p address begins. */
uint64_t tables_gap_start(struct tables *tables, uint64_t address);
