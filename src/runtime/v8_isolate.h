/* One isolate, which in Node is one thread: gives names to its JavaScript frames. */
#pragma once

#include "runtime/mixed_walk.h"
#include "runtime/v8_builtin_list.h"
#include "runtime/v8_code.h"
#include "runtime/v8_frame.h"
#include "runtime/v8_recent_calls.h"

struct v8_isolate {
    struct v8_scripts scripts;
    struct v8_functions functions;
    struct v8_codes codes;
    struct v8_recent_calls recent;
    struct v8_builtin_copy builtin_copy;
    bool has_sought_copy;

    struct v8_census before, after; /* the sample */
    uint64_t census_ns;             /* when the latter began */
    uint64_t oldest_page_ns;        /* that may be used */
    bool is_in_doubt;               /* and so is what has been read since that census */
    int32_t last_id_at_deaths;      /* of the latest census that found any */
    int32_t last_trusted_script;    /* later ones may have taken the place of what a sample ran */
};

struct v8_isolate *v8_isolate_create(const struct v8_heap *heap, const struct arch *arch,
                                     struct managed_functions *names);
void v8_isolate_destroy(struct v8_isolate *isolate);
/** @p root_register is 0 where it is not known. */
void v8_isolate_begin_sample(struct v8_isolate *isolate, uint64_t root_register,
                             uint64_t sample_ns);
/** It takes back the names that have come into doubt. */
void v8_isolate_end_sample(struct v8_isolate *isolate, struct mixed_walk *mixed);

/** For a whole frame of compiled code that has made a call: false unless that was lately seen. */
bool v8_isolate_add_recent(struct v8_isolate *isolate, struct mixed_walk *mixed,
                           const struct v8_frame *frame);
/* Each adds one frame, which is unnamed on doubt, and first any that were inlined into it. */
void v8_isolate_add_interpreted(struct v8_isolate *isolate, struct mixed_walk *mixed,
                                const struct v8_frame *frame);
void v8_isolate_add_without_code(struct v8_isolate *isolate, struct mixed_walk *mixed,
                                 const struct v8_frame *frame);
void v8_isolate_add_compiled(struct v8_isolate *isolate, struct mixed_walk *mixed,
                             const struct v8_frame *frame, const struct v8_code *code);
