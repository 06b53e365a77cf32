/*
 * A stand-in for libart.so: the two lists that ART keeps for debuggers, with its layouts and its
 * order of writes. -DANDROID_9 gives those of Android 9 and 10.
 */
#include "art_runtime.h"

#include "spin.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Android's heap has a tag in each pointer, which aarch64 ignores. */
#ifdef __aarch64__
#define TAGGED(pointer) ((void *)((uintptr_t)(pointer) | UINT64_C(0xb4) << 56))
#else
#define TAGGED(pointer) (pointer)
#endif

struct entry {
    struct entry *_Atomic next;
    struct entry *previous;
    const void *file;
    uint64_t size, timestamp;
#ifndef ANDROID_9
    _Atomic uint32_t seqlock;
#endif
};

#ifdef ANDROID_9
#define MAGIC "Android1"
#define FLIP(entry) (void)0
#else
#define MAGIC "Android2"
#define FLIP(entry) (entry)->seqlock++
#endif

struct descriptor {
    uint32_t version, action;
    struct entry *relevant;
    struct entry *_Atomic head;
    char magic[8];
    uint32_t flags, own_size, entry_size;
    _Atomic uint32_t seqlock;
    uint64_t timestamp;

    struct entry *tail, *spare;
};

#define EMPTY                                                                                      \
    {                                                                                              \
        .version = 1, .magic = MAGIC, .own_size = offsetof(struct descriptor, tail),               \
        .entry_size = sizeof(struct entry), .timestamp = 1                                         \
    }
struct descriptor __jit_debug_descriptor = EMPTY, __dex_debug_descriptor = EMPTY;

static struct descriptor *descriptor_of(enum list list)
{
    return list == DEX ? &__dex_debug_descriptor : &__jit_debug_descriptor;
}

/* The zygote has a descriptor of its own, so an app's shows nothing of what it does. */
static void begin_action(enum list list, struct entry *entry, uint32_t action)
{
    struct descriptor *descriptor = descriptor_of(list);
    if (list == ZYGOTE)
        return;
    descriptor->seqlock++;
    descriptor->relevant = entry;
    descriptor->action = action;
}

static void end_action(enum list list, uint64_t timestamp)
{
    if (list == ZYGOTE)
        return;
    descriptor_of(list)->timestamp = timestamp;
    descriptor_of(list)->seqlock++;
}

static uint64_t next_timestamp(const struct descriptor *descriptor)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t ns = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
    return ns > descriptor->timestamp ? ns : descriptor->timestamp + 1;
}

static struct entry *take_entry(struct descriptor *descriptor)
{
    struct entry *entry = descriptor->spare;
    if (entry) {
        descriptor->spare = entry->next;
        return entry;
    }
    entry = TAGGED(calloc(1, sizeof *entry));
    FLIP(entry);
    return entry;
}

struct entry *art_add(enum list list, const void *file, size_t size)
{
    struct descriptor *descriptor = descriptor_of(list);
    struct entry *entry = take_entry(descriptor), *next = list == ZYGOTE ? NULL : descriptor->head;
    entry->file = list == DEX || !size ? file : TAGGED(memcpy(malloc(size), file, size));
    entry->size = size;
    entry->timestamp = next_timestamp(descriptor);
    begin_action(list, entry, 1);
    entry->next = next;
    entry->previous = next ? next->previous : descriptor->tail;
    FLIP(entry);
    *(next ? &next->previous : &descriptor->tail) = entry;
    *(entry->previous ? &entry->previous->next : &descriptor->head) = entry;
    end_action(list, entry->timestamp);
    return entry;
}

void art_remove(enum list list, struct entry *entry)
{
    struct descriptor *descriptor = descriptor_of(list);
    begin_action(list, entry, 2);
    *(entry->next ? &entry->next->previous : &descriptor->tail) = entry->previous;
    *(entry->previous ? &entry->previous->next : &descriptor->head) = entry->next;
    end_action(list, next_timestamp(descriptor));
    FLIP(entry);
    if (list != DEX)
        free((void *)((uintptr_t)entry->file & (uintptr_t)(UINT64_MAX >> 8)));
    entry->file = NULL;
    entry->next = descriptor->spare;
    descriptor->spare = entry;
}

KEPT void art_quick_invoke_stub(const struct step *step)
{
    step[1].run(step + 1);
    STAY();
}
