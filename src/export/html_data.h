/*
 * What the page draws, as bytes that web/model.js reads: sections, each with its size in front.
 *
 *   facts      JSON: see html_facts.h, and `Facts` in web/model.js
 *   names      of the functions, one a line
 *   functions  for each: kind, module
 *   climbs     for each node, depth first: how many levels its parent is above the last node
 *   frames     for each node: its function times two, plus one if it is inlined
 *   steps      for each cell: its node less that of the last cell in its lane
 *   bins, spans, samples, costs   for each cell
 *
 * Numbers are ULEB128. A lane is one thread under one measure. A cell is a lane's samples with one
 * stack in one run of time bins. Like goes with like, as that compresses best.
 */
#pragma once

#include "export/export.h"
#include "profile/summary.h"
#include "report/sample_log.h"
#include "report/wait_log.h"

/** How much the page is told. The self cost of a function holds at every detail. */
struct html_detail {
    uint32_t max_bins;
    uint32_t max_nodes; /* beyond which the callers of the rarest stacks are left out */
    bool rounds_costs;
};

struct html_data;

/** Name every stack. The arguments must outlive the data. */
struct html_data *html_data_create(const struct export_context *context,
                                   const struct sample_log *log, const struct wait_log *waits,
                                   const struct summary *summary);
void html_data_destroy(struct html_data *data);
DEFINE_OWNED(html_data)

/** Append the sections. Each call must ask for less detail than the last. */
void html_data_encode(struct html_data *data, const struct html_detail *detail, struct buffer *out);
