#include "runtime/v8_layout.h"

#include "elf/exports.h"

#define MAJOR_VERSION "_ZN2v88internal7Version6major_E"
#define MINOR_VERSION "_ZN2v88internal7Version6minor_E"
#define BYTECODE_SIZES "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"

enum { FIRST_NONSTRING_TYPE = 128 };

static const struct v8_version versions[] = {
    {
        /* Node 18 */
        .major = 10,
        .minor = 2,
        .function_shared = 24,
        .shared_name_or_scope_info = 16,
        .shared_script = 32,
        .scope_flags = 12,
        .scope_locals = 32,
        .script_source_url = 104,
        .bytecode_positions = 32,
        .bytecode_data = 56,
        .code_data = 16,
        .code_positions = 24,
        .code_flags = 48,
        .code_size = 40,
        .deopt_literals = 32,
        .deopt_shared = 64,
        .deopt_inlinings = 72,
        .deopt_exit_start = 80,
        .regexp_kind = 3,
        .baseline_kind = 11,
        .bytecode_count = 198,
    },
    {
        /* Node 20 */
        .major = 11,
        .minor = 3,
        .function_shared = 24,
        .shared_name_or_scope_info = 16,
        .shared_script = 32,
        .scope_flags = 12,
        .scope_locals = 32,
        .script_source_url = 112,
        .bytecode_positions = 32,
        .bytecode_data = 54,
        .code_data = 16,
        .code_positions = 24,
        .code_flags = 48,
        .code_size = 56,
        .deopt_literals = 32,
        .deopt_shared = 64,
        .deopt_inlinings = 72,
        .deopt_exit_start = 80,
        .regexp_kind = 3,
        .baseline_kind = 11,
        .bytecode_count = 198,
    },
    {
        /* Node 22 */
        .major = 12,
        .minor = 4,
        .function_shared = 32,
        .shared_name_or_scope_info = 16,
        .shared_script = 32,
        .scope_flags = 12,
        .scope_locals = 32,
        .script_source_url = 112,
        .bytecode_positions = 24,
        .bytecode_data = 64,
        .code_data = 8,
        .code_positions = 16,
        .code_flags = 48,
        .code_size = 52,
        .deopt_literals = 32,
        .deopt_shared = 64,
        .deopt_inlinings = 72,
        .deopt_exit_start = 80,
        .regexp_kind = 3,
        .baseline_kind = 10,
        .bytecode_count = 203,
    },
    {
        /* Node 24 */
        .major = 13,
        .minor = 6,
        .function_shared = 32,
        .shared_name_or_scope_info = 24,
        .shared_script = 40,
        .scope_flags = 8,
        .scope_position = 32,
        .scope_locals = 48,
        .script_source_url = 112,
        .bytecode_positions = 24,
        .bytecode_data = 64,
        .code_data = 8,
        .code_positions = 16,
        .code_flags = 52,
        .code_size = 56,
        .deopt_literals = 40,
        .deopt_shared = 72,
        .deopt_inlinings = 80,
        .deopt_exit_start = 88,
        .safepoint_count = 4,
        .regexp_kind = 3,
        .baseline_kind = 10,
        .bytecode_count = 208,
    },
};

static const struct {
    const char *name;
    enum v8_type type;
    bool is_optional; /* not every version has it */
} type_names[] = {
    {"Map__MAP", V8_MAP, false},
    {"FixedArray__FIXED_ARRAY", V8_ARRAY, false},
    {"WeakFixedArray__WEAK_FIXED_ARRAY", V8_ARRAY, false},
    {"TrustedFixedArray__TRUSTED_FIXED_ARRAY", V8_ARRAY, true},
    {"TrustedWeakFixedArray__TRUSTED_WEAK_FIXED_ARRAY", V8_ARRAY, true},
    {"ProtectedFixedArray__PROTECTED_FIXED_ARRAY", V8_ARRAY, true},
    {"ByteArray__BYTE_ARRAY", V8_BYTE_ARRAY, false},
    {"TrustedByteArray__TRUSTED_BYTE_ARRAY", V8_BYTE_ARRAY, true},
    {"WeakArrayList__WEAK_ARRAY_LIST", V8_WEAK_ARRAY_LIST, false},
    {"BytecodeArray__BYTECODE_ARRAY", V8_BYTECODE_ARRAY, false},
    {"Code__CODE", V8_CODE, false},
    {"InstructionStream__INSTRUCTION_STREAM", V8_INSTRUCTION_STREAM, true},
    {"InterpreterData__INTERPRETER_DATA", V8_INTERPRETER_DATA, false},
    {"DebugInfo__DEBUG_INFO", V8_DEBUG_INFO, false},
    {"ScopeInfo__SCOPE_INFO", V8_SCOPE_INFO, false},
    {"Script__SCRIPT", V8_SCRIPT, false},
    {"SharedFunctionInfo__SHARED_FUNCTION_INFO", V8_SHARED_INFO, false},
    {"SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER", V8_SHARED_INFO_WRAPPER, true},
};

/* 0 if there is no such symbol. One that is 0 lies in .bss, which reads the same. */
static uint32_t exported_number(struct image *image, const char *name)
{
    uint64_t address = image_find_export(image, name);
    struct cursor cursor = cursor_over(address ? image_bytes_at(image, address) : (struct span){0});
    return cursor_u32(&cursor);
}

bool v8_layout_is_in(struct image *image)
{
    return image_find_export(image, MAJOR_VERSION) || image_find_export(image, "v8dbg_SmiTag");
}

static struct error *read_version(struct image *image, struct v8_version *out)
{
    uint32_t major = exported_number(image, MAJOR_VERSION);
    uint32_t minor = exported_number(image, MINOR_VERSION);
    for (size_t i = 0; i < ARRAY_COUNT(versions); i++) {
        if (versions[i].major == major && versions[i].minor == minor) {
            *out = versions[i];
            return NULL;
        }
    }
    if (!major)
        return error_new("its V8 does not tell its version");
    return error_new("it has V8 %u.%u, and Sonde knows those of Node 18, 20, 22 and 24", major,
                     minor);
}

static struct error *read_types(struct image *image, uint8_t *out)
{
    memset(out, V8_STRING, FIRST_NONSTRING_TYPE);
    for (size_t i = 0; i < ARRAY_COUNT(type_names); i++) {
        OWNED_MEMORY char *name = string_format("v8dbg_type_%s_TYPE", type_names[i].name);
        uint32_t number = exported_number(image, name);
        if (number >= FIRST_NONSTRING_TYPE && number < V8_TYPE_NUMBERS)
            out[number] = type_names[i].type;
        else if (!type_names[i].is_optional)
            return error_new("its V8 was built without postmortem metadata (%s)", name);
    }
    return NULL;
}

struct error *v8_layout_read(struct image *image, struct v8_layout *out)
{
    *out = (struct v8_layout){0};
    TRY(read_version(image, &out->version));
    TRY(read_types(image, out->types));
    if (image->word_size != 8 || exported_number(image, "v8dbg_TaggedSize") != 8)
        return error_new("its V8 has 32-bit or compressed pointers, which Sonde does not read");
    out->instructions =
        exported_number(image, "v8dbg_class_InstructionStream__instruction_start__uintptr_t")
            ?: exported_number(image, "v8dbg_class_Code__instruction_start__uintptr_t");
    out->wasm_frame = exported_number(image, "v8dbg_frametype_WasmFrame") << 1;
    out->js_to_wasm_frame = exported_number(image, "v8dbg_frametype_JsToWasmFrame") << 1;
    out->wasm_to_js_frame = exported_number(image, "v8dbg_frametype_WasmToJsFrame") << 1;
    uint64_t address = image_find_symbol(image, BYTECODE_SIZES);
    struct span sizes = span_slice(image_bytes_at(image, address), 0,
                                   (size_t)V8_OPERAND_SCALES * out->version.bytecode_count);
    if (address && sizes.size)
        memcpy(out->bytecode_sizes, sizes.bytes, sizes.size);
    return NULL;
}
