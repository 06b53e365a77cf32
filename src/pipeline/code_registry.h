/* What has been learnt of code, and holds for every recording that one thread makes or reads. */
#pragma once

#include "binary/store.h"
#include "pipeline/kernel_symbols.h"
#include "runtime/jit.h"
#include "runtime/managed_functions.h"
#include "unwind/sites.h"

struct code_registry {
    struct binary_store *binaries;
    struct sites sites;
    size_t sites_at_last_trim;
    struct kernel_symbols kernel;
    struct jit jit;
    struct managed_functions managed;
};

struct name_settings;

/** @p names is NULL for the running machine. It must outlive the registry. */
void code_registry_init(struct code_registry *registry, const struct name_settings *names);
void code_registry_deinit(struct code_registry *registry);
/** Empty one of the running machine, but for the JIT files, on which late names may wait. */
void code_registry_clear(struct code_registry *registry);

/*
 * Symbols that a recording carries. They name what no matching file does. Give a table before the
 * mappings of its path where the format allows, and its symbols before the samples that hit them.
 */

/** The table for @p path, to fill with recorded_table_add(). The registry owns it. */
struct recorded_table *code_registry_add_recorded_table(struct code_registry *registry,
                                                        const char *path,
                                                        const struct recorded_layout *layout);
/** The text of the sampled kernel's /proc/kallsyms, which is copied. */
void code_registry_add_recorded_kallsyms(struct code_registry *registry, struct span text);
/** Call now and then, to keep the files that were consulted from staying in memory. */
void code_registry_trim(struct code_registry *registry);
