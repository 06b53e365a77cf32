/* Which binaries get breakpoints, and where a traced process has them mapped. */
#pragma once

#include "binary/store.h"
#include "reach/breakpoints.h"

struct exact_scope {
    const char *const *library_globs; /* for a library's file name or its whole path */
    size_t library_glob_count;
};

/** Shared by all processes, so that a function is trapped once however often its program runs. */
struct traced_binaries {
    struct exact_scope scope;
    struct binary_store *store;
    VECTOR(struct breakpoints *) all;
    struct map by_binary, loaders_by_inode;
};

/** Zero knows of no mapping. */
struct traced_mappings {
    VECTOR(struct traced_mapping) known;
};

/** Read the mappings of @p tid again. @p is_after_exec says that it has run no instruction. */
void traced_mappings_refresh(struct traced_mappings *mappings, struct traced_binaries *binaries,
                             pid_t tid, bool is_after_exec);
/** The breakpoint at a process address, or NULL. @p owner gets its set. */
struct breakpoint *traced_mappings_find(const struct traced_mappings *mappings, uint64_t address,
                                        struct breakpoints **owner);
/** Set the breakpoints of new mappings, or take out those of all. False with errno set. */
bool traced_mappings_write(struct traced_mappings *mappings, int memory_fd, bool is_planting);
void traced_binaries_deinit(struct traced_binaries *binaries);
