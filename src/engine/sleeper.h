/* One thread's time off the CPU, and the stack that is kept for it. */
#pragma once

#include "engine/owed_time.h"
#include "engine/stack_reader.h"
#include "perf/record.h"

enum sleep_state {
    AWAKE,
    BLOCKED,
    PREEMPTED,
    NEWBORN,          /* it has yet to run, and may be no target */
    PRESUMED_BLOCKED, /* until /proc says */
    EXITING,
};

/** What the eBPF programs or a tracepoint have said of a wait. */
struct wait_ending {
    struct wait_record record;
    double share;      /* of the thread's owed time, for which it stands */
    uint64_t woken_ns; /* by the tracepoint, or 0 */
    bool stack_follows;
};

struct sleeper {
    int32_t pid, tid, cpu;
    enum sleep_state state;
    uint64_t start_ns;   /* of its wait */
    uint64_t since_ns;   /* its time before this is passed on */
    uint64_t arrived_ns; /* not 0 while a wait that has ended is held for its stack */
    struct wait_ending ending;
    owed_time owed_blocked, owed_preempted;
    uint64_t stackless_ns; /* when it last had a sample of a kind that never has a stack */

    uint64_t running_ns; /* it runs, and its time before this is in `unsampled_ns`; or 0 */
    int64_t unsampled_ns;
    uint64_t sampled_ns; /* of its last sample of a clock, or its birth */

    bool has_stack, is_listed, is_being_read;
    uint64_t read_start_ns, read_end_ns; /* 0 for a stack from the kernel */
    struct record sample;                /* its parts are in `bytes` */
    struct buffer bytes;
};

void sleeper_destroy(struct sleeper *sleeper);
/** Keep a copy of the kernel's @p sample, for the wait that begins or has just ended. */
void sleeper_keep_sample(struct sleeper *sleeper, const struct record *sample);
/** Keep a stack for whichever wait turns out to have lasted all through the read. */
void sleeper_keep_read(struct sleeper *sleeper, const struct stack_read *read);
/** Whether its stack is that of its wait, if that lasts until @p end_ns. */
bool sleeper_has_stack(const struct sleeper *sleeper, uint64_t end_ns);
/** Its wait has ended at @p time_ns. A stack that was read later is kept. */
void sleeper_wake(struct sleeper *sleeper, uint64_t time_ns);
/** As /proc spells it. */
char sleeper_read_state(const struct sleeper *sleeper);
