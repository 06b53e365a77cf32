/* The one way through for every source: records in time order go in, and samples with stacks come
 * out. */
#pragma once

#include "kernel/record.h"
#include "profile/profile.h"
#include "record/knowledge.h"

struct pipeline_settings {
    struct profile *profile;
    struct knowledge *knowledge;
    struct sink sink;
    uint16_t kernel_machine; /* EM_* */
    bool is_live;            /* the processes run on this machine now, so /proc knows them */
    int clock;               /* of live records */
};

struct pipeline;

struct pipeline *pipeline_create(const struct pipeline_settings *settings);
void pipeline_destroy(struct pipeline *pipeline);
DEFINE_OWNED(pipeline)

void pipeline_push(struct pipeline *pipeline, const struct record *record);
/** Start the profile's next segment, and describe the living processes to the sink again. */
void pipeline_restart(struct pipeline *pipeline);

/** Add an event to a profile. @p position tells equal events of one source apart. */
event_id pipeline_add_event(struct profile *profile, const char *name,
                            const struct perf_event_attr *attr, uint32_t position);
