#include "inprocess/heap_sampling.h"

#include "inprocess/heap_messages.h"
#include "inprocess/heap_recorder.h"
#include "inprocess/sampler_clock.h"
#include "inprocess/sampler_writer.h"

#include <errno.h>

enum { FRACTION_BITS = 24, LN_2 = 11629080 /* with those bits */ };

__thread size_t heap_countdown;

static __thread __attribute__((tls_model("initial-exec"))) struct {
    uint64_t random_state;
    uint64_t interval; /* for which the last distance was drawn */
    uint64_t rest;     /* of that distance, beyond the countdown */
} thread;

/* SplitMix64. */
static uint64_t next_random(void)
{
    uint64_t value = thread.random_state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

/* -ln(@p random / 2^64), without floating point: the program may trap on it, or read its flags. */
static uint64_t negative_log(uint64_t random)
{
    unsigned zeros = __builtin_clzll(random | 1);
    uint64_t mantissa = random << zeros >> 32, fraction = 0;
    /* Each squaring gives a binary digit of the logarithm. */
    for (int i = 0; i < FRACTION_BITS; i++) {
        mantissa = mantissa * mantissa >> 31;
        fraction = fraction << 1 | mantissa >> 32;
        mantissa >>= mantissa >> 32;
    }
    return (((uint64_t)(zeros + 1) << FRACTION_BITS) - fraction) * LN_2 >> FRACTION_BITS;
}

/* Exponential, so a block of size s is sampled with 1 - exp(-s / mean), whatever went before. */
static uint64_t draw_distance(void)
{
    return (thread.interval * negative_log(next_random()) >> FRACTION_BITS) + 1;
}

bool heap_decide(size_t size)
{
    size_t overshoot = -heap_countdown;
    uint64_t interval = heap_recorder_interval(), former_interval = thread.interval;
    thread.interval = interval;
    if (interval <= 1) {
        heap_countdown = interval ? 0 : HEAP_STRIDE;
        return interval && !sampler_is_at_work;
    }
    if (interval != former_interval) {
        thread.random_state = sampler_clock_ns(CLOCK_MONOTONIC) ^ (uint64_t)(uintptr_t)&thread
                                                                      << 24;
        thread.rest = draw_distance();
        overshoot = size;
    }
    bool is_sampled = thread.rest <= overshoot;
    uint64_t distance = is_sampled ? draw_distance() : thread.rest - overshoot;
    heap_countdown = distance < HEAP_STRIDE ? distance : HEAP_STRIDE;
    thread.rest = distance - heap_countdown;
    return is_sampled && !sampler_is_at_work;
}

void heap_sampling_restart(void)
{
    heap_countdown = thread.interval = 0;
}

bool heap_sampling_is_on(void)
{
    return heap_recorder_interval() && !sampler_is_at_work;
}

void heap_note_allocation(uintptr_t address, size_t size)
{
    int saved_errno = errno;
    /* One that is still there was freed by a function that we do not know. */
    heap_note_free(heap_blocks_take(address));
    sampler_is_at_work = true;
    struct sampler_heap_change change = {.size = size, .block = heap_number_block()};
    if (heap_messages_are_wanted()) {
        if (!heap_blocks_add(address, change.block))
            sampler_joined_channel()->lost_samples++;
        else if (!heap_send_with_stack(SAMPLER_ALLOCATED, &change))
            heap_blocks_take(address);
    }
    sampler_is_at_work = false;
    errno = saved_errno;
}

void heap_note_free(uint32_t block)
{
    if (!block)
        return;
    int saved_errno = errno;
    if (heap_messages_are_wanted())
        heap_send(SAMPLER_FREED, &(struct sampler_heap_change){.block = block});
    errno = saved_errno;
}

void heap_restore(uintptr_t address, uint32_t block)
{
    int saved_errno = errno;
    bool was_at_work = sampler_is_at_work;
    sampler_is_at_work = true;
    if (block)
        heap_blocks_add(address, block);
    sampler_is_at_work = was_at_work;
    errno = saved_errno;
}
