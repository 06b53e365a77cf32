#include "runtime/python_codes.h"

#include "base/clock.h"

/* Code that has been freed, such as a module's body, names samples so soon after it was seen. */
#define DEAD_CODE_NS (NS_PER_SECOND / 10)
#define MAX_TRUST_NS (NS_PER_SECOND / 2)
#define MISS_MEMORY_NS NS_PER_SECOND

enum { AGE_DIVISOR = 2, MISS_BYTES = 64, MAX_MISSES = 1 << 14 };
enum { MAX_CODES = 1 << 16, USUAL_DESCRIPTION_BYTES = 16 << 10, MAX_DESCRIPTION_BYTES = 1 << 20 };
/* Larger code becomes known once it is found in a thread's frames. */
enum { SEARCH_BYTES = 8192 };

static bool read_memory(void *codes, uint64_t address, void *out, size_t size)
{
    return process_memory_read(((struct python_codes *)codes)->memory, address, out, size);
}

static bool read_frames(void *context, uint64_t address, void *out, size_t size)
{
    struct python_codes *codes = context;
    uint64_t sample_ns = codes->memory->sample_ns;
    codes->memory->sample_ns = codes->frames_ns;
    bool was_read = process_memory_read(codes->memory, address, out, size);
    codes->memory->sample_ns = sample_ns;
    return was_read;
}

/* Code that has lived for long is taken to live a little longer, as a look at it is dear. */
static uint64_t alive_until_ns(const struct python_code *code)
{
    return code->last_ns + MIN((code->last_ns - code->first_ns) / AGE_DIVISOR, MAX_TRUST_NS);
}

/* What a process that is gone had last is all that can name its last samples. */
static void check(struct python_codes *codes, struct python_code *code)
{
    if (code->is_dead || alive_until_ns(code) > codes->memory->sample_ns)
        return;
    if (python_code_cookie(&codes->python, code->address) == code->cookie)
        code->last_ns = monotonic_ns();
    else
        code->is_dead = !codes->memory->error;
}

static bool recall(void *context, struct python_frame *frame)
{
    struct python_codes *codes = context;
    struct python_code *code = map_get_pointer(&codes->by_address, frame->code);
    if (!code)
        return false;
    check(codes, code);
    frame->cookie = code->cookie;
    frame->size = code->frame_size;
    return !code->is_dead;
}

void python_codes_init(struct python_codes *codes, const struct runtime_process *process,
                       const struct python_layout *layout, uint64_t code_type)
{
    *codes = (struct python_codes){
        .python = {layout, code_type, codes, read_memory, read_frames, recall},
        .memory = process->memory,
        .functions = process->functions};
}

void python_codes_deinit(struct python_codes *codes)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&codes->by_cookie, &position));) {
        OWNED_MEMORY struct python_code *code = map_entry_pointer(entry);
        vector_free(&code->lines);
    }
    map_deinit(&codes->by_cookie);
    map_deinit(&codes->misses);
    vector_free(&codes->by_bytecode);
    map_deinit(&codes->by_address);
}

void python_codes_trim(struct python_codes *codes)
{
    if (codes->by_cookie.count > MAX_CODES)
        python_codes_deinit(codes);
}

/* Code whose bytecode began within the new one's has been freed. */
static void add_bytecode(struct python_codes *codes, struct python_code *code)
{
    size_t first = vector_rank(&codes->by_bytecode, start, code->bytecode - 1);
    size_t end = vector_rank(&codes->by_bytecode, start, code->bytecode + code->bytecode_size);
    const struct python_code *before =
        first ? map_get_pointer(&codes->by_address, codes->by_bytecode.items[first - 1].code)
              : NULL;
    code->has_displaced |=
        (end > first && codes->by_bytecode.items[end - 1].code != code->address) ||
        (before && code->bytecode - before->bytecode < before->bytecode_size);
    vector_reserve(&codes->by_bytecode, codes->by_bytecode.count + 1);
    struct python_bytecode *items = codes->by_bytecode.items;
    memmove(items + first + 1, items + end, (codes->by_bytecode.count - end) * sizeof *items);
    items[first] = (struct python_bytecode){code->bytecode, code->address};
    codes->by_bytecode.count += first + 1 - end;
}

static struct python_code *find(const struct python_codes *codes, uint64_t address, uint32_t cookie)
{
    return map_get_pointer(&codes->by_cookie, python_key(address, cookie));
}

static void note_alive(struct python_codes *codes, struct python_code *code, uint64_t time_ns)
{
    const struct python_code *former = map_get_pointer(&codes->by_address, code->address);
    if (former == code && !code->is_dead) {
        code->first_ns = MIN(code->first_ns, time_ns);
        code->last_ns = MAX(code->last_ns, time_ns);
        return;
    }
    code->first_ns = code->last_ns = time_ns;
    code->is_dead = false;
    code->has_displaced = former && former != code;
    if (codes->python.layout->minor >= PYTHON_INLINING_MINOR)
        add_bytecode(codes, code);
    map_set_pointer(&codes->by_address, code->address, code);
}

static struct python_code *add(struct python_codes *codes, struct cursor *cursor, uint64_t seen_ns)
{
    struct python_description head;
    struct span head_bytes = cursor_take(cursor, sizeof head);
    if (cursor->failed)
        return NULL;
    memcpy(&head, head_bytes.bytes, sizeof head);
    struct cursor rest = cursor_over(cursor_take(cursor, head.size - (uint64_t)sizeof head));
    const char *name = cursor_string(&rest), *file = cursor_string(&rest);
    struct span table = cursor_take(&rest, head.line_table_size);
    if (rest.failed || !head.bytecode || head.bytecode + head.bytecode_size < head.bytecode)
        return NULL;
    struct python_code *code = find(codes, head.address, head.cookie);
    if (code) {
        note_alive(codes, code, seen_ns);
        return code;
    }
    code = NEW(struct python_code);
    *code = (struct python_code){.address = head.address,
                                 .bytecode = head.bytecode,
                                 .bytecode_size = head.bytecode_size,
                                 .frame_size = head.frame_size,
                                 .entry_offset = head.entry_offset,
                                 .cookie = head.cookie};
    if (!head.is_shim)
        code->function = managed_functions_intern(
            codes->functions, &(struct managed_function_name){.runtime = RUNTIME_PYTHON,
                                                              .symbol = name,
                                                              .module = file,
                                                              .file = file,
                                                              .first_line = head.first_line});
    python_lines_decode(codes->python.layout->minor, table, head.first_line, &code->lines);
    map_set_pointer(&codes->by_cookie, python_key(code->address, code->cookie), code);
    note_alive(codes, code, seen_ns);
    return code;
}

void python_codes_add_described(struct python_codes *codes, struct span descriptions)
{
    for (struct cursor cursor = cursor_over(descriptions); cursor.left;)
        add(codes, &cursor, codes->memory->sample_ns);
}

static struct python_code *read_code(struct python_codes *codes, uint64_t address)
{
    for (size_t room = USUAL_DESCRIPTION_BYTES;
         room <= MAX_DESCRIPTION_BYTES && python_code_cookie(&codes->python, address); room *= 8) {
        OWNED_MEMORY struct python_description *description = memory_resize(NULL, 1, room);
        if (!python_describe_code(&codes->python, address, description, room))
            continue;
        struct cursor cursor = cursor_over((struct span){(void *)description, description->size});
        return add(codes, &cursor, monotonic_ns());
    }
    return NULL;
}

const struct python_code *python_codes_of_frame(struct python_codes *codes,
                                                const struct python_frame *frame)
{
    const struct python_code *code =
        find(codes, frame->code, frame->cookie) ?: read_code(codes, frame->code);
    return code && code->cookie == frame->cookie ? code : NULL;
}

void python_codes_note_running(struct python_codes *codes, const struct python_frame *frame)
{
    struct python_code *code = find(codes, frame->code, frame->cookie);
    if (code)
        note_alive(codes, code, codes->memory->sample_ns);
}

bool python_codes_learn(struct python_codes *codes, uint64_t address)
{
    struct python_code *code = map_get_pointer(&codes->by_address, address);
    if (code)
        check(codes, code);
    return (code && !code->is_dead) || read_code(codes, address);
}

const struct python_code *python_codes_at(struct python_codes *codes, uint64_t address)
{
    struct python_code *code = map_get_pointer(&codes->by_address, address);
    if (!code)
        return NULL;
    check(codes, code);
    uint64_t sample_ns = codes->memory->sample_ns;
    bool is_too_new = code->has_displaced && code->first_ns > sample_ns;
    return is_too_new || (code->is_dead && code->last_ns + DEAD_CODE_NS < sample_ns) ? NULL : code;
}

const struct python_code *python_codes_holding(struct python_codes *codes, uint64_t pointer)
{
    size_t rank = vector_rank(&codes->by_bytecode, start, pointer);
    const struct python_code *code =
        rank ? map_get_pointer(&codes->by_address, codes->by_bytecode.items[rank - 1].code) : NULL;
    return code && python_code_holds(code, pointer) ? python_codes_at(codes, code->address) : NULL;
}

bool python_codes_is_certain(const struct python_codes *codes, const struct python_code *code)
{
    uint64_t sample_ns = codes->memory->sample_ns;
    return code->first_ns <= sample_ns && alive_until_ns(code) >= sample_ns;
}

static void search_back(struct python_codes *codes, uint64_t pointer)
{
    uint64_t words[MEMORY_PAGE_BYTES / 8];
    uint64_t end = (pointer - codes->python.layout->code.size + PYTHON_TYPE_OFFSET + 8) & ~7ULL;
    for (size_t searched = 0, size; searched < SEARCH_BYTES; searched += size, end -= size) {
        size = (end - 1) % MEMORY_PAGE_BYTES + 1;
        if (!process_memory_read(codes->memory, end - size, words, size))
            return;
        for (size_t i = size / 8; i--;)
            if (words[i] == codes->python.code_type &&
                python_codes_learn(codes, end - size + 8 * i - PYTHON_TYPE_OFFSET))
                return;
    }
}

void python_codes_search(struct python_codes *codes, uint64_t pointer)
{
    uint64_t missed_ns = map_get(&codes->misses, pointer / MISS_BYTES);
    if ((missed_ns && missed_ns + MISS_MEMORY_NS > codes->memory->sample_ns) ||
        python_codes_holding(codes, pointer))
        return;
    search_back(codes, pointer);
    if (codes->misses.count >= MAX_MISSES)
        map_deinit(&codes->misses);
    if (!python_codes_holding(codes, pointer))
        map_set(&codes->misses, pointer / MISS_BYTES, codes->memory->sample_ns);
}
