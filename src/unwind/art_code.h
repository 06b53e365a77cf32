/* Tells the code of ART, Android's runtime, and of its compilers. It keeps no frame pointer.
 */
#pragma once

#include "binary/binary.h"
#include "dwarf/cfi.h"

bool art_code_is_jit_cache(const struct binary *binary);
/** Whether it is an OAT file: code that was compiled ahead of time. */
bool art_code_is_oat(const struct binary *binary);
/** Either, by the path alone, for a reader of a recording. */
bool art_code_has_path(const char *path);
/** Whether @p row is an interpreter's. @p out is then the register that points at the bytecode. */
bool art_code_find_dex_pc(const struct cfi_row *row, struct cfi_rule *out);
