/* Processes and their threads, as of the last record that was applied. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "process/deferred_maps.h"
#include "process/live_memory.h"
#include "process/scope.h"
#include "unwind/maps.h"

enum { COMM_SIZE = 128 }; /* simpleperf stores whole process names */

/** Mappings without a file that may be copies of a file's code. Zero is none. */
struct moved_text {
    struct maps replaced;  /* what was mapped in their place */
    bool has_unknown_past; /* some were there before the process was followed */
    uint8_t checks_left;
    uint64_t next_check_ns;
};

static inline void moved_text_deinit(struct moved_text *moved)
{
    maps_deinit(&moved->replaced);
    *moved = (struct moved_text){0};
}

/** The start of what a higher layer keeps of the runtimes in a process. */
struct process_runtimes {
    void (*destroy)(struct process_runtimes *runtimes);
};

struct process {
    int32_t pid, parent_pid; /* the latter is 0 unless its fork was seen */
    struct maps maps;
    struct moved_text moved_text;
    struct task *tasks;
    char name[COMM_SIZE];
    uint32_t renamings;
    bool has_generated_code, has_jitdump; /* among what it has mapped */
    uint32_t runtime_ids;                 /* likewise: a bit for each enum runtime_id */
    bool is_stale;   /* its mappings were not followed from its birth, or records were lost */
    bool is_suspect; /* its mappings may have changed unseen, though that is unlikely */
    bool is_in_exec; /* the old program is gone, and the new one has not been seen to run */
    bool has_vdso;   /* exec has mapped it, which it does last */

    /* The user's to set. A fork copies the first five, and exec clears all. */
    struct buffer cmdline;              /* words that each end in NUL; empty if unknown */
    struct deferred_maps deferred_maps; /* newer than `maps` */
    bool is_announced;
    uint8_t word_size;          /* of its executable, or 0 */
    bool lacks_vdso;            /* it is mapped, but no image of a known word size was at hand */
    enum scope_verdict verdict; /* cleared when the name changes */
    struct live_memory *memory; /* NULL until it is needed */
    struct process_runtimes *runtimes; /* likewise */
    uint32_t rank;                     /* in an MPI job, plus one; or 0 */
    uint64_t title_due_ns, title_pause_ns, title_changes;
};

struct task {
    int32_t tid;
    struct process *process;
    struct task *next, *previous; /* of its process */
    char comm[COMM_SIZE];
    bool is_comm_known;      /* an empty one can be the thread's own choice */
    uint64_t exit_ns;        /* 0 while it lives */
    uint32_t profile_thread; /* the user's to set; cleared on lookup once a name has changed */
    uint32_t renamings_seen;
};

struct departure {
    int32_t tid;
    uint64_t time_ns;
};

/** Zero is an empty table. Pointers into it hold until the next fork, exec or exit. */
struct processes {
    struct map by_pid, tasks_by_tid;
    VECTOR(struct departure) departed;
};

/** The thread, which is made up, in a stale process, if nothing is known of it. */
struct task *processes_task(struct processes *processes, int32_t pid, int32_t tid);
/** A thread is born, in a new process unless @p pid is its parent's. Reused ids start afresh. */
struct task *processes_fork(struct processes *processes, int32_t pid, int32_t tid,
                            int32_t parent_pid, int32_t parent_tid);
/** The mappings and the other threads are gone. */
struct task *processes_exec(struct processes *processes, int32_t pid);
/** The thread stays for a moment, since the kernel can still be sampled on its behalf. */
void processes_exit(struct processes *processes, int32_t tid, uint64_t time_ns);
void processes_deinit(struct processes *processes);

void process_drop_runtimes(struct process *process);
void task_rename(struct task *task, const char *comm);
