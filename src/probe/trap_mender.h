/*
 * While a thread of x86-64 is in a probe's trap, its pc is one past the breakpoint, or in the page
 * where the kernel runs a copy of the instruction. This gives samples the program's own pc.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "perf/record.h"

/** Zero is empty. */
struct trap_mender {
    struct map pages_by_pid;
    struct map breakpoints;        /* by process and address */
    struct map last_pcs, last_sps; /* by tid, of its last hit */
    struct buffer registers;
};

/** Show the mender @p context each mapping, exec and exit of the targets. */
void trap_mender_follow(void *context, const struct record *record);
void trap_mender_note_hit(struct trap_mender *mender, const struct record *hit);
/** The registers that it gives @p sample last until the next call. */
void trap_mender_mend(struct trap_mender *mender, struct record *sample);
void trap_mender_deinit(struct trap_mender *mender);
