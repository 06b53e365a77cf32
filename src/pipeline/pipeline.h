/* The one way through for every source: records in time order go in, and samples with stacks come
 * out. */
#pragma once

#include "kernel/record.h"
#include "pipeline/code_registry.h"
#include "process/scope.h"
#include "profile/profile.h"

struct pipeline_settings {
    struct profile *profile;
    struct code_registry *registry;
    struct sink sink;
    uint16_t kernel_machine;   /* EM_* */
    bool is_live;              /* the processes run on this machine now, so /proc knows them */
    int clock;                 /* of live records */
    const struct scope *scope; /* of live processes; NULL for all */
    bool has_kernel_frames;
    struct late_names *late_names; /* or NULL */

    /* Of live records, as in struct source_settings. */
    bool only_counts, no_kernel_frames, no_user_frames, is_frugal;
    uint64_t proc_timeout_ms;
};

struct pipeline;

struct pipeline *pipeline_create(const struct pipeline_settings *settings);
void pipeline_destroy(struct pipeline *pipeline);
DEFINE_OWNED(pipeline)

/**
 * Read a running process from /proc now, in case it is gone by its first sample. Its binaries are
 * opened only then, unless @p is_sure_to_be_sampled.
 */
void pipeline_meet(struct pipeline *pipeline, int32_t pid, bool is_sure_to_be_sampled);
void pipeline_push(struct pipeline *pipeline, const struct record *record);
/** After profile_restart(): describe the living processes to the sink again. */
void pipeline_describe_again(struct pipeline *pipeline, bool with_cmdlines);
/** Let go of all that the registry owns. Binaries are found again as samples need them. */
void pipeline_drop_binaries(struct pipeline *pipeline);

/** The row that pipeline_add_event() adds. */
struct event pipeline_describe_event(struct profile *profile, const char *name,
                                     const struct perf_event_attr *attr, uint32_t position);
/** Add an event to a profile. @p position tells equal events of one source apart. */
event_id pipeline_add_event(struct profile *profile, const char *name,
                            const struct perf_event_attr *attr, uint32_t position);
