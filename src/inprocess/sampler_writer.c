#include "inprocess/sampler_writer.h"

#include "inprocess/guard_seccomp.h"
#include "inprocess/sampler_clock.h"
#include "inprocess/thread_timer.h"

#include <sched.h>
#include <string.h>
#include <sys/prctl.h>

__thread volatile bool sampler_is_at_work;

static struct sampler_channel *_Atomic channel;
static atomic_bool has_ended;
static atomic_uint renames;

static struct {
    pid_t pid, parent_pid;
    uint64_t incarnation;
} process;

/* Any other model may allocate on first use, which a handler must not. */
static __thread __attribute__((tls_model("initial-exec"))) struct {
    pid_t tid;
    /* Kept, so that a sample needs no system call: a seccomp filter can be installed unseen. */
    char name[16];
    unsigned renames;
} thread;

void sampler_writer_begin_process(struct sampler_channel *joined)
{
    channel = joined;
    process.parent_pid = process.pid;
    process.pid = getpid();
    process.incarnation = sampler_clock_ns(CLOCK_MONOTONIC);
}

void sampler_writer_rejoin(struct sampler_channel *joined)
{
    process.parent_pid = SAMPLER_ATTACHED;
    channel = joined;
}

void sampler_writer_begin_thread(void)
{
    thread.tid = current_tid();
    sampler_note_own_name();
}

void sampler_writer_end_process(void)
{
    has_ended = true;
}

void sampler_note_own_name(void)
{
    thread.renames = renames;
    if (!channel->is_beside_perf)
        prctl(PR_GET_NAME, thread.name, 0, 0, 0);
}

void sampler_note_other_name(void)
{
    renames++;
}

void sampler_count_unsampled(enum unsampled_cause cause)
{
    atomic_fetch_add(&channel->unsampled[cause], 1);
}

struct sampler_channel *sampler_joined_channel(void)
{
    return channel;
}

int32_t sampler_thread_id(void)
{
    return thread.tid;
}

bool sampler_has_joined(void)
{
    return channel && !has_ended;
}

bool sampler_may_call_kernel(void)
{
    return !channel->is_beside_perf || guard_knows_all_filters();
}

bool sampler_is_active(void)
{
    return sampler_has_joined() && process.pid == getpid();
}

bool sampler_takes_signals(void)
{
    return sampler_is_active() && channel->interval_ns;
}

bool sampler_knows_thread(void)
{
    return thread.tid && !channel->is_closed && !channel->is_beside_perf && sampler_is_active();
}

struct sampler_message *sampler_claim(enum sampler_message_kind kind)
{
    struct sampler_channel *joined = channel;
    uint32_t count = joined->slot_count;
    if (kind == SAMPLER_SAMPLE || kind == SAMPLER_STARTED)
        count -= count / 4;
    else if (kind == SAMPLER_OUTER_STACK)
        count /= 2;
    else if (kind >= SAMPLER_ALLOCATED)
        count = count * 3 / 8;
    /* The lowest free slot is taken, so that few are ever in memory. */
    for (uint32_t i = 0; i < count; i++) {
        int state = atomic_load_explicit(&joined->states[i], memory_order_relaxed);
        if (state != SLOT_FREE ||
            !atomic_compare_exchange_strong(&joined->states[i], &state, thread.tid))
            continue;
        joined->slots[i].kind = kind;
        joined->slots[i].payload_size = joined->slots[i].python_size = 0;
        joined->slots[i].outer_size = 0;
        return &joined->slots[i];
    }
    return NULL;
}

void sampler_publish(struct sampler_message *message)
{
    struct sampler_channel *joined = channel;
    if ((uintptr_t)message - (uintptr_t)joined->slots >= joined->slot_count * sizeof *message)
        return;
    message->pid = process.pid;
    message->tid = thread.tid;
    message->cpu = sched_getcpu();
    message->parent_pid = process.parent_pid;
    message->incarnation = process.incarnation;
    if (thread.renames != renames)
        sampler_note_own_name();
    memcpy(message->comm, thread.name, sizeof message->comm);
    message->time_ns = sampler_clock_ns(joined->clock);
    message->realtime_ns = sampler_clock_ns(CLOCK_REALTIME);
    message->sequence = atomic_fetch_add(&joined->sequence, 1);
    atomic_store(&joined->states[message - joined->slots], SLOT_READY);
}
