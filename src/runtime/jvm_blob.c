#include "runtime/jvm_blob.h"

enum { MAX_PART_BYTES = 8 << 20, MAX_FRAME_WORDS = 1 << 16, MAX_INLINE_DEPTH = 256 };
enum { NOT_INSTALLED = -1 };

static const struct {
    const char *name;
    enum jvm_blob_kind kind;
} kinds[] = {
    {"nmethod", JVM_NMETHOD},
    {"native nmethod", JVM_NATIVE_WRAPPER},
    {"Interpreter", JVM_INTERPRETER},
    {"I2C/C2I adapters", JVM_ADAPTERS},
    {"MethodHandles adapters", JVM_ADAPTERS},
    {"vtable chunks", JVM_FRAMELESS},
    {"InlineCacheBuffer", JVM_FRAMELESS},
    {"native signature handlers", JVM_FRAMELESS},
    {"DeoptimizationBlob", JVM_DEOPTIMIZER},
    {"UncommonTrapBlob", JVM_DEOPTIMIZER},
    {"SafepointBlob", JVM_SAVER},
    {"ExceptionBlob", JVM_SAVER},
};

static enum jvm_blob_kind kind_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++)
        if (strcmp(kinds[i].name, name) == 0)
            return kinds[i].kind;
    return JVM_STUBS;
}

struct range {
    uint64_t start, end;
};

/* A new copy, or an empty span. */
static struct span copy_range(const struct jvm_layout *layout, struct range range)
{
    if (range.end - range.start > MAX_PART_BYTES)
        return (struct span){0};
    size_t size = range.end - range.start;
    OWNED_MEMORY uint8_t *bytes = memory_new(size + 1, 1);
    if (!process_memory_read_once(layout->memory, range.start, bytes, size))
        return (struct span){0};
    return (struct span){MOVE(bytes), size};
}

/** An nmethod's PcDescs, the scopes that they lead to, and the Methods that those refer to. */
struct debug_info {
    struct jvm_methods *methods;
    uint64_t time_ns;
    struct span pcs, scopes, metadata;
    struct map scopes_by_offset;
};

static void debug_info_deinit(struct debug_info *info)
{
    free((void *)info->pcs.bytes);
    free((void *)info->scopes.bytes);
    free((void *)info->metadata.bytes);
    map_deinit(&info->scopes_by_offset);
}

/* Version 23 moved the first two out of the blob, and version 25 the third. */
static bool debug_info_copy(struct debug_info *info, const struct jvm_blob *blob)
{
    const struct jvm_layout *layout = info->methods->layout;
    uint64_t at = blob->address;
    struct range pcs, scopes, metadata;
    if (jvm_has(layout, JVM_NMETHOD_IMMUTABLE_DATA)) {
        uint64_t data = jvm_read(layout, at, JVM_NMETHOD_IMMUTABLE_DATA);
        pcs.start = data + jvm_read(layout, at, JVM_NMETHOD_PCS);
        pcs.end = scopes.start = data + jvm_read(layout, at, JVM_NMETHOD_SCOPES);
        scopes.end = data + jvm_read(layout, at, JVM_NMETHOD_IMMUTABLE_SIZE);
        metadata.start = jvm_read_position(layout, at, JVM_BLOB_DATA) +
                         jvm_read(layout, at, JVM_NMETHOD_METADATA);
        metadata.end = at + blob->size;
    } else {
        metadata.start = jvm_read_position(layout, at, JVM_NMETHOD_METADATA);
        metadata.end = scopes.start = jvm_read_position(layout, at, JVM_NMETHOD_SCOPES);
        scopes.end = pcs.start = jvm_read_position(layout, at, JVM_NMETHOD_PCS);
        pcs.end = jvm_read_position(layout, at, JVM_NMETHOD_DEPENDENCIES);
    }
    if (jvm_has(layout, JVM_BLOB_MUTABLE_DATA)) {
        uint64_t data = jvm_read(layout, at, JVM_BLOB_MUTABLE_DATA);
        metadata.start = data + jvm_read(layout, at, JVM_BLOB_RELOCATION_SIZE);
        metadata.end = data + jvm_read(layout, at, JVM_BLOB_MUTABLE_SIZE);
    }
    info->pcs = copy_range(layout, pcs);
    info->scopes = copy_range(layout, scopes);
    info->metadata = copy_range(layout, metadata);
    return info->pcs.bytes && info->scopes.bytes && info->metadata.bytes;
}

/* A scope begins with its caller's offset, its method's index from 1, and its bci plus 1. */
static uint32_t add_scope(struct jvm_blob *blob, struct debug_info *info, uint32_t offset,
                          unsigned depth)
{
    uint32_t known = map_get(&info->scopes_by_offset, offset);
    if (known || depth == MAX_INLINE_DEPTH)
        return known;
    const struct jvm_layout *layout = info->methods->layout;
    struct cursor bytes = cursor_over(span_from(info->scopes, offset));
    uint32_t caller_offset = jvm_take_number(layout, &bytes);
    uint64_t index = jvm_take_number(layout, &bytes);
    int64_t bci = (int64_t)jvm_take_number(layout, &bytes) - 1;
    struct jvm_scope scope = {0};
    if (bytes.failed ||
        (caller_offset && !(scope.caller = add_scope(blob, info, caller_offset, depth + 1))))
        return 0;
    struct cursor slot = cursor_over(span_slice(info->metadata, 8 * (index - 1), 8));
    const struct jvm_method *method =
        jvm_methods_find(info->methods, cursor_u64(&slot), info->time_ns);
    if (!method)
        return 0;
    scope.function = method->function;
    scope.line = jvm_method_line(method, bci);
    vector_push(&blob->scopes, scope);
    map_set(&info->scopes_by_offset, offset, blob->scopes.count);
    return blob->scopes.count;
}

static uint32_t pc_field(const struct jvm_layout *layout, struct span pc, enum jvm_name field)
{
    struct cursor cursor = cursor_over(span_from(pc, jvm_value(layout, field)));
    return cursor_u32(&cursor);
}

/* All of them at once, since the process may be gone when the next sample needs another. */
static bool read_points(struct jvm_blob *blob, struct jvm_methods *methods, uint64_t time_ns)
{
    const struct jvm_layout *layout = methods->layout;
    SCOPED(debug_info) struct debug_info info = {.methods = methods, .time_ns = time_ns};
    if (!debug_info_copy(&info, blob))
        return false;
    struct cursor pcs = cursor_over(info.pcs);
    for (struct span pc; (pc = cursor_take(&pcs, jvm_value(layout, JVM_SIZE_OF_PC))).size;) {
        uint32_t offset = pc_field(layout, pc, JVM_PC_OFFSET);
        uint32_t scope_offset = pc_field(layout, pc, JVM_PC_SCOPE);
        if (!scope_offset || offset > blob->code.bytes.size)
            continue;
        uint32_t scope = add_scope(blob, &info, scope_offset, 0);
        if (!scope)
            return false;
        vector_push(&blob->points, (struct jvm_point){blob->code.start + offset, scope});
    }
    return true;
}

static bool read_nmethod(struct jvm_blob *blob, struct jvm_methods *methods, uint64_t time_ns)
{
    const struct jvm_layout *layout = methods->layout;
    uint64_t at = blob->address;
    const struct jvm_method *method =
        jvm_methods_find(methods, jvm_read(layout, at, JVM_NMETHOD_METHOD), time_ns);
    if (!method || (int8_t)jvm_read(layout, at, JVM_NMETHOD_STATE) == NOT_INSTALLED)
        return false;
    blob->function = method->function;
    blob->first_line = method->first_line;
    if (blob->kind == JVM_NATIVE_WRAPPER)
        return true;
    blob->call_stubs = jvm_read_position(layout, at, JVM_NMETHOD_STUBS);
    blob->handlers = jvm_read_position(layout, at, JVM_NMETHOD_EXCEPTION_HANDLER);
    blob->deopt_handler = jvm_read_position(layout, at, JVM_NMETHOD_DEOPT_HANDLER);
    blob->deopt_mh_handler = jvm_read_position(layout, at, JVM_NMETHOD_DEOPT_MH_HANDLER);
    blob->original_pc_offset = jvm_read(layout, at, JVM_NMETHOD_ORIGINAL_PC);
    return read_points(blob, methods, time_ns);
}

static uint64_t read_identity(const struct jvm_blob *blob, const struct jvm_layout *layout)
{
    return jvm_read(layout, blob->address,
                    jvm_blob_is_method(blob) ? JVM_NMETHOD_COMPILE_ID : JVM_BLOB_NAME);
}

struct jvm_blob *jvm_blob_read(struct jvm_methods *methods, uint64_t address, uint64_t time_ns)
{
    const struct jvm_layout *layout = methods->layout;
    char name[128];
    if (!process_memory_string(layout->memory, jvm_read(layout, address, JVM_BLOB_NAME), name,
                               sizeof name))
        return NULL;
    OWNED(jvm_blob) struct jvm_blob *blob = NEW(struct jvm_blob);
    blob->address = address;
    blob->size = jvm_read(layout, address, JVM_BLOB_SIZE);
    blob->kind = kind_named(name);
    blob->identity = read_identity(blob, layout);

    struct range code = {jvm_read_position(layout, address, JVM_BLOB_CODE),
                         jvm_read_position(layout, address, JVM_BLOB_DATA)};
    if (blob->size > MAX_PART_BYTES || code.start < address || code.end - address > blob->size)
        return NULL;
    blob->code = (struct stack_copy){code.start, copy_range(layout, code)};
    uint64_t frame_words = jvm_read(layout, address, JVM_BLOB_FRAME_WORDS);
    uint64_t complete = jvm_read(layout, address, JVM_BLOB_FRAME_COMPLETE);
    blob->frame_size = frame_words >= 2 && frame_words <= MAX_FRAME_WORDS ? 8 * frame_words : 0;
    blob->frame_complete = complete < blob->code.bytes.size ? code.start + complete : 0;
    if (!blob->code.bytes.size)
        return NULL;
    if (jvm_blob_is_method(blob))
        return read_nmethod(blob, methods, time_ns) ? MOVE(blob) : NULL;
    struct managed_function_name function = {.runtime = RUNTIME_JVM, .symbol = name};
    blob->function = managed_functions_intern(methods->functions, &function);
    return MOVE(blob);
}

void jvm_blob_destroy(struct jvm_blob *blob)
{
    if (!blob)
        return;
    free((void *)blob->code.bytes.bytes);
    vector_free(&blob->points);
    vector_free(&blob->scopes);
    vector_free(&blob->rules);
    map_deinit(&blob->rules_by_pc);
    free(blob);
}

bool jvm_blob_is_current(const struct jvm_blob *blob, const struct jvm_layout *layout)
{
    uint64_t block = blob->address - jvm_value(layout, JVM_SIZE_OF_BLOCK);
    return read_identity(blob, layout) == blob->identity &&
           jvm_read(layout, blob->address, JVM_BLOB_SIZE) == blob->size &&
           jvm_read(layout, block, JVM_BLOCK_IS_USED);
}

const struct jvm_point *jvm_blob_find_point(const struct jvm_blob *blob, uint64_t pc)
{
    size_t before = vector_rank(&blob->points, pc, pc - 1);
    return blob->points.count ? &blob->points.items[MIN(before, blob->points.count - 1)] : NULL;
}
