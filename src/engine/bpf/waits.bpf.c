/*
 * Chooses which waits get a stack, and finds who ended them.
 *
 * A wait is chosen as it ends, when its length is known and its stack is still the same. That takes
 * a tracepoint in the thread that is back on its CPU, which Linux has since 6.16. Before, a wait is
 * chosen as it begins, by how long those at its site have been.
 */
#include "waits.h"

#include "task.bpf.h"

enum { PF_EXITING = 4, NET_RX_SOFTIRQ = 3, MAX_NAMESPACE_LEVELS = 8, RING_IS_FULL = -28 };
enum { DROP_SAMPLE = 0 };
/* A CPU that has taken more samples than it can afford is in debt, which sets the quantum. */
enum { FREE_SAMPLES = 64, DEBT_PER_QUANTUM = 16 };
/* Long waits have a budget of their own. Beyond it they are sampled like the others. */
enum { FREE_LONG_WAITS = 1024 };
/* A site with little time has a smaller quantum, so that its total is as exact as the others'. */
enum { QUANTA_PER_SITE = 16, MAX_REFINEMENT = 16, FIRST_SAMPLES = 24, FIRST_REFINEMENT = 256 };
enum { MARK_STEPS = 256, LASTING_NS = 10 * 1000 * 1000 };

struct cpu_state {
    __u64 paid_until_ns, long_paid_until_ns;
    __u64 sender; /* the task that has raised the network's softirq, or 0 */
    __u8 interrupts, is_in_softirq, is_preempting, owes_stack, has_begun_wait;
};

/* The kernel's own layout of the arguments, which lets it check what is read from them. */
struct switch_arguments {
    __u64 is_preemption;
    struct task_struct *previous, *next;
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

/* The time for which one sample of short waits stands. While it is 0, all waits are taken. */
static __always_inline __u64 find_quantum(const struct scene *scene, __u64 now)
{
    __u64 free_until_ns = now + FREE_SAMPLES * scene->settings->sample_cost_ns;
    __u64 paid_ns = scene->cpu->paid_until_ns;
    return paid_ns > free_until_ns ? (paid_ns - free_until_ns) / DEBT_PER_QUANTUM : 0;
}

static __always_inline __u64 refine_quantum(__u64 quantum_ns, const struct wait_site *site)
{
    __u64 wanted_ns = site->total_ns / QUANTA_PER_SITE;
    __u64 least_ns =
        quantum_ns / (site->samples < FIRST_SAMPLES ? FIRST_REFINEMENT : MAX_REFINEMENT);
    return wanted_ns > quantum_ns ? quantum_ns : wanted_ns < least_ns ? least_ns : wanted_ns;
}

static __always_inline bool is_long(const struct scene *scene, __u64 now, __u64 length_ns)
{
    return length_ns >= scene->settings->long_ns &&
           scene->cpu->long_paid_until_ns <= now + FREE_LONG_WAITS * scene->settings->long_cost_ns;
}

static __always_inline void charge(__u64 *paid_until_ns, __u64 now, __u64 cost_ns)
{
    *paid_until_ns = (*paid_until_ns > now ? *paid_until_ns : now) + cost_ns;
}

static __always_inline void pay(const struct scene *scene, __u64 now, __u64 length_ns)
{
    if (is_long(scene, now, length_ns))
        charge(&scene->cpu->long_paid_until_ns, now, scene->settings->long_cost_ns);
    else
        charge(&scene->cpu->paid_until_ns, now, scene->settings->sample_cost_ns);
}

/*
 * The time for which a wait of this length would stand, or 0 if it is passed over. A short one is
 * chosen if it carries what its site is owed past a mark, so in proportion to its length.
 */
static __always_inline __u64 weigh(const struct scene *scene, struct wait_site *site, __u64 now,
                                   __u64 length_ns)
{
    __u64 quantum_ns = find_quantum(scene, now), own_ns = refine_quantum(quantum_ns, site);
    if (is_long(scene, now, length_ns))
        return length_ns;
    if (length_ns >= own_ns / 2)
        return length_ns + (site->owed_ns >= 2 * own_ns ? site->owed_ns : 0);
    if (!scene->settings->can_choose_late)
        return 0;
    /* At random, so that no rhythm of the program meets it. One that moved would be unfair. */
    if (!site->mark_ns)
        site->mark_ns = own_ns / 2 + own_ns * (bpf_get_prandom_u32() % MARK_STEPS) / MARK_STEPS;
    __u64 owed_ns = site->owed_ns + length_ns;
    return length_ns >= site->mark_ns ? length_ns : owed_ns - owed_ns % site->mark_ns;
}

static __always_inline struct wait_site *site_of(struct wait_thread *thread)
{
    return &thread->sites[thread->site % WAIT_SITES];
}

/* The site that has been unused for longest makes room, and leaves what it is owed to the new one.
 */
static __always_inline __u8 replace_site(struct wait_thread *thread, __u32 sp)
{
    /* The verifier would follow each outcome of a comparison, so the oldest is found without one.
     */
    __s64 oldest = 0;
    for (int index = 1; index < WAIT_SITES; index++) {
        __s64 gain =
            (__s64)(thread->waits - thread->sites[index].last_wait) * WAIT_SITES + index - oldest;
        __s64 sign = gain >> 63;
        __asm__ volatile("" : "+r"(sign));
        oldest += gain & ~sign;
    }
    __u64 index = (__u64)oldest % WAIT_SITES;
    thread->stack_pointers[index] = sp;
    thread->sites[index].total_ns = thread->sites[index].usual_ns = thread->sites[index].samples =
        0;
    return index;
}

static __always_inline __u8 find_site(struct wait_thread *thread, __u32 sp)
{
    for (int index = 1; index < WAIT_SITES; index++)
        if (thread->stack_pointers[index] == sp)
            return index;
    return replace_site(thread, sp);
}

static __always_inline bool wants_stack_early(const struct scene *scene, struct wait_thread *thread)
{
    const struct wait_site *site = site_of(thread);
    __u64 quantum_ns = find_quantum(scene, thread->left_ns), usual_ns = site->usual_ns;
    bool is_lasting = usual_ns >= LASTING_NS && is_long(scene, thread->left_ns, usual_ns);
    /* The slices of a wait that goes on need its stack before it ends. */
    if (scene->settings->can_choose_late)
        return thread->site && (is_lasting || (!site->total_ns && !quantum_ns));
    quantum_ns = refine_quantum(quantum_ns, site);
    return is_lasting || !quantum_ns || bpf_get_prandom_u32() % quantum_ns < usual_ns;
}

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

/* On a CPU's clock, which has no ring: nothing of any other task can leave the kernel. */
SEC("perf_event")
int sonde_clock(void *context)
{
    struct scene scene;
    if (set_scene(&scene, context) && is_target(tid_of(&scene, bpf_get_current_task_btf())))
        send_stack(&scene, MESSAGE_CLOCK, 0);
    return DROP_SAMPLE;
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
    if (set_scene(&scene, context))
        bpf_map_delete_elem(&threads, &(__s32){tid_of(&scene, bpf_get_current_task_btf())});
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
