/* Keeps the JIT files of each process, through its execs and until a while after its end. */
#pragma once

#include "runtime/jit_lookup.h"

/** Set what `origin` asks for, and leave the rest zero. */
struct jit {
    struct jit_origin origin;
    struct map by_pid;
    uint64_t swept_ns;
};

/** Whether a program that maps @p path as code announces a jitdump by it. */
bool jit_is_dump_path(const char *path);

/**
 * The files of a process, read as far as a sample at @p monotonic_ns needs. That is 0 where the
 * recording has another clock. Files that are refused get a note in @p profile.
 */
struct jit_process *jit_follow(struct jit *jit, int32_t pid, const struct maps *maps,
                               uint64_t monotonic_ns, struct profile *profile);
/** A process runs a new program, with files of its own. Earlier samples keep the old ones. */
void jit_note_exec(struct jit *jit, int32_t pid, uint64_t exec_ns, struct profile *profile);
/** Those that were followed for a sample at @p sample_ns, read again unless since @p now_ns. */
struct jit_process *jit_revisit(struct jit *jit, int32_t pid, uint64_t sample_ns, uint64_t now_ns,
                                struct profile *profile);
/** Let go of all that is in the store of binaries. Names stay, and tables are made anew on use. */
void jit_drop_binaries(struct jit *jit);
void jit_deinit(struct jit *jit);
