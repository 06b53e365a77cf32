/* Follows the targets through the scheduler: their waits, who ends those, and their children. */
#include "wait_choice.bpf.h"

enum { PF_EXITING = 4, NET_RX_SOFTIRQ = 3, DROP_SAMPLE = 0 };

/* The kernel's own layout of the arguments, which lets it check what is read from them. */
struct switch_arguments {
    __u64 is_preemption;
    struct task_struct *previous, *next;
};

static __always_inline void begin_wait(const struct scene *scene, struct wait_thread *thread,
                                       __s32 tid)
{
    struct task_struct *task = bpf_get_current_task_btf();
    thread->site = scene->cpu->is_preempting ? 0 : find_site(thread, find_stack_pointer(task));
    site_of(thread)->last_wait = ++thread->waits;
    thread->is_target = true;
    thread->woken_ns = 0;
    thread->left_ns = bpf_ktime_get_ns();
    thread->has_stack = wants_stack_early(scene, thread);
    if (thread->has_stack) {
        pay(scene, thread->left_ns, site_of(thread)->usual_ns);
        send_stack(scene, MESSAGE_FIRST_STACK, 0);
    }
    log_switch(scene,
               (struct switch_entry){.time_ns = thread->has_stack ? 0 : thread->left_ns,
                                     .tid = tid,
                                     .pid = pid_of(scene, task),
                                     .kind = thread->site ? SWITCH_BLOCKED : SWITCH_PREEMPTED});
}

/* On the targets' own event for context switches, which so tells what the targets are. */
SEC("perf_event")
int sonde_leave(void *context)
{
    struct scene scene;
    struct task_struct *task = bpf_get_current_task_btf();
    if (!set_scene(&scene, context) || (task->flags & PF_EXITING) || scene.cpu->has_begun_wait)
        return DROP_SAMPLE;
    __s32 tid = tid_of(&scene, task);
    struct wait_thread *thread = find_thread(tid);
    if (!thread && tid) {
        add_thread(&scene, tid);
        thread = find_thread(tid);
    }
    if (thread)
        begin_wait(&scene, thread, tid);
    return DROP_SAMPLE;
}

SEC("tp_btf/sched_waking")
int sonde_waking(struct task_struct **woken)
{
    struct scene scene;
    if (!set_scene(&scene, woken))
        return 0;
    __s32 tid = tid_of(&scene, *woken);
    struct wait_thread *thread = find_thread(tid);
    if (!thread || !thread->left_ns || thread->woken_ns || !thread->site)
        return 0;
    struct task_struct *waker = bpf_get_current_task_btf();
    __u64 now = thread->woken_ns = bpf_ktime_get_ns(), length_ns = now - thread->left_ns;
    /* The task that an interrupt finds on the CPU has no part in what that does. */
    bool is_interrupt = scene.cpu->interrupts || scene.cpu->is_in_softirq;
    thread->waker.tid = is_interrupt ? 0 : tid_of(&scene, waker);
    if (!thread->waker.tid)
        return 0;
    thread->waker.pid = pid_of(&scene, waker);
    bpf_get_current_comm(thread->waker.comm, sizeof thread->waker.comm);
    if ((thread->has_stack || weigh(&scene, site_of(thread), now, length_ns)) &&
        is_target(thread->waker.tid)) {
        pay(&scene, now, length_ns);
        send_stack(&scene, MESSAGE_WAKER_STACK, tid);
    }
    return 0;
}

/* Returns the time, or 0 after a message. */
static __always_inline __u64 end_wait(const struct scene *scene, struct wait_thread *thread,
                                      __s32 tid)
{
    struct wait_site *site = site_of(thread);
    __u64 now = bpf_ktime_get_ns(), length_ns = now - thread->left_ns;
    __u64 weight_ns = thread->has_stack ? length_ns : weigh(scene, site, now, length_ns);
    __u64 owed_ns = thread->site ? thread->owed_ns : site->owed_ns;
    if (scene->settings->can_choose_late) {
        site->owed_ns += length_ns - weight_ns;
        thread->owed_ns += thread->site ? length_ns - weight_ns : 0;
    }
    site->usual_ns = site->total_ns ? (3 * site->usual_ns + length_ns) / 4 : length_ns;
    site->total_ns += length_ns;
    thread->left_ns = 0;
    if (!weight_ns)
        return now;
    site->samples += site->samples < FIRST_SAMPLES;
    if (weight_ns > length_ns || !site->owed_ns || length_ns >= site->mark_ns)
        site->mark_ns = 0;
    struct wait_message message = {.kind = MESSAGE_END,
                                   .tid = tid,
                                   .others_ns = weight_ns - length_ns,
                                   .owed_ns = owed_ns,
                                   .site = wait_site_id(thread, thread->site),
                                   .stack_follows =
                                       scene->settings->can_choose_late && !thread->has_stack};
    if (thread->woken_ns) {
        message.runnable_ns = now - thread->woken_ns;
        message.waker = thread->waker;
    }
    if (!thread->has_stack)
        pay(scene, now, length_ns);
    scene->cpu->owes_stack = message.stack_follows;
    send(scene, OUTPUT_NO_STACK, &message, sizeof message);
    return 0;
}

SEC("tp_btf/sched_switch")
int sonde_switch(struct switch_arguments *arguments)
{
    struct scene scene;
    if (!set_scene(&scene, arguments))
        return 0;
    struct cpu_state *cpu = scene.cpu;
    cpu->is_preempting = arguments->is_preemption || !arguments->previous->__state;
    cpu->interrupts = cpu->is_in_softirq = cpu->owes_stack = 0;
    __s32 tid = tid_of(&scene, arguments->previous);
    struct wait_thread *thread = scene.settings->knows_targets || scene.settings->targets_can_leave
                                     ? find_thread(tid)
                                     : NULL;
    cpu->has_begun_wait = thread && scene.settings->knows_targets;
    if (thread && cpu->has_begun_wait)
        begin_wait(&scene, thread, tid);
    else if (thread)
        thread->is_target = false; /* If it still is one, sonde_leave() is next. */
    struct switch_entry entry = {.tid = tid_of(&scene, arguments->next), .kind = SWITCH_IN};
    thread = find_thread(entry.tid);
    if (!thread || !thread->is_target)
        return 0;
    if (thread->left_ns)
        entry.time_ns = end_wait(&scene, thread, entry.tid);
    log_switch(&scene, entry);
    return 0;
}

SEC("raw_tp/sched_exit_tp")
int sonde_arrive(void *context)
{
    struct scene scene;
    if (set_scene(&scene, context) && scene.cpu->owes_stack) {
        scene.cpu->owes_stack = false;
        send_stack(&scene, MESSAGE_LAST_STACK, 0);
    }
    return 0;
}

SEC("tp_btf/sched_process_fork")
int sonde_fork(struct task_struct **parent_and_child)
{
    struct scene scene;
    if (!set_scene(&scene, parent_and_child))
        return 0;
    __s32 parent = tid_of(&scene, parent_and_child[0]), child = tid_of(&scene, parent_and_child[1]);
    if (scene.settings->inherits && is_target(parent))
        add_thread(&scene, child);
    else
        bpf_map_delete_elem(&threads, &child);
    return 0;
}

/* A thread that is not the first of its process takes that one's id, whose exit has been seen. */
SEC("raw_tp/sched_process_exec")
int sonde_exec(const __u64 *task_and_old_tid)
{
    struct scene scene;
    __s32 old_tid = task_and_old_tid[1], tid = bpf_get_current_pid_tgid();
    if (set_scene(&scene, NULL) && !scene.settings->pid_namespace && old_tid != tid &&
        !bpf_map_delete_elem(&threads, &old_tid))
        add_thread(&scene, tid);
    return 0;
}

SEC("raw_tp/sched_process_exit")
int sonde_exit(void *context)
{
    struct scene scene;
    if (!set_scene(&scene, context))
        return 0;
    struct wait_debts debts = {.kind = MESSAGE_DEBTS,
                               .tid = tid_of(&scene, bpf_get_current_task_btf())};
    const struct wait_thread *thread = find_thread(debts.tid);
    if (!thread)
        return 0;
    if (thread->owed_ns || thread->sites[0].owed_ns) {
        wait_debts_list(thread, &debts);
        send(&scene, OUTPUT_NO_STACK, &debts, sizeof debts);
    }
    bpf_map_delete_elem(&threads, &debts.tid);
    return 0;
}

/* The rest tells interrupts from tasks. Not every kernel lets a program read its own count. */
static __always_inline struct cpu_state *this_cpu(void)
{
    return bpf_map_lookup_elem(&cpu_states, &(__u32){0});
}

/* This and the next are on the tracepoints of other kinds of interrupt too. */
SEC("raw_tp/irq_handler_entry")
int sonde_irq(void *context)
{
    struct cpu_state *cpu = this_cpu();
    if (cpu)
        cpu->interrupts++;
    return 0;
}

SEC("raw_tp/irq_handler_exit")
int sonde_irq_end(void *context)
{
    struct cpu_state *cpu = this_cpu();
    if (cpu && cpu->interrupts)
        cpu->interrupts--;
    return 0;
}

/* A packet for this machine is delivered in a softirq, but as a part of its sender's system call.
 */
SEC("raw_tp/softirq_raise")
int sonde_raise(const __u64 *vector)
{
    struct cpu_state *cpu = this_cpu();
    if (cpu && *vector == NET_RX_SOFTIRQ)
        cpu->sender = cpu->interrupts || cpu->is_in_softirq ? 0 : bpf_get_current_task();
    return 0;
}

SEC("raw_tp/softirq_entry")
int sonde_soft(const __u64 *vector)
{
    struct cpu_state *cpu = this_cpu();
    if (cpu)
        cpu->is_in_softirq = *vector != NET_RX_SOFTIRQ || cpu->sender != bpf_get_current_task();
    return 0;
}

SEC("raw_tp/softirq_exit")
int sonde_soft_end(void *context)
{
    struct cpu_state *cpu = this_cpu();
    if (cpu)
        cpu->is_in_softirq = false;
    return 0;
}
