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

#include "export/html_data.h"

/** Append the sections. Each call must ask for less detail than the last. */
void html_encode(struct html_data *data, const struct html_detail *detail, struct buffer *out);
