#include "engine/sampler_link.h"

#include "base/clock.h"
#include "base/sort.h"
#include "engine/sampling.h"
#include "inprocess/seccomp_count.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { SLOTS_PER_CPU = 128, DEFAULT_MIN_SLOTS = 1024, MIN_SLOTS = 8 };

static size_t slot_count(const struct record_settings *settings)
{
    uint64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
    uint64_t ring_bytes = settings->ring_pages * sysconf(_SC_PAGESIZE);
    uint64_t count = ring_bytes ? MAX(cpus * (ring_bytes / SAMPLER_PAYLOAD_BYTES), MIN_SLOTS)
                                : MAX(cpus * SLOTS_PER_CPU, DEFAULT_MIN_SLOTS);
    return MIN(count, SAMPLER_MAX_SLOTS);
}

struct error *sampler_link_open(struct sampler_link *link, const struct record_settings *settings)
{
    size_t count = slot_count(settings);
    size_t size = sizeof(struct sampler_channel) + count * sizeof(struct sampler_message);
    OWNED_FD int fd = memfd_create("sonde-sampler", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct sampler_channel *channel = MAP_FAILED;
    if (fd >= 0 && ftruncate(fd, size) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
        channel = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (channel == MAP_FAILED)
        return error_errno("cannot make memory to share with the command");
    memcpy(channel->magic, SAMPLER_MAGIC, sizeof SAMPLER_MAGIC);
    channel->slot_count = count;
    channel->clock = settings->clock;
    uint64_t stack_bytes = settings->stack_bytes ? settings->stack_bytes : LARGEST_STACK_COPY;
    if (settings->call_graph != CALL_GRAPH_NONE)
        channel->stack_bytes = MIN(stack_bytes, SAMPLER_PAYLOAD_BYTES);
    if (sampling_completes_stacks(settings))
        channel->max_stack_bytes = SAMPLER_MAX_STACK_BYTES;
    channel->reads_python = channel->stack_bytes && !settings->no_runtimes;
    *link = (struct sampler_link){.channel = channel,
                                  .slot_count = count,
                                  .size = size,
                                  .fd = fd_move(&fd),
                                  .call_graph =
                                      channel->stack_bytes ? CALL_GRAPH_COPY : CALL_GRAPH_NONE};
    return NULL;
}

void sampler_link_deinit(struct sampler_link *link)
{
    if (!link->channel)
        return;
    /* A process that lives on keeps it mapped. */
    fallocate(link->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, sizeof *link->channel,
              link->size);
    munmap(MOVE(link->channel), link->size);
    close(link->fd);
}

/* Through /proc, so that the command inherits no descriptor, and may close all that it has. */
char *sampler_link_name(const struct sampler_link *link, int32_t holder_pid, int holder_fd)
{
    struct stat status = {0};
    fstat(link->fd, &status);
    return string_format(SECCOMP_COUNT_FORMAT ":%llu:/proc/%d/fd/%d", seccomp_count_filters(),
                         (unsigned long long)status.st_ino, holder_pid, holder_fd);
}

char *sampler_link_setting(const struct sampler_link *link, const char *variable)
{
    OWNED_MEMORY char *name = sampler_link_name(link, getpid(), link->fd);
    return string_format("%s=%s", variable, name);
}

/* The list is private, as the kernel follows it. It replaces libc's, which this thread never uses.
 */
void sampler_link_become_reader(struct sampler_link *link)
{
    static __thread struct robust_list_head head;
    static __thread struct robust_list entry;
    entry.next = &head.list;
    head.list.next = &entry;
    head.futex_offset = (long)((uintptr_t)&link->channel->reader_tid - (uintptr_t)&entry);
    link->channel->reader_tid = syscall(SYS_gettid);
    syscall(SYS_set_robust_list, &head, sizeof head);
}

void sampler_link_list_ready(const struct sampler_link *link, ready_slots *out)
{
    struct sampler_channel *channel = link->channel;
    /* What a message depends on was ready before the message took its number. */
    uint32_t horizon = atomic_load(&channel->sequence);
    out->count = 0;
    for (size_t i = 0; i < link->slot_count; i++) {
        if (atomic_load(&channel->states[i]) != SLOT_READY)
            continue;
        uint32_t order = channel->slots[i].sequence - horizon;
        if (order > INT32_MAX)
            vector_push(out, (struct ready_slot){.order = order, .slot = i});
    }
    sort_by_leading_key(out->items, out->count, sizeof *out->items);
}

void sampler_link_free_slot(struct sampler_link *link, size_t slot)
{
    atomic_store(&link->channel->states[slot], SLOT_FREE);
}

unsigned sampler_link_take_losses(struct sampler_link *link)
{
    unsigned former = link->reported_lost;
    link->reported_lost = atomic_load(&link->channel->lost_samples);
    return link->reported_lost - former;
}

void sampler_link_beat(struct sampler_link *link)
{
    link->channel->heartbeat++;
    if (atomic_exchange(&link->channel->has_waiters, false))
        sampler_futex_wake(&link->channel->heartbeat);
}

void sampler_link_sleep(struct sampler_link *link, int ms)
{
    struct sampler_channel *channel = link->channel;
    channel->is_asleep = 1;
    if (!channel->is_closed && !channel->has_waiters)
        sampler_futex_wait(&channel->is_asleep, 1, ms * NS_PER_MS);
    channel->is_asleep = 0;
}

void sampler_link_close(struct sampler_link *link)
{
    link->channel->is_closed = true;
    sampler_ring_doorbell(link->channel);
    sampler_link_beat(link);
}

struct span sampler_message_payload(const struct sampler_message *message)
{
    return span_slice((struct span){message->payload, sizeof message->payload}, 0,
                      message->payload_size);
}

void sampler_message_add_outer_stack(const struct sampler_message *message,
                                     struct buffer *outer_stack)
{
    uint32_t offset = message->outer_size;
    struct span part = sampler_message_payload(message);
    if (!offset)
        outer_stack->count = 0;
    if (offset == outer_stack->count && offset < SAMPLER_MAX_STACK_BYTES)
        buffer_put(outer_stack, part.bytes, part.size);
}

static struct span whole_stack(struct buffer *outer, uint32_t outer_size, struct span top)
{
    if (!outer_size || outer_size != outer->count)
        return top;
    vector_reserve(outer, top.size + outer_size);
    memmove(outer->items + top.size, outer->items, outer_size);
    memcpy(outer->items, top.bytes, top.size);
    outer->count = 0;
    return (struct span){outer->items, top.size + outer_size};
}

void sampler_link_fill_sample(const struct sampler_link *link,
                              const struct sampler_message *message, struct buffer *outer_stack,
                              struct record *record)
{
    record->kind = RECORD_SAMPLE;
    record->sample.ip = message->pc;
    record->sample.period = message->period_ns;
    record->sample.call_graph = link->call_graph;
    record->sample.is_32_bit = sizeof(void *) == 4;
    record->sample.register_mask =
        message->register_mask & ((UINT64_C(1) << SAMPLER_MAX_REGISTERS) - 1);
    if (link->call_graph != CALL_GRAPH_COPY)
        return;
    size_t count = __builtin_popcountll(record->sample.register_mask);
    record->parts[PART_REGISTERS] = (struct span){(const uint8_t *)message->registers, count * 8};
    record->parts[PART_STACK] =
        whole_stack(outer_stack, message->outer_size, sampler_message_payload(message));
    record->parts[PART_CAPTURED] =
        span_slice((struct span){(const uint8_t *)message->python, sizeof message->python}, 0,
                   message->python_size);
}
