/* The page's samples, by thread and in a call tree that is reduced until the page is small. */
#pragma once

#include "export/export.h"
#include "report/call_paths.h"
#include "report/sample_log.h"
#include "report/wait_log.h"

/** How much the page is told. The self cost of a function and of a line holds at every detail. */
struct html_detail {
    uint32_t max_bins;
    uint32_t max_nodes; /* beyond which the callers of the rarest stacks are left out */
    bool rounds_costs;
    bool keeps_callers_lines; /* if the tree then has half of `max_nodes` at most */
};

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

/** Name every stack. The arguments must outlive the data. */
struct html_data *html_data_create(const struct export_context *context,
                                   const struct sample_log *log, const struct wait_log *waits);
void html_data_destroy(struct html_data *data);
DEFINE_OWNED(html_data)

/** What the page weighs @p weight as. */
uint64_t html_data_cost(const struct html_data *data, uint32_t measure, struct weight weight);
/** When a sample was. One without a time was at all times. */
struct interval html_data_interval(const struct html_data *data,
                                   const struct logged_sample *sample);
/** By node: the shares of all measures below it, added up; 0 where no sample is. Free it. */
float *html_data_importance(const struct html_data *data);
/** Leave out of the tree what @p detail has no room for. */
void html_data_reduce(struct html_data *data, const struct html_detail *detail);
