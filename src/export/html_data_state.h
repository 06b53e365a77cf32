/* What html_data.c gathers and reduces, and html_encode.c encodes. */
#pragma once

#include "export/html_data.h"
#include "report/call_paths.h"

struct interval {
    uint64_t start_ns, end_ns;
};

struct lane_key {
    uint32_t measure, thread;
};

struct thread_key {
    int32_t pid, tid;
};

/** Where a sample of the log belongs. */
struct sample_slot {
    uint32_t lane, leaf;
};

struct html_data {
    const struct export_context *context;
    const struct sample_log *log;
    const struct wait_log *waits;
    struct measures measures;
    struct call_paths paths;
    ROW_SET(struct thread_key) threads;
    VECTOR(thread_id) last_names; /* by thread */
    ROW_SET(struct lane_key) lanes;
    struct sample_slot *slots;
    VECTOR(uint64_t) quanta; /* by measure: what divides all its costs */
    uint64_t start_ns, end_ns, elided_samples;
    bool has_callers_lines;
};

/** What the page weighs @p weight as. */
uint64_t html_data_cost(const struct html_data *data, uint32_t measure, struct weight weight);
/** When a sample was. One without a time was at all times. */
struct interval html_data_interval(const struct html_data *data,
                                   const struct logged_sample *sample);
/** By node: the shares of all measures below it, added up; 0 where no sample is. Free it. */
float *html_data_importance(const struct html_data *data);
/** Leave out of the tree what @p detail has no room for. */
void html_data_reduce(struct html_data *data, const struct html_detail *detail);
