/* How `report --across` lays out its table. */
#pragma once

#include "report/spread.h"

void spread_print_table(const struct tally *tally, const struct measure *measure,
                        struct names *names, enum spread_across across,
                        const struct flat_settings *settings);
/** The rows of all measures as one JSON object. */
void spread_print_json(const struct tally *tally, const struct measures *measures,
                       struct names *names, enum spread_across across,
                       const struct flat_settings *settings);
/** Where much of @p measure is the waiting of a parallel job, say how to see its imbalance. */
void spread_print_hint(const struct tally *tally, const struct measure *measure);
