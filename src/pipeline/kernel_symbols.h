/* Names for the addresses of the kernel that was sampled, which may not be the one that runs. */
#pragma once

#include "binary/bpf_programs.h"
#include "binary/kallsyms_copy.h"
#include "binary/store.h"
#include "perf/record.h"

struct kernel_module {
    uint64_t start, size;
    char *path, *name; /* the latter as "[ext4]" */
};

struct kernel_symbols {
    bool is_live;
    struct binary_store *binaries; /* for the tables that a recording carries */
    VECTOR(struct kernel_module) modules;
    struct build_id build_id;
    uint64_t text_start; /* where _text was, or 0 */
    bool is_start_text;  /* that is known, and it cannot be _stext */

    bool has_sought_copy;
    struct kallsyms_copy copy; /* it comes first, unless the recording carries a table */

    bool is_loaded, is_recorded;
    struct kallsyms kallsyms;
    uint64_t shift; /* from the sampled addresses to those of `kallsyms` */
    uint64_t modules_hash;

    struct ksymbols announced; /* by records */
    struct bpf_programs bpf;   /* a task's events announce only what the task itself loads */
};

struct kernel_symbol {
    const char *module, *symbol; /* the latter may be NULL */
    uint64_t start; /* beyond the address, if that is in the padding before a function */
    bool is_core;   /* not in a loadable module */
};

void kernel_symbols_init(struct kernel_symbols *kernel, struct binary_store *binaries,
                         bool is_live);
/** Take note of a mapping of the kernel or of one of its modules in a perf.data. */
void kernel_symbols_add_map(struct kernel_symbols *kernel, const struct record *map);
/** Take note of a RECORD_KSYMBOL. */
void kernel_symbols_add_ksymbol(struct kernel_symbols *kernel, const struct record *record);
/** Use a copy of @p text, the kallsyms that a recording carries. */
void kernel_symbols_set_recorded(struct kernel_symbols *kernel, struct span text);
struct kernel_symbol kernel_symbols_find(struct kernel_symbols *kernel, uint64_t address);
void kernel_symbols_deinit(struct kernel_symbols *kernel);
