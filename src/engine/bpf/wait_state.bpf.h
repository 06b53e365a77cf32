/* The maps of the programs in waits.bpf.c, and how they write to the recorder. */
#pragma once

#include "task.bpf.h"
#include "waits.h"

enum { MAX_NAMESPACE_LEVELS = 8, RING_IS_FULL = -28 };

struct cpu_state {
    __u64 paid_until_ns, long_paid_until_ns;
    __u64 sender; /* the task that has raised the network's softirq, or 0 */
    __u8 interrupts, is_in_softirq, is_preempting, owes_stack, has_begun_wait;
};

#define ARRAY_OF_ONE(kind, value)                                                                  \
    struct {                                                                                       \
        __uint(type, kind);                                                                        \
        __uint(max_entries, 1);                                                                    \
        __uint(key_size, sizeof(__u32));                                                           \
        __uint(value_size, sizeof(value));                                                         \
    }

ARRAY_OF_ONE(BPF_MAP_TYPE_ARRAY, struct wait_settings) settings_map SEC(".maps");
ARRAY_OF_ONE(BPF_MAP_TYPE_PERCPU_ARRAY, struct cpu_state) cpu_states SEC(".maps");

/* Its memory is taken beforehand: the scheduler's locks are held where threads are added. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, WAIT_MAX_THREADS);
    __uint(key_size, sizeof(__s32));
    __uint(value_size, sizeof(struct wait_thread));
} threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} outputs SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct cpu_switches));
} switch_logs SEC(".maps");

struct scene {
    void *context;
    struct wait_settings *settings;
    struct cpu_state *cpu;
};

static __always_inline bool set_scene(struct scene *scene, void *context)
{
    scene->context = context;
    scene->settings = bpf_map_lookup_elem(&settings_map, &(__u32){0});
    scene->cpu = bpf_map_lookup_elem(&cpu_states, &(__u32){0});
    return scene->settings && scene->cpu;
}

static __noinline __s32 id_in_namespace(struct pid *pid, __u32 inode)
{
    unsigned deepest = BPF_CORE_READ(pid, level);
    void *numbers = (void *)pid + bpf_core_field_offset(pid->numbers);
    for (unsigned level = 1; level <= MAX_NAMESPACE_LEVELS && level <= deepest; level++) {
        struct upid *upid = numbers + level * bpf_core_type_size(struct upid);
        if (BPF_CORE_READ(upid, ns, ns.inum) == inode)
            return BPF_CORE_READ(upid, nr);
    }
    return 0;
}

static __always_inline __s32 tid_of(const struct scene *scene, struct task_struct *task)
{
    __u32 inode = scene->settings->pid_namespace;
    return inode ? id_in_namespace(BPF_CORE_READ(task, thread_pid), inode) : task->pid;
}

static __always_inline __s32 pid_of(const struct scene *scene, struct task_struct *task)
{
    return scene->settings->pid_namespace ? tid_of(scene, task->group_leader) : task->tgid;
}

static __always_inline void add_thread(const struct scene *scene, __s32 tid)
{
    if (bpf_map_update_elem(&threads, &tid, &scene->settings->newborn, BPF_ANY))
        scene->settings->lacks_room = true;
}

/* It must be stamped after any sample that goes with it, as perf's own record is. */
static __always_inline void log_switch(const struct scene *scene, struct switch_entry entry)
{
    if (!scene->settings->logs_switches)
        return;
    struct cpu_switches *log =
        bpf_map_lookup_elem(&switch_logs, &(__u32){bpf_get_smp_processor_id()});
    if (!log)
        return;
    __u64 head = log->head;
    entry.time_ns = entry.time_ns ?: bpf_ktime_get_ns();
    log->entries[head % SWITCH_LOG_ENTRIES] = entry;
    __sync_lock_test_and_set(&log->head, head + 1);
}

static __always_inline struct wait_thread *find_thread(__s32 tid)
{
    return tid ? bpf_map_lookup_elem(&threads, &tid) : NULL;
}

static __always_inline bool is_target(__s32 tid)
{
    const struct wait_thread *thread = find_thread(tid);
    return thread && thread->is_target;
}

static __always_inline void send(const struct scene *scene, enum wait_output output, void *message,
                                 __u64 size)
{
    __u32 index = bpf_get_smp_processor_id() * OUTPUT_COUNT + output;
    long result = bpf_perf_event_output(scene->context, &outputs, index, message, size);
    if (result && result != RING_IS_FULL)
        scene->settings->lacks_output = true;
}

static __always_inline void send_stack(const struct scene *scene, enum wait_message_kind kind,
                                       __s32 tid)
{
    struct task_struct *task = bpf_get_current_task_btf();
    bool is_short = find_stack_end(task) - find_stack_pointer(task) < WAIT_SHORT_COPY_BYTES;
    __u32 head[] = {kind, tid};
    send(scene, is_short ? OUTPUT_SHORT_COPY : OUTPUT_FULL_COPY, head, sizeof head);
}
