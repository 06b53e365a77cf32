/* A breakpoint at the entry of each function of one binary, wherever that is mapped. */
#pragma once

#include "reach/functions.h"
#include "reach/tracee.h"

struct breakpoint {
    uint64_t address; /* an ELF address */
    uint8_t original[TRAP_MAX_BYTES];
    bool was_hit;
    bool is_loader_hook; /* the empty function that a loader calls for debuggers; it stays set */
};

struct breakpoints {
    struct binary *binary;
    struct reach_identity identity;
    struct span trap;
    VECTOR(struct breakpoint) sorted;
    VECTOR(uint64_t) first_calls; /* in order */
    bool covers_functions;        /* and not just the loader's hook */
    bool is_stripped;
};

/** A mapping of the binary's code in some process. */
struct traced_mapping {
    uint64_t start, end;
    uint64_t bias; /* a process address less its ELF address */
    struct breakpoints *breakpoints;
    bool is_planted;
};

struct breakpoints *breakpoints_create(struct binary *binary, bool covers_functions,
                                       bool hooks_loader);
void breakpoints_destroy(struct breakpoints *breakpoints);
/** The breakpoint at the ELF address @p address, or NULL. */
struct breakpoint *breakpoints_find(const struct breakpoints *breakpoints, uint64_t address);
/** Set those that are yet to be hit, or take all out, through the process's /proc/PID/mem. */
bool traced_mapping_write(const struct traced_mapping *traced, int memory_fd, bool is_planting);
