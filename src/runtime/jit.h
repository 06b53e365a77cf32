/* Finds the perf maps and jitdumps of processes, and follows them as they grow. */
#pragma once

#include "profile/profile.h"
#include "runtime/jit_table.h"
#include "unwind/maps.h"

/** Set the first two fields, and leave the rest zero. */
struct jit {
    bool is_live;
    const char *symfs; /* or NULL */

    struct map by_pid;
    uint64_t swept_ns;
};

struct jit_process;

/**
 * The files of a process, read as far as a sample at @p monotonic_ns needs. That is 0 where the
 * recording has another clock. Files that are refused get a note in @p profile.
 */
struct jit_process *jit_follow(struct jit *jit, int32_t pid, const struct maps *maps,
                               uint64_t monotonic_ns, struct profile *profile);
/** The code at a process address at that time, or NULL. Valid until the next jit_follow(). */
const struct jit_symbol *jit_process_find(const struct jit_process *process, uint64_t address,
                                          uint64_t monotonic_ns);
/** The files of a process that has been followed, read again unless that was since @p now_ns. */
struct jit_process *jit_revisit(struct jit *jit, int32_t pid, uint64_t now_ns,
                                struct profile *profile);
/**
 * 0, unless the jitdump may still be holding back entries from before a sample. Then it is the
 * start of a stretch of time, which is short so that an address is seldom reused within it.
 */
uint64_t jit_process_undescribed_since(struct jit_process *process, uint64_t monotonic_ns);
/**
 * False while more may be learnt of what was at @p address between two times. Otherwise @p name is
 * that of the code, "" if it changed meanwhile, or NULL if the files do not say.
 */
bool jit_process_final_name(const struct jit_process *process, uint64_t address, uint64_t first_ns,
                            uint64_t last_ns, bool is_last_chance, const char **name);
void jit_deinit(struct jit *jit);
