/* The JavaScript functions of one isolate, by their SharedFunctionInfo or their bytecode. */
#pragma once

#include "base/clock.h"
#include "runtime/managed_functions.h"
#include "runtime/v8_positions.h"
#include "runtime/v8_scripts.h"

/*
 * Another function does not get both the code's address and the closure's by chance, so such a pair
 * needs no new check. But V8 may have made the function's source positions meanwhile.
 */
#define V8_PAIR_HOLDS_NS (500 * NS_PER_MS)

/** Zero is one that has no name. */
struct v8_function {
    managed_function_id id;
    uint32_t first_line;
    const struct v8_script *script;
    uint64_t shared;  /* where its SharedFunctionInfo was */
    uint64_t seen_ns; /* it had been compiled by then */
};

/** The last time that an object was found as Sonde keeps it. */
struct v8_check {
    uint64_t time_ns;
    uint64_t closure; /* of a frame that ran it; or 0 */
};

enum { V8_BYTECODE_HEADER_BYTES = 40 };

struct v8_bytecode {
    struct v8_function function;
    v8_position_list positions; /* V8 makes them only for a stack trace or an optimiser */
    struct v8_check check;
    uint8_t header[V8_BYTECODE_HEADER_BYTES];
};

/** Set the first three fields, and leave the rest zero. */
struct v8_functions {
    const struct v8_heap *heap;
    struct v8_scripts *scripts;
    struct managed_functions *names;

    struct map bytecodes; /* by address */
    struct map owners;    /* the SharedFunctionInfo of all bytecode, at the last survey */
    uint64_t surveyed_ns, next_survey_ns;
    size_t kept_bytes;
    bool has_met_new; /* a function, since its user last cleared this */
};

/**
 * For an object that has moved since a sample, or whose process is gone: whether it is what the
 * sample ran. Long after its check, another may have come and gone in its place.
 */
bool v8_check_still_holds(const struct v8_check *check, uint64_t closure, uint64_t sample_ns);

struct v8_function v8_function_read(struct v8_functions *functions, uint64_t shared);
/** The line of @p script_offset, or else the function's first. */
uint32_t v8_function_line(const struct v8_function *function, int32_t script_offset);
/** The SharedFunctionInfo that a JSFunction has, or had before it moved; or else any word. */
uint64_t v8_closure_shared(const struct v8_heap *heap, uint64_t closure);
/** The bytecode in @p holder, which is that itself, baseline code or InterpreterData; or 0. */
uint64_t v8_bytecode_in(const struct v8_heap *heap, uint64_t holder);

/**
 * What ran at @p sample_ns from the BytecodeArray at @p address, or NULL. Bytecode does not point
 * to its function, so @p closure is a hint, which counts only if it leads to that very bytecode.
 * Valid until the next call.
 */
const struct v8_bytecode *v8_functions_find_bytecode(struct v8_functions *functions,
                                                     uint64_t address, uint64_t closure,
                                                     uint64_t sample_ns);
void v8_functions_forget(struct v8_functions *functions);
