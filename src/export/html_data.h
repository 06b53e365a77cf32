/*
 * What the page draws, as bytes that web/model.js reads: sections, each with its size in front.
 *
 *   facts      JSON: see html_facts.h, and `Facts` in web/model.js
 *   names      for each function: a line with its name as `report` has it, and one with its whole
 *              name, which is empty if it is the same
 *   functions  for each: kind, module
 *   places     for each: its function times two, plus one if it is inlined; file or 0; line
 *   climbs     for each node, depth first: how many levels its parent is above the last node
 *   nodes      for each: its place
 *   steps      for each cell: its node less that of the last cell in its lane
 *   bins, spans, samples, costs   for each cell
 *
 * Numbers are ULEB128. A place is a line of a function. A lane is one thread under one measure. A
 * cell is a lane's samples with one stack in one run of time bins. Like goes with like, as that
 * compresses best.
 */
#pragma once

#include "export/export.h"
#include "report/sample_log.h"
#include "report/wait_log.h"

/** How much the page is told. The self cost of a function and of a line holds at every detail. */
struct html_detail {
    uint32_t max_bins;
    uint32_t max_nodes; /* beyond which the callers of the rarest stacks are left out */
    bool rounds_costs;
    bool keeps_callers_lines; /* if the tree then has half of `max_nodes` at most */
};

struct html_data;

/** Name every stack. The arguments must outlive the data. */
struct html_data *html_data_create(const struct export_context *context,
                                   const struct sample_log *log, const struct wait_log *waits);
void html_data_destroy(struct html_data *data);
DEFINE_OWNED(html_data)

/** Append the sections. Each call must ask for less detail than the last. */
void html_data_encode(struct html_data *data, const struct html_detail *detail, struct buffer *out);
