/*
 * Records on their way from the thread that drains rings to the one that unwinds. As it fills it
 * shortens stack copies, then drops samples and counts them. Mappings and processes have a
 * reserve beyond its limit, and go last.
 */
#pragma once

#include "base/error.h"
#include "perf/record.h"

#include <stdatomic.h>

struct queue;

MUST_CHECK struct error *queue_create(size_t max_bytes, struct queue **out);
/** Before its first use: let its limit apply to the bytes of all queues that share the count. */
void queue_share_count(struct queue *queue, atomic_size_t *queued_bytes);
void queue_destroy(struct queue *queue);
DEFINE_OWNED(queue)

/** The producer: take over the lease of a record, if it has one, and copy all else of it. */
void queue_push(struct queue *queue, const struct record *record);
/** The producer: hand over what was pushed. Unless @p is_last, that may wait for the next call. */
void queue_publish(struct queue *queue, bool is_last);

/** The producer, if it can wait: whether it should, so that no sample is shortened or dropped. */
bool queue_is_backed_up(const struct queue *queue);

/** The consumer: readable when there are records. */
int queue_fd(const struct queue *queue);
/** The consumer: pass on all that has been published. @p each takes over the leases. */
void queue_consume(struct queue *queue, void (*each)(void *context, const struct record *record),
                   void *context);
