/* What Go's runtime calls a module's data: where the linker put the function table and the code. */
#pragma once

#include "elf/image.h"

/** ELF addresses. */
struct go_module {
    uint64_t table, text;
    uint64_t code_end;      /* of the table's last function */
    uint64_t function_data; /* the base of the offsets of each function's data */
    uint64_t function_count;
    bool is_since_1_20; /* which gave functions and inlined calls other layouts */
};

/** The 21 of Go 1.21, or 0 if @p image does not say. */
unsigned go_minor_version(struct image *image);
/** False unless Go 1.18 or later made @p image. It needs no symbol, and no section header. */
bool go_module_find(struct image *image, struct go_module *out);
