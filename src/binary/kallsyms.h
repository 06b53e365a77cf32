/* The kernel's symbols, in the form of /proc/kallsyms. */
#pragma once

#include "binary/symbols.h"

#define KERNEL_NAME "[kernel.kallsyms]"

/** Zero is an empty table. */
struct kallsyms {
    struct buffer text; /* fill this, then parse */
    struct symbols symbols;
};

/** Index `text`. Where the kernel hides its addresses, the table stays empty. */
void kallsyms_parse(struct kallsyms *kallsyms);
/** The module of a symbol of this table, such as "[ext4]"; "" for the kernel itself. */
const char *kallsyms_module(const struct symbol *symbol);
void kallsyms_deinit(struct kallsyms *kallsyms);

/** The build id of the running kernel. */
struct build_id kernel_build_id(void);
