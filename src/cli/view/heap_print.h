/* What a report has for the heap's events beyond any other's: bytes, errors and allocations. */
#pragma once

#include "base/json.h"
#include "report/tally.h"

#define HEAP_COLUMN_TITLES "     Bytes      Error Allocations"

void heap_print_columns(struct weight weight);
/** It follows the bytes in a measure's heading. */
void heap_print_total(struct weight total);
void heap_add_json_keys(json_t *row, struct weight self, struct weight total);
