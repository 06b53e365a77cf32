/*
 * Maglev writes a table of source positions only for V8's own profiler. But it notes the position
 * of each exit to the deoptimiser, and every call that can throw and every check has such an exit.
 */
#pragma once

#include "runtime/v8_objects.h"
#include "runtime/v8_positions.h"

/** An instruction that leads to an exit. */
struct v8_deopt_point {
    uint64_t end; /* an offset in the code */
    uint32_t exit;
};

typedef VECTOR(struct v8_deopt_point) v8_deopt_point_list;
typedef VECTOR(struct v8_source_position) v8_source_position_list;

/** Add the calls that have an exit, from the safepoint table at @p address. */
void v8_maglev_calls(const struct v8_heap *heap, uint64_t address, v8_deopt_point_list *out);
/**
 * Make up the table. Between two points, it has only the inlined calls that both are within.
 * @p calls has the place of each inlined call, and @p points is put in order.
 */
void v8_maglev_positions(struct span relocations, const v8_source_position_list *calls,
                         v8_deopt_point_list *points, v8_position_list *out);
