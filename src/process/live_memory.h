/* The memory of a process on this machine, through a file that dies with its program. */
#pragma once

#include "process/proc_gate.h"
#include "process/process_memory.h"

struct live_memory {
    struct process_memory memory;
    int32_t pid, tid; /* the latter of a thread that lived lately */
    int fd;
    struct proc_gate *gate;
    uint64_t probed_ns;
};

/** Nothing is opened before the first read. */
struct live_memory *live_memory_create(struct proc_gate *gate, int32_t pid);
void live_memory_destroy(struct live_memory *live);
