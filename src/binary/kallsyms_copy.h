/*
 * A file that holds /proc/kallsyms as it was, perhaps in another boot. The kernel takes longer to
 * print that table than Sonde takes for most jobs, so it is kept, and searched where it lies.
 */
#pragma once

#include "binary/kallsyms.h"
#include "cache/cache.h"

/** Zero is none. */
struct kallsyms_copy {
    struct span text; /* in one of these two */
    struct cache_entry cached;
    struct mapped_file perf_file;
    struct kernel_start start;
    struct kallsyms nearby; /* the lines around the last address */
};

/** Open Sonde's or perf's copy for the kernel build @p id. False if there is none. */
bool kallsyms_copy_open(struct kallsyms_copy *copy, const struct build_id *id);
/** Keep a copy for the running kernel, if the user has a cache directory, and open it. */
bool kallsyms_copy_make(struct kallsyms_copy *copy, const struct build_id *id);
/** As kallsyms_find(), but not in modules, which move from boot to boot. */
const struct symbol *kallsyms_copy_find(struct kallsyms_copy *copy, uint64_t address);
void kallsyms_copy_deinit(struct kallsyms_copy *copy);
