/* The code of ART's JIT, by the ELF files in which ART describes it: one a method, or packed. */
#pragma once

#include "dwarf/cfi_entry.h"
#include "runtime/art_entries.h"

struct art_jit {
    struct art_entries files;
    struct map listed_by_code; /* an entry for an address, while `files` is of `generation` */
    uint32_t generation;
    size_t unpacked_bytes;
};

/** It lasts until the next lookup. */
struct art_jit_code {
    const char *symbol;
    const struct cfi_table *frames;
    struct debug_info *debug_info; /* or NULL */
};

void art_jit_init(struct art_jit *jit, struct process_memory *memory, const struct arch *arch,
                  uint64_t descriptor);
void art_jit_deinit(struct art_jit *jit);
/** The code that is proven to have been at @p address at @p time_ns. */
bool art_jit_find(struct art_jit *jit, uint64_t address, uint64_t time_ns,
                  struct art_jit_code *out);
