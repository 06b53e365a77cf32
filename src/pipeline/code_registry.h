/* What has been learnt of code, and holds for every recording that one thread makes or reads. */
#pragma once

#include "binary/store.h"
#include "pipeline/kernel_symbols.h"
#include "runtime/jit.h"
#include "unwind/sites.h"

struct knowledge {
    struct binary_store *binaries;
    struct sites sites;
    size_t sites_at_last_trim;
    struct kernel_symbols kernel;
    struct jit jit;
};

struct name_settings;

/** @p names is NULL for the running machine. It must outlive the knowledge. */
void knowledge_init(struct knowledge *knowledge, const struct name_settings *names);
void knowledge_deinit(struct knowledge *knowledge);

/*
 * Symbols that a recording carries. They name what no matching file does. Give a table before the
 * mappings of its path where the format allows, and its symbols before the samples that hit them.
 */

/** The table for @p path, to fill with carried_table_add(). The knowledge owns it. */
struct carried_table *knowledge_carry_table(struct knowledge *knowledge, const char *path,
                                            const struct carried_layout *layout);
/** The text of the sampled kernel's /proc/kallsyms, which is copied. */
void knowledge_carry_kallsyms(struct knowledge *knowledge, struct span text);
/** Call now and then, to keep the files that were consulted from staying in memory. */
void knowledge_trim(struct knowledge *knowledge);
