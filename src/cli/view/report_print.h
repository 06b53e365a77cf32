/* How `report` lays out its table and its trees. */
#pragma once

#include "report/flat.h"
#include "report/tree.h"

void report_print_table(const struct tally *tally, const struct measure *measure,
                        struct names *names, const struct flat_settings *settings);
/** The rows of all measures as one JSON object. */
void report_print_json(const struct tally *tally, const struct measures *measures,
                       struct names *names, const struct flat_settings *settings);
/** Branches below @p min_percent are left out. */
void report_print_tree(const struct tally *tally, const struct measure *measure,
                       struct names *names, const struct tree_settings *settings,
                       double min_percent);
/** The nodes of all measures' trees, depth first, as one JSON object. */
void report_print_tree_json(const struct tally *tally, const struct measures *measures,
                            struct names *names, const struct tree_settings *settings,
                            double min_percent);
