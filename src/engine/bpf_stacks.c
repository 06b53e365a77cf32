#include "engine/bpf_stacks.h"

#include "engine/bpf/stack_copy.h"
#include "engine/settings.h"
#include "perf/lease.h"
#include "unwind/arch_table.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#ifdef SONDE_BPF
#include <stack_copy.skel.h>
#endif

enum {
    RING_BYTES_PER_CPU = 4 << 20,
    MIN_RING_BYTES = 8 << 20,
    MAX_RING_BYTES = 64 << 20,
    /* A record has at most 64 KB, and the kernel takes room for its other fields from the copy. */
    MAX_OTHER_FIELDS_BYTES = 2048,
};

struct bpf_stacks {
    int program_fd, ring_fd, epoll_fd;
    size_t page_size, ring_size;
    uint64_t *consumer_page;
    const uint64_t *producer_page;
    const uint8_t *mapping; /* that page again, then the data twice over, so that no record wraps */
    struct lender lender;
    uint64_t tail;                   /* the samples of all copies before it have been read */
    uint64_t drain_heads[2];         /* as the last drain began, and the one before */
    VECTOR(uint64_t) next_positions; /* by CPU: the samples before it have been read */
};

#ifdef SONDE_BPF
static bool load_program(struct bpf_stacks *stacks, size_t kernel_copy_bytes)
{
    struct stack_copy_bpf *skeleton = stack_copy_bpf__open();
    if (!skeleton)
        return false;
    skeleton->maps.copies.max_entries = stacks->ring_size;
    struct stack_copy_settings settings = {
        .kernel_copy_bytes = MIN(kernel_copy_bytes, LARGEST_STACK_COPY - MAX_OTHER_FIELDS_BYTES),
        .wakeup_bytes = stacks->ring_size / 4};
    memset(settings.unreadable_page, STACK_UNREADABLE_BYTE, sizeof settings.unreadable_page);
    bool is_loaded = stack_copy_bpf__load(skeleton) == 0 &&
                     skel_map_update_elem(skeleton->maps.settings_map.map_fd, &(uint32_t){0},
                                          &settings, BPF_ANY) == 0;
    if (is_loaded) {
        stacks->program_fd = fd_move(&skeleton->progs.sonde_stack.prog_fd);
        stacks->ring_fd = fd_move(&skeleton->maps.copies.map_fd);
    }
    stack_copy_bpf__destroy(skeleton);
    return is_loaded;
}
#else
static bool load_program(struct bpf_stacks *stacks, size_t kernel_copy_bytes)
{
    (void)stacks;
    (void)kernel_copy_bytes;
    return false;
}
#endif

static size_t mapping_size(const struct bpf_stacks *stacks)
{
    return stacks->page_size + 2 * stacks->ring_size;
}

static bool map_ring(struct bpf_stacks *stacks)
{
    stacks->consumer_page =
        mmap(NULL, stacks->page_size, PROT_READ | PROT_WRITE, MAP_SHARED, stacks->ring_fd, 0);
    stacks->producer_page =
        mmap(NULL, stacks->page_size, PROT_READ, MAP_SHARED, stacks->ring_fd, stacks->page_size);
    stacks->lender.tail = stacks->consumer_page;
    /* The ring itself is readable for as long as anything in it is lent. */
    stacks->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return stacks->consumer_page != MAP_FAILED && stacks->producer_page != MAP_FAILED &&
           epoll_ctl(stacks->epoll_fd, EPOLL_CTL_ADD, stacks->ring_fd,
                     &(struct epoll_event){.events = EPOLLIN | EPOLLET}) == 0;
}

struct bpf_stacks *bpf_stacks_create(const struct bpf_stacks_settings *settings)
{
    struct bpf_stacks *stacks = NEW(struct bpf_stacks);
    *stacks = (struct bpf_stacks){.program_fd = -1,
                                  .ring_fd = -1,
                                  .epoll_fd = -1,
                                  .page_size = sysconf(_SC_PAGESIZE),
                                  .ring_size = MIN_RING_BYTES,
                                  .consumer_page = MAP_FAILED,
                                  .producer_page = MAP_FAILED,
                                  .mapping = MAP_FAILED};
    while (stacks->ring_size < MIN(settings->cpu_count * RING_BYTES_PER_CPU, MAX_RING_BYTES))
        stacks->ring_size *= 2;
    if (load_program(stacks, settings->kernel_copy_bytes) && map_ring(stacks))
        return stacks;
    bpf_stacks_destroy(stacks);
    return NULL;
}

void bpf_stacks_destroy(struct bpf_stacks *stacks)
{
    if (!stacks)
        return;
    lender_recall(&stacks->lender);
    if (stacks->consumer_page != MAP_FAILED)
        munmap(stacks->consumer_page, stacks->page_size);
    if (stacks->producer_page != MAP_FAILED)
        munmap((void *)stacks->producer_page, stacks->page_size);
    if (stacks->mapping != MAP_FAILED)
        munmap((void *)stacks->mapping, mapping_size(stacks));
    fd_cleanup(&stacks->epoll_fd);
    fd_cleanup(&stacks->ring_fd);
    fd_cleanup(&stacks->program_fd);
    vector_free(&stacks->next_positions);
    free(stacks);
}

void bpf_stacks_attach(const struct bpf_stacks *stacks, int event_fd)
{
    ioctl(event_fd, PERF_EVENT_IOC_SET_BPF, stacks->program_fd);
}

int bpf_stacks_program_fd(const struct bpf_stacks *stacks)
{
    return stacks->program_fd;
}

int bpf_stacks_fd(const struct bpf_stacks *stacks)
{
    return stacks->epoll_fd;
}

/* To map the data takes a millisecond, and most recordings have none. */
static uint64_t read_head(struct bpf_stacks *stacks)
{
    uint64_t head = __atomic_load_n(stacks->producer_page, __ATOMIC_ACQUIRE);
    if (head && stacks->mapping == MAP_FAILED)
        stacks->mapping = mmap(NULL, mapping_size(stacks), PROT_READ, MAP_SHARED, stacks->ring_fd,
                               stacks->page_size);
    return stacks->mapping == MAP_FAILED ? 0 : head;
}

/* Returns NULL for a copy that is still being written. */
static const struct stack_copy_header *read_copy(const struct bpf_stacks *stacks,
                                                 uint64_t *position)
{
    const uint8_t *record =
        stacks->mapping + stacks->page_size + (*position & (stacks->ring_size - 1));
    uint32_t length = __atomic_load_n((const uint32_t *)record, __ATOMIC_ACQUIRE);
    *position += BPF_RINGBUF_HDR_SZ + (length & ~BPF_RINGBUF_BUSY_BIT);
    return length & BPF_RINGBUF_BUSY_BIT ? NULL : (const void *)(record + BPF_RINGBUF_HDR_SZ);
}

/* A copy that has waited through two drains is of a sample that was lost. */
static void release_copies(struct bpf_stacks *stacks, uint64_t expired_until)
{
    for (uint64_t next = stacks->tail, head = read_head(stacks); next < head; stacks->tail = next) {
        const struct stack_copy_header *copy = read_copy(stacks, &next);
        if (!copy || (next > expired_until &&
                      copy->sample_position >= *vector_at(&stacks->next_positions, copy->cpu)))
            break;
    }
    lender_advance(&stacks->lender, stacks->tail);
}

void bpf_stacks_refresh(struct bpf_stacks *stacks)
{
    uint64_t head = read_head(stacks),
             consumed = __atomic_load_n(stacks->consumer_page, __ATOMIC_RELAXED);
    release_copies(stacks, stacks->drain_heads[1]);
    stacks->drain_heads[1] = stacks->drain_heads[0];
    stacks->drain_heads[0] = head;
    if (head - consumed > stacks->ring_size / 2)
        lender_recall(&stacks->lender);
    epoll_wait(stacks->epoll_fd, &(struct epoll_event){0}, 1, 0);
}

/* The program reads the 64-bit stack pointer, which a 32-bit ARM thread does not use. */
static bool starts_at(const struct record *sample, uint64_t sp)
{
    const struct arch *arch = arch_of_process(arch_native_machine(), sample->sample.is_32_bit);
    struct registers registers = {0};
    uint64_t sampled_sp;
    arch_read_perf_registers(arch, sample->sample.register_mask, sample->parts[PART_REGISTERS],
                             &registers);
    return registers_get(&registers, arch->sp, &sampled_sp) && sampled_sp == sp;
}

void bpf_stacks_extend(struct bpf_stacks *stacks, struct record *sample, uint64_t position)
{
    uint64_t head = read_head(stacks);
    if (LIKELY(stacks->tail == head))
        return;
    for (uint64_t next = stacks->tail; next < head && !sample->lease;) {
        const struct stack_copy_header *copy = read_copy(stacks, &next);
        if (!copy || copy->cpu != (uint32_t)sample->cpu || copy->sample_position != position ||
            copy->size <= sample->parts[PART_STACK].size || !starts_at(sample, copy->sp))
            continue;
        sample->sample.was_copy_empty = !sample->parts[PART_STACK].size;
        sample->parts[PART_STACK] =
            (struct span){(const uint8_t *)(copy + 1) + copy->sp % STACK_COPY_PAGE, copy->size};
        sample->lease = lender_lend(&stacks->lender, sample->parts[PART_STACK]);
    }
    *vector_at(&stacks->next_positions, sample->cpu) = position + 1;
    release_copies(stacks, 0);
}
