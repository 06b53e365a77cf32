/* The machine code that one isolate has generated, by the addresses of its instructions. */
#pragma once

#include "runtime/v8_functions.h"
#include "runtime/v8_returns.h"

enum v8_code_kind {
    V8_CODE_OTHER, /* a wrapper, or a copy of the interpreter's trampoline */
    V8_CODE_REGEXP,
    V8_CODE_BASELINE, /* Sparkplug's */
    V8_CODE_MAGLEV,
    V8_CODE_TURBOFAN,
};

struct v8_inlining {
    struct v8_function function;
    struct v8_source_position call;
};

enum { V8_CODE_COOKIE_BYTES = 96 };

struct v8_code {
    uint64_t start; /* of its instructions */
    uint32_t size;
    enum v8_code_kind kind;
    uint64_t found_ns;
    struct v8_check check;
    uint8_t cookie[V8_CODE_COOKIE_BYTES]; /* the first bytes of its object */
    v8_return_list returns;

    /* Of baseline code. */
    uint64_t bytecode;
    v8_baseline_position_list bytecode_offsets;

    /* Of optimised code. */
    struct v8_function function;
    v8_position_list positions;
    VECTOR(struct v8_inlining) inlinings;
    uint32_t deopt_exit_start;    /* the code from there on has no positions */
    VECTOR(int32_t) exit_origins; /* the return address that each exit replaces, if above 0 */
};

struct v8_code_entry {
    uint64_t start;
    struct v8_code *code;
};

/** Set the first two fields, and leave the rest zero. */
struct v8_codes {
    const struct arch *arch;
    struct v8_functions *functions;

    VECTOR(struct v8_code_entry) sorted;
    uint64_t map;              /* of the objects that hold instructions; 0 until one is met */
    struct map searched_pages; /* when each was last searched in vain */
    size_t kept_bytes;
};

/**
 * The code that holds @p address, as it was at some time after @p sample_ns; or if none does any
 * more, the last that did while its check holds; or NULL. @p closure may be 0. Valid until the next
 * call.
 */
const struct v8_code *v8_codes_find(struct v8_codes *codes, uint64_t address, uint64_t closure,
                                    uint64_t sample_ns);
void v8_codes_forget(struct v8_codes *codes);

/** Whether optimised code has a call, of those that can deoptimise it, that ends at @p offset. */
bool v8_code_returns_to(const struct v8_code *code, uint32_t offset);
/** For optimised code, at the offset of an interrupted instruction or else of a return address. */
struct v8_source_position v8_code_position(const struct v8_code *code, uint32_t offset,
                                           bool is_interrupted);
