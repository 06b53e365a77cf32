/*
 * Where one build of V8 keeps things. Its postmortem metadata (v8dbg_*) numbers the types, which
 * differ between builds. It lacks most fields that are needed here, so those go by the version.
 */
#pragma once

#include "base/error.h"
#include "elf/image.h"

/** The instance types that are read. Those that differ only in the space they live in are one. */
enum v8_type {
    V8_NO_OBJECT,
    V8_OTHER_OBJECT,
    V8_STRING,
    V8_MAP,
    V8_ARRAY,
    V8_BYTE_ARRAY,
    V8_WEAK_ARRAY_LIST,
    V8_BYTECODE_ARRAY,
    V8_CODE,
    V8_INSTRUCTION_STREAM,
    V8_INTERPRETER_DATA,
    V8_DEBUG_INFO,
    V8_SCOPE_INFO,
    V8_SCRIPT,
    V8_SHARED_INFO,
    V8_SHARED_INFO_WRAPPER,
};

/** Offsets in objects, by V8's names for the fields. */
struct v8_version {
    uint8_t major, minor;
    uint8_t function_shared;
    uint8_t shared_name_or_scope_info, shared_script;
    uint8_t scope_flags, scope_position; /* the latter is 0 where it follows the names */
    uint8_t scope_locals;
    uint8_t script_source_url;
    uint8_t bytecode_positions, bytecode_data;
    uint8_t code_data; /* deoptimization data, or in baseline code the bytecode */
    uint8_t code_positions, code_flags, code_size;
    uint8_t deopt_literals, deopt_shared, deopt_inlinings, deopt_exit_start;
    uint8_t safepoint_count;            /* in the table of Maglev's code */
    uint8_t regexp_kind, baseline_kind; /* Maglev and TurboFan follow the latter */
    uint8_t bytecode_count;
};

enum { V8_TYPE_NUMBERS = 512, V8_OPERAND_SCALES = 3 };

struct v8_layout {
    struct v8_version version;
    uint8_t types[V8_TYPE_NUMBERS]; /* enum v8_type by instance type; 0 for all others */
    uint32_t instructions; /* their offset in an InstructionStream or, in V8 10, in a Code */
    uint32_t wasm_frame, js_to_wasm_frame, wasm_to_js_frame; /* as a frame's marker has them */
    uint8_t bytecode_sizes[V8_OPERAND_SCALES * UINT8_MAX];   /* zeros if the binary does not tell */
};

bool v8_layout_is_in(struct image *image);
MUST_CHECK struct error *v8_layout_read(struct image *image, struct v8_layout *out);
