/*
 * For processes that run on this machine now: fills in from /proc what their records do not say,
 * and applies the scope. The mappings that it reads are deferred ones, so it opens no binary.
 */
#pragma once

#include "pipeline/admission.h"
#include "unwind/stop.h"

struct live_settings {
    int clock; /* of the records */
    struct admission_settings admission;
    bool only_counts; /* no mappings are tracked, and no sample gets a stack */
    bool reads_runtimes;
    bool uses_watchpoints; /* to complete deep stacks */
};

struct live_processes {
    struct live_settings settings;
    struct processes *processes;
    struct admission admission;
};

struct live_processes *live_processes_create(const struct live_settings *settings,
                                             struct processes *processes);
void live_processes_destroy(struct live_processes *live);

/** Read one that runs already. Returns the thread that showed its mappings, or NULL. */
struct task *live_processes_meet(struct live_processes *live, int32_t pid);
/** The child may be gone by its first sample, so it must get its mappings from @p parent. */
void live_processes_prepare_fork(struct live_processes *live, struct task *parent);
void live_processes_note_exec(struct live_processes *live, struct process *process);
/** Bring a thread up to date for a sample. False, with the reason, if it is to have no stack. */
bool live_processes_admit(struct live_processes *live, struct task *task, enum stop *refusal);
/** Keep a mapping until its process needs it. */
void live_processes_defer(struct process *process, const struct record *map);
/** Turn the mappings of @p process into deferred ones, which point to no binary. */
void live_processes_defer_all(struct process *process);
