/*
 * Runs in a sample's interrupt, just before the kernel writes the sample. Where the kernel's copy
 * will fall short of the end of the stack, it copies the whole stack to a ring of its own.
 */
#include "stack_copy.h"

#include "task.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct perf_buffer {
    struct {
    } head;
};
struct perf_event {
    struct perf_event *parent;
    struct perf_buffer *rb;
};
#pragma clang attribute pop

/* Each CPU copies a byte a nanosecond at most, but for a burst of this many. */
enum { MAX_BURST_BYTES = 32 << 20 };
enum { KEEP_SAMPLE = 1 };

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct stack_copy_settings));
} settings_map SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} copies SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u64));
} paid_until_ns SEC(".maps");

struct copy {
    struct bpf_dynptr record;
    __u64 first_page;
    const void *unreadable_page;
    bool has_hole;
};

static long probe_page(__u32 index, struct copy *copy)
{
    char byte;
    copy->has_hole =
        bpf_probe_read_user(&byte, 1, (void *)(copy->first_page + (__u64)index * STACK_COPY_PAGE));
    return copy->has_hole;
}

static long copy_page(__u32 index, struct copy *copy)
{
    __u64 offset = (__u64)index * STACK_COPY_PAGE;
    void *to =
        bpf_dynptr_data(&copy->record, sizeof(struct stack_copy_header) + offset, STACK_COPY_PAGE);
    /* A failure leaves zeros. The page may be swapped out, and a zero can pass for the root. */
    if (to && bpf_probe_read_user(to, STACK_COPY_PAGE, (void *)(copy->first_page + offset)))
        bpf_probe_read_kernel(to, STACK_COPY_PAGE, copy->unreadable_page);
    return 0;
}

/* At any rate of sampling, the thread must be left time to run. */
static __always_inline bool charge_budget(__u64 bytes)
{
    __u64 *paid_ns = bpf_map_lookup_elem(&paid_until_ns, &(__u32){0}), now = bpf_ktime_get_ns();
    if (!paid_ns || *paid_ns > now + MAX_BURST_BYTES)
        return false;
    *paid_ns = (*paid_ns > now ? *paid_ns : now) + bytes;
    return true;
}

/* If the sample is lost, the ring's next record is the one that reports the loss. */
static __always_inline __u64 find_sample_position(struct bpf_perf_event_data_kern *context)
{
    struct perf_event *event;
    bpf_probe_read_kernel(&event, sizeof(void *), &context->event);
    struct perf_event *parent = BPF_CORE_READ(event, parent);
    if (parent)
        event = parent;
    struct perf_buffer *ring = BPF_CORE_READ(event, rb);
    __u64 head;
    return bpf_core_read(&head, sizeof head, &ring->head) ? ~0ULL : head;
}

/*
 * Go keeps the goroutine in a register, and that begins with the bounds of its stack, whose size is
 * a power of two. If other data looks the same, the only harm is a longer copy. 0 if there is none.
 */
static __always_inline __u64 find_goroutine_stack_end(struct task_struct *task, __u64 sp)
{
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
    struct {
        __u64 low, high;
    } stack;
    bpf_probe_read_user(&stack, sizeof stack,
                        (void *)(bpf_core_field_exists(regs->r14) ? regs->r14 : regs->regs[28]));
    __u64 size = stack.high - stack.low;
    return sp - stack.low < size && !(size & (size - 1)) ? stack.high : 0;
}

SEC("perf_event")
int sonde_stack(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 sp = find_stack_pointer(task);
    __u64 size = find_stack_end(task) - sp;
    if (size > STACK_COPY_MAX_BYTES && sp)
        size = find_goroutine_stack_end(task, sp) - sp;
    const struct stack_copy_settings *settings = bpf_map_lookup_elem(&settings_map, &(__u32){0});
    if (!settings || !size || size > STACK_COPY_MAX_BYTES)
        return KEEP_SAMPLE;
    struct copy copy = {.first_page = sp - sp % STACK_COPY_PAGE,
                        .unreadable_page = settings->unreadable_page};
    __u32 pages = (sp % STACK_COPY_PAGE + size + STACK_COPY_PAGE - 1) / STACK_COPY_PAGE;
    if (size <= settings->kernel_copy_bytes) {
        bpf_loop(pages, probe_page, &copy, 0);
        if (!copy.has_hole)
            return KEEP_SAMPLE;
    }
    if (!charge_budget(size))
        return KEEP_SAMPLE;

    struct stack_copy_header header = {.sample_position = find_sample_position(context),
                                       .sp = sp,
                                       .cpu = bpf_get_smp_processor_id(),
                                       .size = size};
    if (bpf_ringbuf_reserve_dynptr(&copies, sizeof header + pages * STACK_COPY_PAGE, 0,
                                   &copy.record)) {
        bpf_ringbuf_discard_dynptr(&copy.record, BPF_RB_NO_WAKEUP);
        return KEEP_SAMPLE;
    }
    bpf_dynptr_write(&copy.record, 0, &header, sizeof header, 0);
    bpf_loop(pages, copy_page, &copy, 0);
    bool is_due = bpf_ringbuf_query(&copies, BPF_RB_AVAIL_DATA) >= settings->wakeup_bytes;
    bpf_ringbuf_submit_dynptr(&copy.record, is_due ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
    return KEEP_SAMPLE;
}
