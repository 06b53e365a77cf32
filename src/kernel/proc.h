/* What /proc says of processes. They may end at any moment, which is never an error here. */
#pragma once

#include "kernel/record.h"
#include "kernel/targets.h"

struct proc_stat {
    int32_t pid, parent_pid, group;
    char state;
    uint64_t start_ticks; /* with the pid, it tells one process from all others */
};

/** Append the numbers in a directory such as /proc or /proc/12/task. */
void proc_list_ids(const char *directory, id_list *out);
bool proc_read_stat(int32_t pid, struct proc_stat *out);
/** A thread's name, or NULL. The caller frees it. */
char *proc_read_comm(int32_t pid, int32_t tid);
/** Pass on a RECORD_MAP for each executable mapping of the process of thread @p tid. */
void proc_read_maps(int32_t pid, int32_t tid, void (*each)(void *context, const struct record *map),
                    void *context);
