/* The tables that lead from an offset in bytecode or in machine code to the source. */
#pragma once

#include "runtime/v8_layout.h"

enum { V8_NOT_INLINED = -1, V8_NO_POSITION = -1, V8_MAX_INLINING_DEPTH = 64 };

struct v8_source_position {
    int32_t script_offset; /* or V8_NO_POSITION */
    int32_t inlining;      /* an index among the code's inlined calls, or V8_NOT_INLINED */
};

struct v8_position {
    int32_t code_offset; /* where it starts to hold */
    struct v8_source_position source;
};

struct v8_baseline_position {
    uint32_t code_offset;
    int32_t bytecode_offset;
};

typedef VECTOR(struct v8_position) v8_position_list;
typedef VECTOR(struct v8_baseline_position) v8_baseline_position_list;

/** From the bits of V8's SourcePosition. */
struct v8_source_position v8_source_position_decode(uint64_t bits);
/** A damaged table gives none. */
void v8_positions_decode(struct span table, v8_position_list *out);
struct v8_source_position v8_positions_find(const v8_position_list *positions, int32_t code_offset);

/** None unless @p table has an entry for each instruction of @p bytecode. */
void v8_baseline_positions_decode(const struct v8_layout *layout, struct span table,
                                  struct span bytecode, v8_baseline_position_list *out);
/** The offset in the bytecode, or -1 in the prologue. */
int32_t v8_baseline_positions_find(const v8_baseline_position_list *positions,
                                   uint32_t code_offset);
