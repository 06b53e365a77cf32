/* What the eBPF programs know of the kernel's tasks. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* The kernel lends bpf_probe_read_user() only to a program whose licence is compatible with it. */
char licence[] SEC("license") = "Dual MIT/GPL";

/* The kernel finds these fields by name as it loads the program. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct pt_regs {
    unsigned long sp;
    unsigned long r14;      /* x86-64 */
    unsigned long regs[31]; /* aarch64 */
};
struct mm_struct {
    unsigned long start_stack;
};
struct thread_struct {
    unsigned long fsbase; /* x86-64 */
    struct {
        unsigned long tp_value; /* aarch64 */
    } uw;
};
struct ns_common {
    unsigned inum;
};
struct pid_namespace {
    struct ns_common ns;
};
struct upid {
    int nr;
    struct pid_namespace *ns;
};
struct pid {
    unsigned level;
    struct upid numbers[1];
};
typedef struct {
    unsigned long sig[1];
} sigset_t;
struct sigaction {
    void *sa_handler;
};
struct k_sigaction {
    struct sigaction sa;
};
struct sighand_struct {
    struct k_sigaction action[64];
};
typedef struct {
    int counter;
} atomic_t;
struct seccomp {
    int mode;
    atomic_t filter_count;
};
struct task_struct {
    unsigned __state, flags;
    struct mm_struct *mm;
    int pid, tgid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct thread_struct thread;
    struct sighand_struct *sighand;
    sigset_t blocked;
    struct seccomp seccomp;
};
#pragma clang attribute pop

/* This has never changed, and to relocate it too would add 2 ms to each load. */
struct bpf_perf_event_data_kern {
    void *regs, *data;
    struct perf_event *event;
};

static __always_inline __u64 find_stack_pointer(struct task_struct *task)
{
    return ((struct pt_regs *)bpf_task_pt_regs(task))->sp;
}

/* glibc, musl and bionic keep a thread's control block just above its stack. 0 if unknown. */
static __always_inline __u64 find_stack_end(struct task_struct *task)
{
    if (task->pid == task->tgid)
        return task->mm->start_stack;
    if (bpf_core_field_exists(task->thread.uw.tp_value))
        return task->thread.uw.tp_value;
    /* Such a block points to itself. Go's thread pointer is somewhere among its heap and stacks. */
    __u64 block = task->thread.fsbase, self;
    bpf_probe_read_user(&self, sizeof self, (void *)block);
    return self == block ? block : 0;
}
