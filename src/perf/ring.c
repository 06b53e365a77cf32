#include "perf/ring.h"

#include "perf/event.h"

#include <errno.h>
#include <sys/mman.h>

enum { TIME_IN_SAMPLE = 32, TIME_BEFORE_END = 24 };

bool ring_init(struct ring *ring, int cpu, size_t size, size_t wake_bytes, int clock)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = true,
        .exclude_kernel = true,
        .exclude_hv = true,
        .watermark = true,
        .wakeup_watermark = wake_bytes,
        .use_clockid = true,
        .clockid = clock,
    };
    size_t page = sysconf(_SC_PAGESIZE);
    int fd = event_open(&attr, getpid(), cpu, -1, 0);
    if (fd < 0)
        return false;
    uint8_t *pages = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (pages == MAP_FAILED) {
        int code = errno;
        close(fd);
        errno = code;
        return false;
    }
    *ring = (struct ring){.fd = fd,
                          .cpu = cpu,
                          .control = (void *)pages,
                          .data = pages + page,
                          .size = size,
                          .lender = NEW(struct lender)};
    ring->lender->tail = (uint64_t *)&ring->control->data_tail;
    return true;
}

void ring_deinit(struct ring *ring)
{
    lender_recall(ring->lender);
    free(ring->lender);
    munmap(ring->control, ring->data + ring->size - (uint8_t *)ring->control);
    close(ring->fd);
}

void ring_refresh(struct ring *ring)
{
    ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

/* Records are aligned to 8 bytes, so neither a header nor a word wraps around. */
static const void *at(const struct ring *ring, uint64_t position)
{
    return ring->data + (position & (ring->size - 1));
}

static uint64_t time_at(const struct ring *ring, uint64_t position)
{
    const struct perf_event_header *header = at(ring, position);
    uint64_t offset =
        header->type == PERF_RECORD_SAMPLE ? TIME_IN_SAMPLE : header->size - TIME_BEFORE_END;
    return *(const uint64_t *)at(ring, position + offset);
}

uint64_t ring_newest_time(const struct ring *ring)
{
    uint64_t newest = 0;
    for (uint64_t position = ring->tail; position < ring->head;) {
        newest = MAX(newest, time_at(ring, position));
        position += ((const struct perf_event_header *)at(ring, position))->size;
    }
    return newest;
}

uint64_t ring_oldest_time(const struct ring *ring)
{
    return time_at(ring, ring->tail);
}

struct span ring_peek(const struct ring *ring, uint8_t *scratch)
{
    const uint8_t *start = at(ring, ring->tail);
    size_t size = ((const struct perf_event_header *)start)->size;
    size_t before_end = ring->data + ring->size - start;
    if (size <= before_end)
        return (struct span){start, size};
    memcpy(scratch, start, before_end);
    memcpy(scratch + before_end, ring->data, size - before_end);
    return (struct span){scratch, size};
}

void ring_consume(struct ring *ring, size_t size)
{
    ring->tail += size;
    lender_advance(ring->lender, ring->tail);
}
