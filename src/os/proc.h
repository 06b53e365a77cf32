/*
 * What /proc says of processes. They may end at any moment, which is never an error here.
 *
 * `stat`, `syscall`, `maps`, `cmdline` and memory are read under locks that a process can hold for
 * ever, as when a file server does not answer its page fault or its exec. `status` takes none.
 */
#pragma once

#include "base/buffer.h"

enum { KERNEL_COMM_LENGTH = 15 }; /* a longer name is cut */

typedef VECTOR(int32_t) id_list;

struct proc_status {
    int32_t pid, parent_pid;
    char state;
    int32_t thread_count;
};

struct proc_stat {
    uint64_t start_ticks; /* with the pid, it tells one process from all others */
    bool is_kernel_thread;
};

/** Append the numbers in a directory such as /proc or /proc/12/task. */
void proc_list_ids(const char *directory, id_list *out);
/** The same, one by one. This and those that read `stat` or `status` allocate nothing. */
void proc_each_id(const char *directory, void (*each)(void *context, int32_t id), void *context);
void proc_list_threads(int32_t pid, id_list *out);
/** The process of a thread, or 0. */
int32_t proc_process_of(int32_t tid);
/** `pid` is set to @p tid. */
bool proc_read_status(int32_t pid, int32_t tid, struct proc_status *out);
/** The two halves of that. The descriptor stays with its thread when the id is used again. */
int proc_open_status(int32_t pid, int32_t tid);
bool proc_read_open_status(int fd, struct proc_status *out);
bool proc_read_stat(int32_t pid, struct proc_stat *out);
/** It is quicker, as the kernel adds nothing up over the threads. */
bool proc_read_thread_stat(int32_t pid, int32_t tid, struct proc_stat *out);
/** The CPU time that the scheduler has counted for a thread. Some kernels keep none. */
bool proc_read_run_time(int32_t pid, int32_t tid, uint64_t *ns);
/** A thread's name, or NULL. The caller frees it. */
char *proc_read_comm(int32_t pid, int32_t tid);
/** Replace @p out with the start of the command line, whose words end in NUL. False if empty. */
bool proc_read_cmdline(int32_t pid, int32_t tid, struct buffer *out);
/** The same for all of its first environment. */
bool proc_read_environment(int32_t pid, int32_t tid, struct buffer *out);
/** Where a blocked thread left user space. It takes the right to trace it, but does not stop it. */
bool proc_read_blocked_registers(int32_t pid, int32_t tid, uint64_t *sp, uint64_t *pc);
/** Replace @p out with up to @p size bytes of memory, by the same right. False if there are none.
 */
bool proc_read_memory(int32_t tid, uint64_t address, size_t size, struct buffer *out);
bool proc_read_maps_text(int32_t pid, int32_t tid, struct buffer *out);
/** What is resident of a process, but for shared memory. False if it has ended. */
bool proc_read_rss(int32_t pid, uint64_t *anon_bytes, uint64_t *file_bytes);
/** Sonde's own anonymous memory, resident or swapped. */
uint64_t proc_own_memory_kb(void);
