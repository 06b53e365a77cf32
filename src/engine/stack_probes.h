/*
 * Chooses the blocked threads whose stacks are read from outside: all that have waited for a while
 * without one, and a few of the others at moments that have nothing to do with their waits.
 */
#pragma once

#include "base/map.h"
#include "engine/sleeper.h"
#include "os/proc.h"

struct stack_probes_settings {
    const struct map *sleepers; /* by tid */
    int clock;
    size_t stack_bytes; /* 0 if no stacks are wanted */
    uint64_t period_ns;
    bool probes_short_waits;
};

struct stack_probes {
    struct stack_probes_settings settings;
    struct stack_reader *reader;
    id_list presumed, without_stack;
    uint64_t due_ns;
    unsigned seed;
};

void stack_probes_init(struct stack_probes *probes, const struct stack_probes_settings *settings);
void stack_probes_deinit(struct stack_probes *probes);

/** @p sleeper has blocked without a stack, or is presumed to have. */
void stack_probes_add(struct stack_probes *probes, struct sleeper *sleeper);
/** Ask for the stacks that are due, or with @p is_last for all. True if more are due at once. */
bool stack_probes_request(struct stack_probes *probes, bool is_last);
/** Take the stacks that have been read since. True if more can be expected. */
bool stack_probes_collect(struct stack_probes *probes);
