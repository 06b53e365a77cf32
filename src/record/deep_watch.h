/*
 * Watches the threads whose stacks outgrow the kernel's copy, and gathers their lineage: from their
 * samples, and from looks at their live stacks, which show callers that no sample can.
 */
#pragma once

#include "record/lineage.h"
#include "record/stacker.h"

enum { BLIND_SPELLS = 8 };

struct deep_watch {
    struct framer *framer;
    const struct processes *processes;
    int clock; /* of samples */
    uint64_t look_period_ns;

    struct lineage lineage;
    struct map threads;   /* by tid */
    uint64_t due_ns;      /* monotonic: when to look next */
    uint64_t last_cpu_ns; /* that a round of looks took */
    uint64_t round_ns;    /* the time of the last round, by the clock of samples */
    struct blind_spell {
        uint64_t start_ns, end_ns;
    } blind_spells[BLIND_SPELLS];         /* the last times without looks */
    uint64_t blind_count, blind_until_ns; /* the latter stands for all earlier ones */
    unsigned random;
    struct buffer memory;
    VECTOR(struct level) levels;
    struct unwound *unwound;
};

/** Forget everything. It stays usable. */
void deep_watch_deinit(struct deep_watch *watch);

/** Whether samples of this thread are wanted even if they are not cut. */
static inline bool deep_watch_has(const struct deep_watch *watch, int32_t tid)
{
    return watch->threads.count && map_get(&watch->threads, (uint32_t)tid);
}

/** Learn from a sample that unwinds as @p input. Returns its outermost frame. */
struct level deep_watch_add(struct deep_watch *watch, const struct task *task,
                            const struct record *sample, const struct unwind_input *input);
/** Look at the live stacks, if it is time. Returns the monotonic time of the next look. */
uint64_t deep_watch_step(struct deep_watch *watch);
/** As lineage_extend(), for a thread that has been looked at often enough. */
bool deep_watch_extend(const struct deep_watch *watch, int32_t tid, struct level level,
                       uint64_t time_ns, frame_list *frames);
