/*
 * Runs in a sample's interrupt. Where the thread's sampler can take the sample without harm, it
 * sends the signal for that, and the kernel writes none.
 */
#include "signals.h"

#include "task.bpf.h"

enum { SIGURG = 23, PIDTYPE_PID = 0, SECCOMP_MODE_STRICT = 1 };
enum { DROP_SAMPLE, KEEP_SAMPLE };

/* From Linux 6.13. An older helper's signals cannot be told from a socket's. */
extern int bpf_send_signal_task(struct task_struct *task, int signal, int type, __u64 value) __ksym;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct signals_settings));
} settings_map SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} next_program SEC(".maps");

/* In the kernel, a signal would interrupt a system call. */
static __always_inline bool is_in_user_space(struct bpf_perf_event_data_kern *context,
                                             struct task_struct *task)
{
    long interrupted = 0;
    bpf_probe_read_kernel(&interrupted, sizeof interrupted, &context->regs);
    return interrupted == bpf_task_pt_regs(task);
}

/* Any other handler, as after an exec, leads to other bytes. */
static __always_inline bool is_on_roster(struct task_struct *task,
                                         const struct signals_settings *settings)
{
    __u64 handler = (__u64)task->sighand->action[SIGURG - 1].sa.sa_handler;
    struct bpf_pidns_info ids;
    __u32 entry;
    if (!handler || bpf_get_ns_current_pid_tgid(settings->namespace_device,
                                                settings->namespace_inode, &ids, sizeof ids))
        return false;
    __u64 offset = settings->roster_distance + ids.pid % settings->roster_entries * sizeof entry;
    return !bpf_probe_read_user(&entry, sizeof entry, (void *)(handler + offset)) &&
           entry == (settings->roster_key ^ ids.pid);
}

static __always_inline bool can_take_signal(struct task_struct *task,
                                            const struct signals_settings *settings)
{
    return !(task->blocked.sig[0] >> (SIGURG - 1) & 1) &&
           task->seccomp.mode != SECCOMP_MODE_STRICT &&
           (__u32)task->seccomp.filter_count.counter <= settings->harmless_filters;
}

SEC("perf_event")
int sonde_signal(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct signals_settings *settings = bpf_map_lookup_elem(&settings_map, &(__u32){0});
    if (settings && is_in_user_space(context, task) && can_take_signal(task, settings) &&
        is_on_roster(task, settings) &&
        !bpf_send_signal_task(task, SIGURG, PIDTYPE_PID, settings->signal_value))
        return DROP_SAMPLE;
    bpf_tail_call(context, &next_program, 0);
    return KEEP_SAMPLE;
}
