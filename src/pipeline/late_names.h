/*
 * Frames in JIT code that its compiler has not described yet: Node writes its jitdump 2 MB at a
 * time. The recording gets a placeholder for the name at once, and the name when it is known.
 */
#pragma once

#include "runtime/jit.h"

struct waiting_name {
    uint64_t site; /* a hash of the process, the address and the stretch of time */
    uint64_t key, address, first_ns, last_ns;
    int32_t pid;
    string_id placeholder; /* in `placeholders` */
};

/** Zero is empty. */
struct late_names {
    VECTOR(struct waiting_name) waiting;
    struct map by_site;
    struct strings placeholders;
    uint64_t last_key;
};

/**
 * What to call the code at @p address for now, which @p symbol is taken to be, unless it is NULL.
 * It is a placeholder where the files may yet say otherwise. NULL for no name.
 */
const char *late_names_name(struct late_names *late, struct jit_process *process, int32_t pid,
                            uint64_t address, uint64_t monotonic_ns,
                            const struct jit_symbol *symbol);
/** Append to @p out the names that are now known: each a key as a varint, and a string. */
void late_names_resolve(struct late_names *late, struct jit *jit, struct profile *profile,
                        bool is_last_chance, struct buffer *out);
void late_names_deinit(struct late_names *late);
