/*
 * The one way through for every source: records in time order go in, and samples with stacks come
 * out. It passes batches through three stages: order, unwind and resolve. Only the second runs on
 * other threads, and what the caller's thread does, and in what order, never depends on them.
 */
#pragma once

#include "pipeline/code_registry.h"
#include "pipeline/late_names.h"
#include "pipeline/live_processes.h"

struct pipeline_settings {
    struct profile *profile;
    struct code_registry *registry;
    struct sink sink;
    uint16_t kernel_machine;          /* EM_* */
    size_t jobs;                      /* threads that unwind; 0 for as many as the load needs */
    const struct live_settings *live; /* NULL for the records of a file */
    struct late_names *late_names;    /* NULL where names cannot follow their frames */
};

struct pipeline;

struct pipeline *pipeline_create(const struct pipeline_settings *settings);
/** It must have been flushed. */
void pipeline_destroy(struct pipeline *pipeline);
DEFINE_OWNED(pipeline)

/**
 * It takes over the lease of @p record, which has one if it has a stack copy. The sink gets what
 * comes of a record later, by pipeline_flush() at the latest.
 */
void pipeline_push(struct pipeline *pipeline, const struct record *record);
void pipeline_flush(struct pipeline *pipeline);

/* These are for live records. They find the pipeline flushed, and leave it so. */

/**
 * Read a running process from /proc now, in case it is gone by its first sample. Its binaries are
 * opened only then, unless @p is_sure_to_be_sampled.
 */
void pipeline_meet(struct pipeline *pipeline, int32_t pid, bool is_sure_to_be_sampled);
/** After profile_restart(): describe the living processes to the sink again. */
void pipeline_describe_again(struct pipeline *pipeline, bool with_cmdlines);
/** Let go of all that the registry owns. Binaries are found again as samples need them. */
void pipeline_drop_binaries(struct pipeline *pipeline);
