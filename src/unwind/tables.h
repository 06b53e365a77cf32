/* The unwind tables of one binary. Any thread may look up rows. */
#pragma once

#include "base/once.h"
#include "binary/binary.h"
#include "dwarf/cfi.h"
#include "unwind/arch/x86_64_derive.h"
#include "unwind/cached_rules.h"

struct tables {
    struct binary *binary; /* it has an image */
    struct cfi_table eh_frame, debug_frame;
    struct once debug_frame_once;
    struct cached_rules cached_rules;
    struct x86_code x86_code;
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
/** A row from the instructions alone, for x86-64 code that no table covers. */
bool tables_derive_row(struct tables *tables, uint64_t address, bool is_call, struct cfi_row *row);
/** As x86_frame_size(), in the function that starts at @p start. 0 for any other CPU. */
uint32_t tables_frame_size(struct tables *tables, uint64_t start, uint64_t address, bool is_call);
/** Where the function around @p address starts, if neither a table nor a name says; or 0. */
uint64_t tables_derive_function_start(struct tables *tables, uint64_t address);
/** Where the function at @p start ends, by its table or else by its instructions; or 0. */
uint64_t tables_function_end(struct tables *tables, uint64_t start);
