#include "inprocess/heap_messages.h"

#include "inprocess/heap_recorder.h"
#include "inprocess/sampler_clock.h"
#include "inprocess/sampler_mappings.h"
#include "inprocess/sampler_stack.h"
#include "inprocess/sampler_writer.h"

enum { PAUSE_NS = 100000000, PATIENCE_NS = 20 * PAUSE_NS, MAX_MAPPINGS_TRIES = 100 };

static atomic_uint last_block;

struct wait {
    unsigned heartbeat;
    uint64_t waited_ns;
};

uint32_t heap_number_block(void)
{
    uint32_t block = ++last_block;
    return block ? block : ++last_block;
}

bool heap_messages_are_wanted(void)
{
    if (!heap_recorder_listens())
        return false;
    /* It was not made by pthread_create(), or was there before the sampler. */
    if (!sampler_thread_id() && sampler_is_active())
        sampler_writer_begin_thread();
    return sampler_thread_id();
}

/* False if it is in vain. */
static bool wait_for_engine(struct wait *wait)
{
    struct sampler_channel *channel = sampler_joined_channel();
    unsigned heartbeat = channel->heartbeat;
    if (heartbeat != wait->heartbeat) {
        /* Slots may have come free since the caller looked. */
        *wait = (struct wait){.heartbeat = heartbeat};
        return true;
    }
    if (wait->waited_ns >= PATIENCE_NS)
        channel->given_up_at = heartbeat + 1;
    if (channel->given_up_at == heartbeat + 1 || !heap_messages_are_wanted())
        return false;
    uint64_t start_ns = sampler_clock_ns(CLOCK_MONOTONIC);
    channel->has_waiters = true;
    sampler_ring_doorbell(channel);
    sampler_futex_wait(&channel->heartbeat, heartbeat, PAUSE_NS);
    /* A longer time passed while the whole job was stopped. */
    uint64_t passed_ns = sampler_clock_ns(CLOCK_MONOTONIC) - start_ns;
    wait->waited_ns += passed_ns < PAUSE_NS ? passed_ns : PAUSE_NS;
    return true;
}

/* Another thread may be reading them. One that has jumped out of that never finishes. */
static bool update_mappings(uintptr_t pc)
{
    static atomic_bool has_given_up;
    for (int tries = 1; !sampler_update_mappings(pc); tries++) {
        if (tries == MAX_MAPPINGS_TRIES)
            has_given_up = true;
        if (has_given_up)
            return false;
    }
    return true;
}

/* The mappings go first if there is a @p pc. */
static struct sampler_message *claim(enum sampler_message_kind kind, uintptr_t pc)
{
    struct sampler_channel *channel = sampler_joined_channel();
    struct wait wait = {.heartbeat = channel->heartbeat};
    if (channel->given_up_at == wait.heartbeat + 1 || (pc && !update_mappings(pc)))
        return NULL;
    struct sampler_message *message;
    while (!(message = sampler_claim(kind)))
        if (!wait_for_engine(&wait))
            return NULL;
    if ((size_t)(message - channel->slots) >= channel->slot_count / 8)
        sampler_ring_doorbell(channel);
    return message;
}

void heap_send(enum sampler_message_kind kind, const struct sampler_heap_change *change)
{
    struct sampler_message *message = claim(kind, 0);
    if (!message) {
        sampler_joined_channel()->lost_frees += kind != SAMPLER_EXITING && heap_recorder_listens();
        return;
    }
    message->heap = *change;
    sampler_publish(message);
}

/* Its caller's, as they are after the call. */
__attribute__((noinline)) static void read_pc_and_sp(volatile uintptr_t out[2])
{
    out[0] = (uintptr_t)__builtin_return_address(0);
    out[1] = (uintptr_t)__builtin_dwarf_cfa();
}

static void set_registers(struct sampler_message *message, uintptr_t fp, uintptr_t sp, uintptr_t pc)
{
#if defined(__x86_64__) || defined(__i386__)
    uint64_t mask = 7 << 6, values[] = {fp, sp, pc};
#elif defined(__aarch64__)
    uint64_t mask = UINT64_C(15) << 29, values[] = {fp, pc, sp, pc};
#else
    /* Thumb code has its frame pointer in r7, and ARM code in r11. */
    uint64_t mask = 1 << 7 | 1 << 11 | 7 << 13, values[] = {fp, fp, sp, pc, pc &= ~1};
#endif
    message->pc = pc;
    message->register_mask = mask;
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        message->registers[i] = values[i];
}

/* It saves every register that its callers rely on, so the unwinder finds those on the stack. */
__attribute__((noinline)) bool heap_send_with_stack(enum sampler_message_kind kind,
                                                    const struct sampler_heap_change *change)
{
    __builtin_unwind_init();
    volatile uintptr_t here[2];
    read_pc_and_sp(here);
    struct sampler_message *message = claim(kind, here[0]);
    if (!message) {
        /* What comes after the end of a recording is no loss to it. */
        sampler_joined_channel()->lost_samples += heap_recorder_listens();
        return false;
    }
    message->heap = *change;
    set_registers(message, (uintptr_t)__builtin_frame_address(0), here[1], here[0]);
    sampler_stack_add(message, here[1]);
    sampler_publish(message);
    return true;
}
