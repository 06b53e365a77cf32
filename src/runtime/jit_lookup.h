/* What the JIT files of a process say of an address at a time. */
#pragma once

#include "runtime/jit_files.h"
#include "runtime/late_maps.h"

/** The code at a process address at that time, or NULL. Valid until the next jit_follow(). */
const struct jit_symbol *jit_process_find(const struct jit_process *process, uint64_t address,
                                          uint64_t monotonic_ns);
/** A number for @p symbol that no other of any process has. Never 0. */
uint64_t jit_process_symbol_id(const struct jit_process *process, const struct jit_symbol *symbol);
/** "FILE:LINE" of @p address in @p symbol, or NULL. The caller frees it. */
char *jit_process_position(const struct jit_process *process, const struct jit_symbol *symbol,
                           uint64_t address);
/**
 * The functions that have unwind tables at a time, for maps_lay_over().
 * NULL while the jitdump may be holding back code that has replaced them, and if a call for a later
 * time has added code since.
 */
const struct maps *jit_process_tables(struct jit_process *process, struct binary_store *store,
                                      uint64_t monotonic_ns);
/**
 * Put into the empty @p out the jitdump's copy of the code within @p reach bytes of @p address, if
 * it is sure to be the one of that time. Returns the address of its start.
 */
uint64_t jit_process_read_code(const struct jit_process *process, uint64_t address,
                               uint64_t monotonic_ns, size_t reach, struct buffer *out);
bool jit_process_has_dump(const struct jit_process *process);
/**
 * 0, unless the jitdump may still be holding back entries from before a sample. Then it is the
 * start of a stretch of time, which is short so that an address is seldom reused within it.
 */
uint64_t jit_process_undescribed_since(struct jit_process *process, uint64_t monotonic_ns);

struct jit_final_name {
    const char *name; /* "" if the code changed meanwhile, or NULL if the files do not say */
    const struct jit_symbol *symbol; /* NULL unless the code stayed the very same */
};

/** False while more may be learnt of what was at @p address between two times. */
bool jit_process_final_name(const struct jit_process *process, uint64_t address, uint64_t first_ns,
                            uint64_t last_ns, bool is_last_chance, struct jit_final_name *out);
/** False unless the process may yet write a perf map where a reader would find it. */
bool jit_process_late_map_hint(const struct jit_process *process, uint64_t address,
                               struct late_map_hint *out);
