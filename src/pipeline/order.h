/*
 * The first stage: applies records, in time order, to the processes and their mappings. Each sample
 * goes into a batch with a snapshot of the mappings of its moment.
 */
#pragma once

#include "pipeline/generated_code.h"
#include "pipeline/live_processes.h"
#include "pipeline/managed_stacks.h"
#include "pipeline/missing_vdso.h"
#include "pipeline/raw_batch.h"
#include "pipeline/ticks.h"

struct order {
    struct profile *profile;
    struct code_registry *registry;
    struct raw_batch *batch; /* the one to add to, which its owner sets and keeps from being full */

    struct processes processes;
    struct live_processes *live; /* NULL for the records of a file */
    struct missing_vdsos missing_vdsos;
    struct generated_code generated_code;
    struct managed_stacks managed_stacks;
    struct ticks ticks;
    int64_t clock_bias; /* a record's time plus this is by Sonde's own clock */
    bool has_clock_bias;
    uint64_t now_ns; /* the time of the last record */
};

/** @p live is NULL for the records of a file. */
void order_init(struct order *order, struct profile *profile, struct code_registry *registry,
                const struct live_settings *live, uint16_t kernel_machine);
void order_deinit(struct order *order);

/** It takes over the lease of @p record. */
void order_add(struct order *order, const struct record *record);

/* As the pipeline's functions of these names. */
void order_meet(struct order *order, int32_t pid, bool is_sure_to_be_sampled);
void order_describe_again(struct order *order, bool with_cmdlines);
void order_drop_binaries(struct order *order);
