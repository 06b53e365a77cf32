#include "inprocess/sampler_writer.h"

#include "inprocess/thread_timer.h"

#include <sched.h>
#include <sys/prctl.h>

static struct sampler_channel *channel;

static struct {
    pid_t pid, parent_pid;
    uint64_t incarnation;
} process;

/* Any other model may allocate on first use, which a handler must not. */
static __thread __attribute__((tls_model("initial-exec"))) pid_t tid;

void sampler_writer_begin_process(struct sampler_channel *joined)
{
    channel = joined;
    process.parent_pid = process.pid;
    process.pid = getpid();
    process.incarnation = read_clock_ns(CLOCK_MONOTONIC);
}

void sampler_writer_begin_thread(void)
{
    tid = current_tid();
}

bool sampler_is_active(void)
{
    return channel && process.pid == getpid();
}

struct sampler_message *sampler_claim(enum sampler_message_kind kind)
{
    uint32_t count = channel->slot_count;
    if (kind == SAMPLER_SAMPLE || kind == SAMPLER_STARTED)
        count -= count / 4;
    else if (kind == SAMPLER_OUTER_STACK)
        count /= 2;
    /* The lowest free slot is taken, so that few are ever in memory. */
    for (uint32_t i = 0; i < count; i++) {
        int state = atomic_load_explicit(&channel->states[i], memory_order_relaxed);
        if (state != SLOT_FREE || !atomic_compare_exchange_strong(&channel->states[i], &state, tid))
            continue;
        channel->slots[i].kind = kind;
        channel->slots[i].payload_size = 0;
        return &channel->slots[i];
    }
    return NULL;
}

void sampler_publish(struct sampler_message *message)
{
    message->pid = process.pid;
    message->tid = tid;
    message->cpu = sched_getcpu();
    message->parent_pid = process.parent_pid;
    message->incarnation = process.incarnation;
    syscall(SYS_prctl, PR_GET_NAME, message->comm, 0, 0, 0);
    message->time_ns = read_clock_ns(channel->clock);
    message->sequence = atomic_fetch_add(&channel->sequence, 1);
    atomic_store(&channel->states[message - channel->slots], SLOT_READY);
}
