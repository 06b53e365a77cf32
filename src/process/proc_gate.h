/*
 * A bounded wait for the files in /proc that take a process's memory lock, which a process that is
 * stuck in the kernel can hold for ever. Each is read on a thread that can be left behind.
 */
#pragma once

#include "base/map.h"
#include "os/proc.h"
#include "perf/proc_maps.h"

/** Zero reads directly, and waits for as long as it takes. */
struct proc_gate {
    uint64_t timeout_ms;
    struct proc_reader *idle; /* or NULL */
    struct map late_by_pid;   /* reads that have not returned */
};

void proc_gate_deinit(struct proc_gate *gate);
/** Forget the late reads that have returned since, so that their processes are asked again. */
void proc_gate_collect(struct proc_gate *gate);
/** Whether a read of @p pid ran out of time. Until it is collected, others fail at once. */
bool proc_gate_is_stuck(struct proc_gate *gate, int32_t pid);
/** As proc_read_cmdline(). */
bool proc_gate_cmdline(struct proc_gate *gate, int32_t pid, int32_t tid, struct buffer *out);
/** As proc_read_environment(). */
bool proc_gate_environment(struct proc_gate *gate, int32_t pid, int32_t tid, struct buffer *out);
/** As proc_read_maps(). */
void proc_gate_maps(struct proc_gate *gate, int32_t pid, int32_t tid,
                    void (*each)(void *context, const struct record *map), void *context);
/** The same, with those that are not executable. All records last until it returns. */
void proc_gate_all_maps(struct proc_gate *gate, int32_t pid, int32_t tid,
                        void (*each)(void *context, const struct record *map), void *context);
/** As proc_read_memory(). */
bool proc_gate_memory(struct proc_gate *gate, int32_t pid, int32_t tid, uint64_t address,
                      size_t size, struct buffer *out);
