#include "runtime/v8_code.h"

#include "base/clock.h"
#include "runtime/v8_maglev.h"

enum { STREAM_CODE = 8, STREAM_RELOCATIONS = 16, WRAPPER_SHARED = 8, CODE_KIND_MASK = 15 };
enum { DEOPT_EXIT_BYTES = 4 };
enum { MAX_CODE_BYTES = 4 << 20, MAX_INLININGS = 1024, INLINING_POSITION_BYTES = 16 };

static void code_destroy(struct v8_code *code)
{
    vector_free(&code->returns);
    vector_free(&code->bytecode_offsets);
    vector_free(&code->positions);
    vector_free(&code->inlinings);
    vector_free(&code->exit_origins);
    free(code);
}

static bool read_byte_array(const struct v8_heap *heap, uint64_t object, uint64_t offset,
                            struct buffer *out)
{
    return v8_read_bytes(heap, v8_typed_field(heap, object, offset, V8_BYTE_ARRAY), V8_ARRAY_DATA,
                         out);
}

static void read_baseline(const struct v8_heap *heap, uint64_t object, struct v8_code *code)
{
    const struct v8_version *version = &heap->layout->version;
    SCOPED(buffer) struct buffer table = {0};
    SCOPED(buffer) struct buffer bytecode = {0};
    code->bytecode = v8_bytecode_in(heap, object);
    if (read_byte_array(heap, object, version->code_positions, &table) &&
        v8_read_bytes(heap, code->bytecode, version->bytecode_data, &bytecode))
        v8_baseline_positions_decode(heap->layout, buffer_span(&table), buffer_span(&bytecode),
                                     &code->bytecode_offsets);
}

static void read_inlinings(struct v8_functions *functions, uint64_t deopt, struct v8_code *code)
{
    const struct v8_heap *heap = functions->heap;
    const struct v8_version *version = &heap->layout->version;
    uint64_t literals = v8_typed_field(heap, deopt, version->deopt_literals, V8_ARRAY);
    int32_t literal_count = v8_smi(v8_field(heap, literals, V8_ARRAY_LENGTH));
    SCOPED(buffer) struct buffer table = {0};
    read_byte_array(heap, deopt, version->deopt_inlinings, &table);
    struct cursor cursor = cursor_over(buffer_span(&table));
    while (cursor.left >= INLINING_POSITION_BYTES && code->inlinings.count < MAX_INLININGS) {
        struct v8_inlining inlining = {.call = v8_source_position_decode(cursor_u64(&cursor))};
        int32_t index = (int32_t)cursor_u64(&cursor);
        uint64_t offset = V8_ARRAY_DATA + (uint64_t)index * V8_WORD;
        if (index == -1) /* it is inlined into itself */
            inlining.function = code->function;
        else if (index >= 0 && index < literal_count)
            inlining.function =
                v8_function_read(functions, v8_strengthen(v8_field(heap, literals, offset)));
        vector_push(&code->inlinings, inlining);
    }
}

/* After the exits' start come two counts, and then three fields for each, the last being a pc. */
static void read_exit_origins(const struct v8_heap *heap, uint64_t deopt, struct v8_code *code)
{
    uint64_t end =
        V8_ARRAY_DATA + (uint64_t)v8_smi(v8_field(heap, deopt, V8_ARRAY_LENGTH)) * V8_WORD;
    for (uint64_t at = heap->layout->version.deopt_exit_start + 5 * V8_WORD;
         at < end && code->exit_origins.count < code->size / DEOPT_EXIT_BYTES;
         at += (uint64_t)3 * V8_WORD)
        vector_push(&code->exit_origins, v8_smi(v8_field(heap, deopt, at)));
}

static void read_optimised(struct v8_functions *functions, uint64_t object, struct v8_code *code)
{
    const struct v8_heap *heap = functions->heap;
    const struct v8_version *version = &heap->layout->version;
    uint64_t deopt = v8_typed_field(heap, object, version->code_data, V8_ARRAY);
    if (v8_smi(v8_field(heap, deopt, V8_ARRAY_LENGTH)) <=
        (version->deopt_exit_start - V8_ARRAY_DATA) / V8_WORD)
        return;
    uint64_t shared = v8_field(heap, deopt, version->deopt_shared);
    if (v8_type_of(heap, shared) == V8_SHARED_INFO_WRAPPER)
        shared = v8_field(heap, shared, WRAPPER_SHARED);
    code->function = v8_function_read(functions, shared);
    code->deopt_exit_start = v8_smi(v8_field(heap, deopt, version->deopt_exit_start));
    read_inlinings(functions, deopt, code);
    read_exit_origins(heap, deopt, code);
    SCOPED(buffer) struct buffer table = {0};
    if (read_byte_array(heap, object, version->code_positions, &table))
        v8_positions_decode(buffer_span(&table), &code->positions);
}

static void read_maglev(const struct v8_heap *heap, uint64_t holder, const v8_branch_list *branches,
                        struct v8_code *code)
{
    SCOPED(buffer) struct buffer relocations = {0};
    OWNED_VECTOR v8_source_position_list calls = {0};
    OWNED_VECTOR v8_deopt_point_list points = {0};
    uint32_t first_exit = code->deopt_exit_start;
    read_byte_array(heap, holder, STREAM_RELOCATIONS, &relocations);
    vector_each (inlining, &code->inlinings)
        vector_push(&calls, inlining->call);
    v8_maglev_calls(heap, code->start + code->size, &points);
    /* Its deoptimization data has each exit's own address where TurboFan's has the origin. */
    code->exit_origins.count = 0;
    vector_each (call, &points)
        if (call->exit < code->size / DEOPT_EXIT_BYTES)
            *vector_at(&code->exit_origins, call->exit) = (int32_t)call->end;
    vector_each (branch, branches)
        if (branch->target >= first_exit)
            vector_push(&points,
                        (struct v8_deopt_point){branch->end,
                                                (branch->target - first_exit) / DEOPT_EXIT_BYTES});
    if (!code->positions.count)
        v8_maglev_positions(buffer_span(&relocations), &calls, &points, &code->positions);
}

/* Up to V8 10, a Code holds its instructions. Later an InstructionStream does, and points to it. */
static uint64_t code_object_of(const struct v8_heap *heap, uint64_t holder)
{
    return v8_type_of(heap, holder) == V8_CODE ? holder
                                               : v8_typed_field(heap, holder, STREAM_CODE, V8_CODE);
}

static bool is_holders_map(struct v8_codes *codes, uint64_t word)
{
    if (codes->map || !v8_is_pointer(word))
        return word && word == codes->map;
    enum v8_type type = v8_map_type(codes->functions->heap, word);
    if (type == V8_CODE || type == V8_INSTRUCTION_STREAM)
        codes->map = word;
    return codes->map;
}

/* The nearest object before @p address that holds instructions, or 0. */
static uint64_t find_holder(struct v8_codes *codes, uint64_t address)
{
    uint64_t words[MEMORY_PAGE_BYTES / V8_WORD];
    for (uint64_t at = address - address % V8_WORD; address - at < MAX_CODE_BYTES;) {
        uint64_t page = at - at % MEMORY_PAGE_BYTES;
        if (!process_memory_read(codes->functions->heap->memory, page, words, at - page + V8_WORD))
            break;
        for (; at >= page; at -= V8_WORD)
            if (is_holders_map(codes, words[(at - page) / V8_WORD]))
                return at + 1;
    }
    return 0;
}

static enum v8_code_kind kind_of(const struct v8_heap *heap, uint64_t object)
{
    const struct v8_version *version = &heap->layout->version;
    unsigned kind = v8_number(heap, object, version->code_flags, 1) & CODE_KIND_MASK;
    if (kind >= version->baseline_kind)
        return MIN(V8_CODE_BASELINE + kind - version->baseline_kind, V8_CODE_TURBOFAN);
    return kind == version->regexp_kind ? V8_CODE_REGEXP : V8_CODE_OTHER;
}

static struct v8_code *code_read(struct v8_codes *codes, uint64_t address)
{
    const struct v8_heap *heap = codes->functions->heap;
    const struct v8_version *version = &heap->layout->version;
    uint64_t holder = find_holder(codes, address), object = code_object_of(heap, holder);
    struct v8_code code = {.start = holder - 1 + heap->layout->instructions,
                           .size = v8_number(heap, object, version->code_size, 4),
                           .kind = kind_of(heap, object)};
    if (address - code.start >= code.size || code.size > MAX_CODE_BYTES)
        return NULL;
    OWNED_MEMORY uint8_t *instructions = memory_resize(NULL, code.size, 1);
    if (!process_memory_read_once(heap->memory, code.start, instructions, code.size) ||
        !process_memory_read(heap->memory, holder - 1, code.cookie, sizeof code.cookie))
        return NULL;
    OWNED_VECTOR v8_branch_list branches = {0};
    v8_returns_derive(codes->arch, (struct span){instructions, code.size},
                      code.kind >= V8_CODE_BASELINE ? V8_ENTRY_JAVASCRIPT : V8_ENTRY_BUILTIN,
                      &code.returns, &branches);
    if (code.kind == V8_CODE_BASELINE)
        read_baseline(heap, object, &code);
    if (code.kind > V8_CODE_BASELINE)
        read_optimised(codes->functions, object, &code);
    if (code.kind == V8_CODE_MAGLEV && code.function.id)
        read_maglev(heap, holder, &branches, &code);
    code.found_ns = monotonic_ns();
    codes->kept_bytes += sizeof code + code.size;
    return memory_copy(&code, sizeof code);
}

static bool is_unchanged(const struct v8_heap *heap, const struct v8_code *code)
{
    uint8_t cookie[sizeof code->cookie];
    uint64_t holder = code->start - heap->layout->instructions;
    return process_memory_read(heap->memory, holder, cookie, sizeof cookie) &&
           memcmp(cookie, code->cookie, sizeof cookie) == 0;
}

/* It takes the place of all that it overlaps. */
static void insert(struct v8_codes *codes, struct v8_code *code)
{
    size_t end = vector_rank(&codes->sorted, start, code->start + code->size - 1), first = end;
    for (; first; first--) {
        struct v8_code *earlier = codes->sorted.items[first - 1].code;
        if (earlier->start + earlier->size <= code->start)
            break;
        code_destroy(earlier);
    }
    vector_reserve(&codes->sorted, codes->sorted.count + 1);
    struct v8_code_entry *entries = codes->sorted.items;
    memmove(entries + first + 1, entries + end, (codes->sorted.count - end) * sizeof *entries);
    entries[first] = (struct v8_code_entry){code->start, code};
    codes->sorted.count += first + 1 - end;
}

/* One that could not be read in full, as in the midst of a collection, is tried again. */
static bool is_complete(const struct v8_code *code)
{
    return code->kind > V8_CODE_BASELINE ? code->function.id
                                         : code->kind != V8_CODE_BASELINE || code->bytecode;
}

const struct v8_code *v8_codes_find(struct v8_codes *codes, uint64_t address, uint64_t closure,
                                    uint64_t sample_ns)
{
    const struct v8_heap *heap = codes->functions->heap;
    size_t rank = vector_rank(&codes->sorted, start, address);
    struct v8_code *known = rank ? codes->sorted.items[rank - 1].code : NULL;
    if (known && address - known->start >= known->size)
        known = NULL;
    if (known && known->check.time_ns > sample_ns)
        return known;
    struct v8_check check = {heap->memory->sample_ns, closure};
    if (known && is_complete(known) && is_unchanged(heap, known)) {
        known->check = check;
        return known;
    }
    uint64_t page = address / MEMORY_PAGE_BYTES;
    struct v8_code *read =
        map_get(&codes->searched_pages, page) > sample_ns ? NULL : code_read(codes, address);
    if (!read) {
        map_set(&codes->searched_pages, page, check.time_ns);
        return known && v8_check_still_holds(&known->check, closure, sample_ns) ? known : NULL;
    }
    read->check = check;
    insert(codes, read);
    return read;
}

bool v8_code_returns_to(const struct v8_code *code, uint32_t offset)
{
    vector_each (origin, &code->exit_origins)
        if (*origin > 0 && (uint32_t)*origin == offset)
            return true;
    return false;
}

struct v8_source_position v8_code_position(const struct v8_code *code, uint32_t offset,
                                           bool is_interrupted)
{
    if (offset < code->deopt_exit_start)
        return v8_positions_find(&code->positions, (int32_t)(offset - !is_interrupted));
    /* Once its code is invalid, a frame is made to return to the exit that stands for its call. */
    uint32_t exit = (offset - code->deopt_exit_start) / DEOPT_EXIT_BYTES;
    int32_t call_end = exit < code->exit_origins.count ? code->exit_origins.items[exit] : -1;
    return call_end > 0 ? v8_positions_find(&code->positions, call_end - 1)
                        : (struct v8_source_position){V8_NO_POSITION, V8_NOT_INLINED};
}

void v8_codes_forget(struct v8_codes *codes)
{
    vector_each (entry, &codes->sorted)
        code_destroy(entry->code);
    vector_free(&codes->sorted);
    map_deinit(&codes->searched_pages);
    codes->kept_bytes = 0;
}
