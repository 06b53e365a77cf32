#include "engine/queue.h"

#include "perf/lease.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

/* A block holds records without their stack copies, which are leased. */
enum { BLOCK_BYTES = 128 * 1024, MAX_SPARE_BLOCKS = 4, SHORT_STACK_BYTES = 1024 };
/* What a stack has beyond this is limited apart, so that deep ones do not crowd out the rest. */
enum { USUAL_STACK_BYTES = 64 * 1024 };
/* Beyond the limit, for records of mappings and processes alone. */
enum { TRACKING_RESERVE_BYTES = 16 << 20 };

struct block {
    struct block *next;
    size_t used;
    _Alignas(8) uint8_t bytes[BLOCK_BYTES];
};

struct queue {
    size_t max_bytes;
    int wakeup;
    atomic_size_t *queued_bytes, own_bytes; /* the former may be shared */
    atomic_size_t excess_bytes;

    struct block *filling; /* the producer's */
    struct shared_copy *last_stack;
    struct record dropped, dropped_tracking;

    pthread_mutex_t lock;
    struct block *first, *last;
    struct block *spare; /* the most recently used first, as it is still in the cache */
    size_t spare_count;
};

struct error *queue_create(size_t max_bytes, struct queue **out)
{
    int wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wakeup < 0)
        return error_errno("cannot make a queue");
    *out = NEW(struct queue);
    (*out)->max_bytes = max_bytes;
    (*out)->wakeup = wakeup;
    (*out)->queued_bytes = &(*out)->own_bytes;
    pthread_mutex_init(&(*out)->lock, NULL);
    return NULL;
}

void queue_share_count(struct queue *queue, atomic_size_t *queued_bytes)
{
    queue->queued_bytes = queued_bytes;
}

static size_t aligned(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

static size_t stored_size(const struct record *record)
{
    size_t size = aligned(sizeof *record);
    for (size_t part = 0; part < PART_COUNT; part++)
        size += part == PART_STACK ? 0 : aligned(record->parts[part].size);
    return size;
}

/* A stack that is still in its ring counts too, as it may have to move. */
static size_t counted_size(const struct record *record)
{
    return stored_size(record) + MIN(record->parts[PART_STACK].size, USUAL_STACK_BYTES);
}

static size_t excess_size(const struct record *record)
{
    return MAX(record->parts[PART_STACK].size, USUAL_STACK_BYTES) - USUAL_STACK_BYTES;
}

#define block_each(each, block)                                                                    \
    for (const struct record *each = (const void *)(block)->bytes;                                 \
         (const uint8_t *)each < (block)->bytes + (block)->used;                                   \
         each = (const void *)((const uint8_t *)each + stored_size(each)))

static void free_blocks(struct block *block)
{
    while (block) {
        struct block *next = block->next;
        block_each (record, block)
            lease_return(record->lease);
        free(block);
        block = next;
    }
}

void queue_destroy(struct queue *queue)
{
    if (!queue)
        return;
    free_blocks(queue->filling);
    free_blocks(queue->first);
    free_blocks(queue->spare);
    shared_copy_release(queue->last_stack);
    pthread_mutex_destroy(&queue->lock);
    close(queue->wakeup);
    free(queue);
}

static struct block *take_block(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct block *block = queue->spare;
    if (block) {
        queue->spare = block->next;
        queue->spare_count--;
    }
    pthread_mutex_unlock(&queue->lock);
    if (!block)
        block = memory_resize(NULL, 1, sizeof *block);
    block->next = NULL;
    block->used = 0;
    return block;
}

/* A consumer that is behind gets only full blocks, so that the memory in use follows the bytes. */
static void hand_over(struct queue *queue, bool even_if_behind)
{
    pthread_mutex_lock(&queue->lock);
    bool is_handed = queue->filling && (even_if_behind || !queue->first);
    if (is_handed) {
        *(queue->first ? &queue->last->next : &queue->first) = queue->filling;
        queue->last = MOVE(queue->filling);
    }
    pthread_mutex_unlock(&queue->lock);
    if (is_handed)
        eventfd_write(queue->wakeup, 1);
}

static void store(struct queue *queue, const struct record *record)
{
    size_t size = stored_size(record);
    if (queue->filling && queue->filling->used + size > BLOCK_BYTES)
        hand_over(queue, true);
    if (!queue->filling)
        queue->filling = take_block(queue);
    struct record *copy = (struct record *)(queue->filling->bytes + queue->filling->used);
    uint8_t *next = (uint8_t *)copy + aligned(sizeof *record);
    *copy = *record;
    if (!copy->lease && copy->parts[PART_STACK].size)
        copy->lease = lease_of_shared_copy(copy->parts[PART_STACK], &queue->last_stack);
    copy->parts[PART_STACK].bytes = NULL;
    for (struct span *part = copy->parts; part < copy->parts + PART_COUNT; part++) {
        if (part == &copy->parts[PART_STACK] || !part->size)
            continue;
        part->bytes = memcpy(next, part->bytes, part->size);
        next += aligned(part->size);
    }
    queue->filling->used += size;
    atomic_fetch_add_explicit(queue->queued_bytes, counted_size(record), memory_order_relaxed);
    if (UNLIKELY(excess_size(record)))
        queue->excess_bytes += excess_size(record);
}

static bool is_tracking(const struct record *record)
{
    return record->kind == RECORD_MAP || record->kind == RECORD_COMM ||
           record->kind == RECORD_FORK || record->kind == RECORD_EXIT;
}

static void report_dropped_tracking(struct queue *queue)
{
    if (queue->dropped_tracking.lost.count)
        store(queue, &queue->dropped_tracking);
    queue->dropped_tracking.lost.count = 0;
}

void queue_push(struct queue *queue, const struct record *record)
{
    size_t queued = atomic_load_explicit(queue->queued_bytes, memory_order_relaxed);
    if (queued <= queue->max_bytes) {
        /* Before any sample that would go by the mappings of before the loss. */
        report_dropped_tracking(queue);
    } else if (is_tracking(record) && queued - queue->max_bytes > TRACKING_RESERVE_BYTES) {
        queue->dropped_tracking =
            (struct record){.kind = RECORD_LOST_TRACKING,
                            .time_ns = record->time_ns,
                            .cpu = -1,
                            .lost.count = queue->dropped_tracking.lost.count + 1};
        return;
    }
    bool has_room = queued + counted_size(record) <= queue->max_bytes / 4 * 3;
    if (record->kind != RECORD_SAMPLE ||
        (has_room && queue->excess_bytes + excess_size(record) <= queue->max_bytes)) {
        store(queue, record);
        return;
    }
    struct record shortened = *record;
    size_t kept = has_room ? USUAL_STACK_BYTES : SHORT_STACK_BYTES;
    shortened.lease = NULL;
    if (shortened.parts[PART_STACK].size > kept) {
        shortened.parts[PART_STACK].size = kept;
        shortened.sample.was_shortened = true;
    }
    if (queued + counted_size(&shortened) <= queue->max_bytes)
        store(queue, &shortened);
    else
        queue->dropped = (struct record){.kind = RECORD_LOST_IN_QUEUE,
                                         .time_ns = record->time_ns,
                                         .cpu = -1,
                                         .lost.count = queue->dropped.lost.count + 1};
    /* Last, as it may be all that keeps the bytes from being overwritten. */
    lease_return(record->lease);
}

void queue_publish(struct queue *queue, bool is_last)
{
    if (is_last)
        report_dropped_tracking(queue);
    if (queue->dropped.lost.count)
        store(queue, &queue->dropped);
    queue->dropped.lost.count = 0;
    hand_over(queue, is_last);
}

bool queue_is_backed_up(const struct queue *queue)
{
    return *queue->queued_bytes + queue->excess_bytes > queue->max_bytes / 4;
}

int queue_fd(const struct queue *queue)
{
    return queue->wakeup;
}

static void recycle(struct queue *queue, struct block *block)
{
    block->used = 0;
    pthread_mutex_lock(&queue->lock);
    if (queue->spare_count < MAX_SPARE_BLOCKS) {
        block->next = queue->spare;
        queue->spare = MOVE(block);
        queue->spare_count++;
    }
    pthread_mutex_unlock(&queue->lock);
    free(block);
}

void queue_consume(struct queue *queue, void (*each)(void *context, const struct record *record),
                   void *context)
{
    eventfd_t ignored;
    eventfd_read(queue->wakeup, &ignored);
    pthread_mutex_lock(&queue->lock);
    struct block *block = MOVE(queue->first);
    pthread_mutex_unlock(&queue->lock);
    while (block) {
        block_each (record, block) {
            each(context, record);
            atomic_fetch_sub_explicit(queue->queued_bytes, counted_size(record),
                                      memory_order_relaxed);
            if (UNLIKELY(excess_size(record)))
                queue->excess_bytes -= excess_size(record);
        }
        struct block *next = block->next;
        recycle(queue, block);
        block = next;
    }
}
