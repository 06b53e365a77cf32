/* Turns the heap's messages into records, and measures the RSS of the processes that send them. */
#pragma once

#include "engine/queue.h"
#include "inprocess/sampler_channel.h"
#include "profile/heap_events.h"

struct heap_reader;

/** It adds the heap's events to @p profile, which it does not keep. */
struct heap_reader *heap_reader_create(struct queue *queue, struct profile *profile,
                                       uint64_t interval);
void heap_reader_destroy(struct heap_reader *reader);

/** For each message, of any @p kind. @p record has its thread and time, and its stack if any. */
void heap_reader_deliver(struct heap_reader *reader, uint32_t kind,
                         const struct sampler_message *message, struct record *record);
/** After each drain. Only one that @p has_drained_all shows that a process has no more to say. */
void heap_reader_measure(struct heap_reader *reader, uint64_t time_ns, bool has_drained_all);
/** Whether a process is so young that it should be measured often, as it may not last. */
bool heap_reader_has_newcomer(const struct heap_reader *reader);
/** The most that any one process was seen to have: resident, or allocated in all. */
uint64_t heap_reader_largest_process(const struct heap_reader *reader);
