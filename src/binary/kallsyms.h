/* The kernel's symbols, in the form of /proc/kallsyms. */
#pragma once

#include "base/arena.h"
#include "elf/symbols.h"

#define KERNEL_NAME "[kernel.kallsyms]"

/** Zero is an empty table, as is one in which the kernel hides its addresses. */
struct kallsyms {
    struct symbols symbols;
    struct arena names;
    struct kernel_start {
        uint64_t text, stext; /* the addresses of _text and _stext, or 0 */
    } start;

    bool is_reading; /* from `fd` */
    bool is_unsorted, has_modules;
    int fd;
    struct buffer unread;
};

void kallsyms_init_text(struct kallsyms *kallsyms, struct span text);
/** The running kernel's table, which is slow to come, and is read only as far as it is asked. */
void kallsyms_init_running(struct kallsyms *kallsyms);
/** The function that holds @p address, or NULL. Valid until the next call. */
const struct symbol *kallsyms_find(struct kallsyms *kallsyms, uint64_t address);
/** The module of a symbol of this table, such as "[ext4]"; "" for the kernel itself. */
const char *kallsyms_module(const struct symbol *symbol);
/**
 * If @p name, the symbol at @p next, is the padding before a function, move @p next towards that
 * function. It begins as @p address. False when it is to stay.
 */
bool kallsyms_skip_padding(const char *name, uint64_t address, uint64_t *next);
void kallsyms_deinit(struct kallsyms *kallsyms);

/**
 * What to add to a sampled address to get one of a table that begins at @p start. The kernel moves
 * at each boot; @p sampled_start is where _text was then, or in older recordings _stext.
 */
uint64_t kernel_shift(struct kernel_start start, uint64_t sampled_start);
/** The build id of the running kernel. */
struct build_id kernel_build_id(void);
