#include "runtime/v8_functions.h"

enum { SHARED_FUNCTION_DATA = 8, INTERPRETER_DATA_BYTECODE = 8, DEBUG_INFO_SCRIPT = 24 };
enum { SCOPE_LOCAL_COUNT = 24, MAX_INLINED_LOCAL_NAMES = 75 };
enum { HAS_FUNCTION_VARIABLE = 3 << 12, HAS_INFERRED_NAME = 1 << 14 };

#define CHECK_HOLDS_NS (200 * NS_PER_MS)
#define SURVEY_PAUSE_NS_PER_FUNCTION UINT64_C(20000)

bool v8_check_still_holds(const struct v8_check *check, uint64_t closure, uint64_t sample_ns)
{
    return check->time_ns + CHECK_HOLDS_NS > sample_ns || (closure && closure == check->closure);
}

struct scope_facts {
    uint64_t name, inferred_name;
    int32_t start;
};

/* Code that runs has been compiled, which moves these from the SharedFunctionInfo to its scope. */
static struct scope_facts read_scope(const struct v8_heap *heap, uint64_t scope)
{
    const struct v8_version *version = &heap->layout->version;
    struct scope_facts facts = {0};
    uint32_t flags = v8_number(heap, scope, version->scope_flags, 4);
    uint64_t locals = (uint32_t)v8_smi(v8_field(heap, scope, SCOPE_LOCAL_COUNT));
    uint64_t names = locals < MAX_INLINED_LOCAL_NAMES ? locals : 1; /* or else one table */
    uint64_t offset = version->scope_locals + (names + locals) * V8_WORD;
    if (flags & HAS_FUNCTION_VARIABLE) {
        facts.name = v8_field(heap, scope, offset);
        offset += (uint64_t)2 * V8_WORD;
    }
    if (flags & HAS_INFERRED_NAME) {
        facts.inferred_name = v8_field(heap, scope, offset);
        offset += V8_WORD;
    }
    facts.start =
        v8_smi(v8_field(heap, scope, version->scope_position ? version->scope_position : offset));
    return facts;
}

/* False where it points to what is no object any more, which is not the same as having no name. */
static bool could_be_name(const struct v8_heap *heap, uint64_t word)
{
    enum v8_type type = v8_type_of(heap, word);
    return !v8_is_pointer(word) || type == V8_STRING || type == V8_OTHER_OBJECT;
}

static char *read_name(const struct v8_heap *heap, const struct scope_facts *facts)
{
    if (v8_string_length(heap, facts->name))
        return v8_string_text(heap, facts->name);
    if (!could_be_name(heap, facts->name) || !could_be_name(heap, facts->inferred_name))
        return NULL;
    if (v8_string_length(heap, facts->inferred_name))
        return v8_string_text(heap, facts->inferred_name);
    return string_copy("<anonymous>");
}

struct v8_function v8_function_read(struct v8_functions *functions, uint64_t shared)
{
    const struct v8_heap *heap = functions->heap;
    const struct v8_version *version = &heap->layout->version;
    struct v8_function function = {.shared = shared};
    uint64_t scope =
        v8_typed_field(heap, shared, version->shared_name_or_scope_info, V8_SCOPE_INFO);
    if (!scope || v8_type_of(heap, shared) != V8_SHARED_INFO)
        return function;
    uint64_t script = v8_field(heap, shared, version->shared_script);
    if (v8_type_of(heap, script) == V8_DEBUG_INFO)
        script = v8_field(heap, script, DEBUG_INFO_SCRIPT);
    struct scope_facts facts = read_scope(heap, scope);
    OWNED_MEMORY char *symbol = read_name(heap, &facts);
    struct v8_script *known = symbol ? v8_scripts_find(functions->scripts, script) : NULL;
    if (!known)
        return function;
    function.script = known;
    function.first_line = v8_script_line(function.script, MAX(facts.start, 0));
    struct managed_function_name name = {.runtime = RUNTIME_V8,
                                         .symbol = symbol,
                                         .module = function.script->name,
                                         .file = function.script->name,
                                         .first_line = function.first_line};
    function.id = managed_functions_intern(functions->names, &name);
    function.seen_ns = map_get(&known->seen_ns, function.id);
    functions->has_met_new |= !function.seen_ns;
    if (!function.seen_ns)
        map_set(&known->seen_ns, function.id, function.seen_ns = monotonic_ns());
    return function;
}

uint32_t v8_function_line(const struct v8_function *function, int32_t script_offset)
{
    return function->id && script_offset >= 0 ? v8_script_line(function->script, script_offset)
                                              : function->first_line;
}

/* A scavenge overwrites only the map of what it moves, so the type is left unchecked. */
uint64_t v8_closure_shared(const struct v8_heap *heap, uint64_t closure)
{
    return v8_field(heap, closure, heap->layout->version.function_shared);
}

uint64_t v8_bytecode_in(const struct v8_heap *heap, uint64_t holder)
{
    if (v8_type_of(heap, holder) == V8_CODE)
        holder = v8_field(heap, holder, heap->layout->version.code_data);
    if (v8_type_of(heap, holder) == V8_INTERPRETER_DATA)
        holder = v8_field(heap, holder, INTERPRETER_DATA_BYTECODE);
    return v8_type_of(heap, holder) == V8_BYTECODE_ARRAY ? holder : 0;
}

static bool has_bytecode(const struct v8_heap *heap, uint64_t shared, uint64_t address)
{
    uint64_t data = v8_field(heap, shared, SHARED_FUNCTION_DATA);
    return data == address || v8_bytecode_in(heap, data) == address;
}

static void bytecode_destroy(struct v8_bytecode *bytecode)
{
    if (bytecode)
        vector_free(&bytecode->positions);
    free(bytecode);
}

static struct v8_bytecode *bytecode_read(struct v8_functions *functions, uint64_t address,
                                         uint64_t shared)
{
    const struct v8_heap *heap = functions->heap;
    if (!has_bytecode(heap, shared, address))
        return NULL;
    struct v8_bytecode read = {.function = v8_function_read(functions, shared)};
    if (!read.function.id ||
        !process_memory_read(heap->memory, address - 1, read.header, sizeof read.header))
        return NULL;
    SCOPED(buffer) struct buffer table = {0};
    uint64_t array =
        v8_typed_field(heap, address, heap->layout->version.bytecode_positions, V8_BYTE_ARRAY);
    if (v8_read_bytes(heap, array, V8_ARRAY_DATA, &table))
        v8_positions_decode(buffer_span(&table), &read.positions);
    functions->kept_bytes += sizeof read + read.positions.capacity * sizeof(struct v8_position);
    return memory_copy(&read, sizeof read);
}

static bool is_unchanged(const struct v8_heap *heap, const struct v8_bytecode *known,
                         uint64_t address)
{
    uint8_t header[sizeof known->header];
    return process_memory_read(heap->memory, address - 1, header, sizeof header) &&
           memcmp(header, known->header, sizeof header) == 0 &&
           has_bytecode(heap, known->function.shared, address);
}

/* For a closure whose place was reused before it was read. A survey is dear, and so is rationed. */
static uint64_t find_owner(struct v8_functions *functions, uint64_t address, uint64_t sample_ns)
{
    const struct v8_heap *heap = functions->heap;
    uint64_t owner = map_get(&functions->owners, address);
    if (has_bytecode(heap, owner, address) || functions->surveyed_ns > sample_ns ||
        monotonic_ns() < functions->next_survey_ns)
        return owner;
    OWNED_VECTOR v8_object_list all = {0};
    v8_scripts_list_functions(functions->scripts, &all);
    map_deinit(&functions->owners);
    vector_each (shared, &all) {
        uint64_t bytecode = v8_bytecode_in(heap, v8_field(heap, *shared, SHARED_FUNCTION_DATA));
        if (bytecode)
            map_set(&functions->owners, bytecode, *shared);
    }
    functions->surveyed_ns = monotonic_ns();
    functions->next_survey_ns = functions->surveyed_ns + all.count * SURVEY_PAUSE_NS_PER_FUNCTION;
    return map_get(&functions->owners, address);
}

const struct v8_bytecode *v8_functions_find_bytecode(struct v8_functions *functions,
                                                     uint64_t address, uint64_t closure,
                                                     uint64_t sample_ns)
{
    const struct v8_heap *heap = functions->heap;
    if (!v8_is_pointer(address))
        return NULL;
    struct v8_bytecode *known = map_get_pointer(&functions->bytecodes, address);
    if (known &&
        (known->check.time_ns > sample_ns || (closure && closure == known->check.closure &&
                                              known->check.time_ns + V8_PAIR_HOLDS_NS > sample_ns)))
        return known;
    struct v8_check check = {heap->memory->sample_ns, closure};
    if (known && is_unchanged(heap, known, address)) {
        known->check = check;
        return known;
    }
    if (v8_type_of(heap, address) != V8_BYTECODE_ARRAY)
        return known && v8_check_still_holds(&known->check, closure, sample_ns) ? known : NULL;
    struct v8_bytecode *read = bytecode_read(functions, address, v8_closure_shared(heap, closure));
    if (!read && known)
        read = bytecode_read(functions, address, known->function.shared);
    if (!read)
        read = bytecode_read(functions, address, find_owner(functions, address, sample_ns));
    bytecode_destroy(known);
    map_set_pointer(&functions->bytecodes, address, read);
    if (read)
        read->check = check;
    return read;
}

void v8_functions_forget(struct v8_functions *functions)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&functions->bytecodes, &position));)
        bytecode_destroy(map_entry_pointer(entry));
    map_deinit(&functions->bytecodes);
    map_deinit(&functions->owners);
    functions->kept_bytes = 0;
}
