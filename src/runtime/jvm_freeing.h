/*
 * Whether what a sample was running can have been freed since. HotSpot soon puts other code or
 * another class at such an address, and nothing in the sample tells the two apart. But it counts
 * the work that frees them, so what is read while those counters stand still is what was there.
 */
#pragma once

#include "runtime/jvm_layout.h"

enum jvm_counter {
    JVM_CLASS_UNLOADS,
    JVM_CODE_CYCLES,  /* traversals of the sweeper; or from version 20, the epoch of marking */
    JVM_SWEEPER_RUNS, /* it grows whenever that thread has run. Those before are in memory. */
    JVM_COUNTER_COUNT
};

struct jvm_counts {
    uint64_t seen_ns;
    uint64_t values[JVM_COUNTER_COUNT];
};

struct jvm_freeing {
    struct process_memory memory; /* its own pages, which are read anew at other times */
    bool has_sweeper;
    /* A stripped library hides the count of sweeps, but there is none unless their thread runs. */
    bool watches_sweeper;
    int32_t pid, sweeper_tid;
    uint64_t sweeper_read_ns;
    uint64_t next_search_ns, search_pause_ns; /* while that has not been found */
    uint64_t addresses[JVM_SWEEPER_RUNS];
    uint8_t sizes[JVM_SWEEPER_RUNS];
    /* Each change that was seen, oldest first. */
    VECTOR(struct jvm_counts) history;
};

void jvm_freeing_init(struct jvm_freeing *freeing, const struct runtime_process *process,
                      const struct jvm_layout *layout);
void jvm_freeing_deinit(struct jvm_freeing *freeing);

/** Have the counters as they were at some time after @p time_ns, while the process lives. */
void jvm_freeing_update(struct jvm_freeing *freeing, uint64_t time_ns);
/** The same for only what jvm_freeing_kept_classes() needs. */
void jvm_freeing_update_classes(struct jvm_freeing *freeing, uint64_t time_ns);
/** Whether a class, or compiled code, that ran at @p time_ns was still there at the last update. */
bool jvm_freeing_kept_classes(const struct jvm_freeing *freeing, uint64_t time_ns);
bool jvm_freeing_kept_code(const struct jvm_freeing *freeing, uint64_t time_ns);
