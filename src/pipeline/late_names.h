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
 * Where the files may yet say otherwise than that @p symbol, which may be NULL, is at @p address:
 * the entry that waits for them, valid until the next call. Otherwise NULL.
 */
const struct waiting_name *late_names_wait(struct late_names *late, struct jit_process *process,
                                           int32_t pid, uint64_t address, uint64_t monotonic_ns,
                                           const struct jit_symbol *symbol);
const char *late_names_name(const struct late_names *late, const struct waiting_name *waiting);
/** The placeholder for the position in the source. The caller frees it. */
char *late_names_position(const struct waiting_name *waiting);
/** Append to @p out the names that are now known: each a key as a varint, and a string. */
void late_names_resolve(struct late_names *late, struct jit *jit, struct profile *profile,
                        bool is_last_chance, struct buffer *out);
void late_names_deinit(struct late_names *late);
