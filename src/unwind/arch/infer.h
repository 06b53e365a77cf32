/*
 * Rows from instructions, for CPUs with a link register. Their tables often hold only at calls:
 * .ARM.exidx always, and LLVM's call-frame information wherever it leaves out epilogues. So from
 * an interrupted instruction the code is followed to a return, or to a call whose row is known.
 */
#pragma once

#include "unwind/arch/decoder.h"
#include "unwind/tables.h"

/** The best row for a site, from the tables and the code together. */
enum cfi_result infer_row(const struct arch *arch, const struct decoder *decoder,
                          struct tables *tables, uint64_t address, bool is_call,
                          struct cfi_row *row);
/** A row from the way out of @p function alone, on which calls are taken to return. */
bool infer_row_within(const struct arch *arch, const struct decoder *decoder, struct tables *tables,
                      struct code_range function, uint64_t address, bool is_call,
                      struct cfi_row *row);
