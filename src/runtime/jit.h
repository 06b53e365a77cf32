/* Finds the perf maps and jitdumps of processes, and follows them as they grow. */
#pragma once

#include "binary/store.h"
#include "profile/profile.h"
#include "runtime/jit_table.h"
#include "runtime/late_maps.h"
#include "unwind/maps.h"

/** Set the first two fields, and leave the rest zero. */
struct jit {
    bool is_live;
    const char *symfs; /* or NULL */

    struct map by_pid;
    uint64_t swept_ns;
    uint32_t last_serial; /* of the files that have been read */
};

struct jit_process;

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
/** The files that were followed for a sample at @p sample_ns, read again unless that was since @p
 * now_ns. */
struct jit_process *jit_revisit(struct jit *jit, int32_t pid, uint64_t sample_ns, uint64_t now_ns,
                                struct profile *profile);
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
/** Let go of all that is in the store of binaries. Names stay, and tables are made anew on use. */
void jit_drop_binaries(struct jit *jit);
void jit_deinit(struct jit *jit);
