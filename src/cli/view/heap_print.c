#include "cli/view/heap_print.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>

/* Two standard deviations, so the truth is within it about 19 times in 20. */
static uint64_t error_of(struct weight weight)
{
    return MIN(round(2 * sqrt(weight.variance)), 1e18);
}

void heap_print_columns(struct weight weight)
{
    printf("%10s %10s %11" PRIu64, unit_format(UNIT_BYTES, weight.period).text,
           unit_format(UNIT_BYTES, error_of(weight)).text, weight.allocations);
}

void heap_print_total(struct weight total)
{
    if (error_of(total))
        printf(" +- %s", unit_format(UNIT_BYTES, error_of(total)).text);
    printf(", %s%" PRIu64 " allocation%s,", error_of(total) ? "about " : "", total.allocations,
           text_plural(total.allocations));
}

void heap_add_json_keys(json_t *row, struct weight self, struct weight total)
{
    json_object_update_new(
        row, json_pack("{so so so so}", "self_allocations", json_count(self.allocations),
                       "total_allocations", json_count(total.allocations), "self_error",
                       json_count(error_of(self)), "total_error", json_count(error_of(total))));
}
