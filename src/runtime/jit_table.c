#include "runtime/jit_table.h"

#include <ctype.h>
#include <elf.h>

#define V8_PADDING 0xdeadbeef

enum {
    MAX_SYMBOLS = 1 << 22,
    LONGEST_NAME = 4096,
    /* A symbol is in the one or two buckets that it touches, on the first level that is as wide. */
    FIRST_LEVEL_BITS = 10,
    LEVEL_STEP_BITS = 4,
    DUMP_MAGIC = 0x4a695444,
    DUMP_HEADER_SIZE = 40,
    DUMP_HAS_TICKS = 1,
    RECORD_LOAD = 0,
    RECORD_MOVE = 1,
    RECORD_DEBUG_INFO = 2,
    RECORD_UNWINDING_INFO = 4,
};

static uint64_t bucket_key(uint64_t address, unsigned level)
{
    return address >> (FIRST_LEVEL_BITS + level * LEVEL_STEP_BITS) << 3 | level;
}

static void add_to_bucket(struct jit_table *table, uint64_t key)
{
    uint64_t number = map_get(&table->buckets_by_key, key);
    if (!number) {
        number = table->buckets.count + 1;
        map_set(&table->buckets_by_key, key, number);
    }
    struct jit_bucket *bucket = vector_at(&table->buckets, number - 1);
    vector_push(bucket, table->symbols.count);
}

static bool add_symbol(struct jit_table *table, uint64_t start, uint64_t size, uint64_t time_ns,
                       const char *name, size_t length)
{
    if (!size || size > UINT32_MAX || start + size < start || !length ||
        table->symbols.count == MAX_SYMBOLS)
        return false;
    unsigned level = 0;
    while ((size - 1) >> (FIRST_LEVEL_BITS + level * LEVEL_STEP_BITS))
        level++;
    table->used_levels |= 1U << level;
    add_to_bucket(table, bucket_key(start, level));
    if (bucket_key(start + size - 1, level) != bucket_key(start, level))
        add_to_bucket(table, bucket_key(start + size - 1, level));
    /* The order in the file decides, so times are made to follow it. */
    if (table->symbols.count)
        time_ns = MAX(time_ns, table->symbols.items[table->symbols.count - 1].time_ns);
    name = arena_string(&table->names, name, MIN(length, LONGEST_NAME));
    vector_push(
        &table->symbols,
        (struct jit_symbol){.start = start, .time_ns = time_ns, .name = name, .size = size});
    return true;
}

/* A hexadecimal number, with or without 0x, and the spaces after it. */
static uint64_t take_hex(struct cursor *line)
{
    uint64_t value = 0;
    cursor_take(line, span_starts_with((struct span){line->at, line->left}, "0x", 2) ? 2 : 0);
    while (line->left && isxdigit(*line->at)) {
        uint8_t digit = cursor_u8(line);
        value = value << 4 | ((digit & 15) + (digit >> 6) * 9);
    }
    if (!isblank(cursor_u8(line)))
        cursor_fail(line);
    while (line->left && isblank(*line->at))
        cursor_u8(line);
    return value;
}

/* A line is "START SIZE NAME". */
size_t jit_table_add_map(struct jit_table *table, struct span text, uint64_t first_ns,
                         uint64_t last_ns)
{
    struct cursor rest = cursor_over(text);
    for (const uint8_t *end; rest.left && (end = memchr(rest.at, '\n', rest.left));) {
        struct cursor line = cursor_over(cursor_take(&rest, end - rest.at));
        cursor_u8(&rest);
        uint64_t start = take_hex(&line), size = take_hex(&line);
        add_symbol(table, start, size, rest.left ? first_ns : last_ns, (const char *)line.at,
                   line.left - (line.left && end[-1] == '\r'));
    }
    return text.size - rest.left;
}

static void add_code(struct jit_table *table, uint32_t type, uint64_t time_ns, struct cursor body)
{
    uint64_t end = table->dump_size + JIT_RECORD_HEADER_SIZE + body.left;
    cursor_take(&body, type == RECORD_MOVE ? 24 : 16); /* The pid, the tid and earlier addresses. */
    uint64_t start = cursor_u64(&body), size = cursor_u64(&body), index = cursor_u64(&body);
    uint64_t moved = type == RECORD_MOVE ? map_get(&table->symbols_by_code_index, index) : 0;
    const char *name = moved ? table->symbols.items[moved - 1].name : "";
    struct jit_parts parts = {0};
    if (type == RECORD_LOAD) {
        name = cursor_string(&body);
        parts = (struct jit_parts){
            .code = body.left >= size ? end - body.left : 0,
            .lines = table->next_lines_start == start ? table->next_parts.lines : 0,
            .frames = table->next_parts.frames};
        table->next_parts = (struct jit_parts){0};
    } else if (moved && table->symbols.items[moved - 1].size == size) {
        parts = table->parts.items[moved - 1];
    }
    if (body.failed || !add_symbol(table, start, size, time_ns, name, strlen(name)))
        return;
    map_set(&table->symbols_by_code_index, index, table->symbols.count);
    vector_push(&table->parts, parts);
}

static void add_record(struct jit_table *table, uint32_t type, uint64_t time_ns, struct cursor body)
{
    if (type == RECORD_LOAD || type == RECORD_MOVE) {
        add_code(table, type, time_ns, body);
    } else if (type == RECORD_DEBUG_INFO) {
        table->next_parts.lines = table->dump_size;
        table->next_lines_start = cursor_u64(&body);
    } else if (type == RECORD_UNWINDING_INFO) {
        /* V8 writes an .eh_frame_hdr alone for code that has no table. */
        uint64_t size = cursor_u64(&body);
        table->next_parts.frames = size > cursor_u64(&body) ? table->dump_size : 0;
    }
}

static size_t read_dump_header(struct jit_table *table, struct span bytes)
{
    struct cursor header = cursor_over(bytes);
    uint32_t magic = cursor_u32(&header);
    cursor_u32(&header);
    uint32_t size = cursor_u32(&header);
    uint32_t machine = cursor_u32(&header);
    table->machine = machine;
    table->word_size = machine == EM_386 || machine == EM_ARM ? 4 : 8;
    table->is_from_v8 = cursor_u32(&header) == V8_PADDING;
    cursor_u32(&header); /* The pid. */
    table->created_ns = cursor_u64(&header);
    table->has_foreign_times = cursor_u64(&header) & DUMP_HAS_TICKS;
    table->has_header = magic == DUMP_MAGIC && size >= DUMP_HEADER_SIZE && size <= bytes.size;
    table->dump_size = table->has_header ? size : 0;
    return table->dump_size;
}

size_t jit_table_add_dump(struct jit_table *table, struct span bytes)
{
    size_t used = table->has_header ? 0 : read_dump_header(table, bytes);
    while (table->has_header) {
        struct cursor record = cursor_over(span_from(bytes, used));
        uint32_t type = cursor_u32(&record), size = cursor_u32(&record);
        uint64_t time_ns = cursor_u64(&record);
        struct span body = cursor_take(&record, (uint64_t)size - JIT_RECORD_HEADER_SIZE);
        if (record.failed)
            break;
        add_record(table, type, time_ns, cursor_over(body));
        used += size;
        table->dump_size += size;
    }
    return used;
}

static size_t count_until(const struct jit_table *table, const struct jit_bucket *bucket,
                          uint64_t time_ns)
{
    size_t low = 0, high = bucket->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (table->symbols.items[bucket->items[middle]].time_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The first that holds @p address, going from item @p at by @p step. */
static const struct jit_symbol *scan(const struct jit_table *table, const struct jit_bucket *bucket,
                                     size_t at, int step, uint64_t address)
{
    for (; at < bucket->count; at += step) {
        const struct jit_symbol *symbol = &table->symbols.items[bucket->items[at]];
        if (address - symbol->start < symbol->size)
            return symbol;
    }
    return NULL;
}

const struct jit_symbol *jit_table_find(const struct jit_table *table, uint64_t address,
                                        uint64_t time_ns, uint64_t until_ns)
{
    const struct jit_symbol *before = NULL, *after = NULL;
    for (unsigned level = 0; table->used_levels >> level; level++) {
        uint64_t number = map_get(&table->buckets_by_key, bucket_key(address, level));
        if (!number)
            continue;
        const struct jit_bucket *bucket = &table->buckets.items[number - 1];
        size_t count = count_until(table, bucket, time_ns);
        const struct jit_symbol *found = scan(table, bucket, count - 1, -1, address);
        if (found && (!before || found > before))
            before = found;
        found = before ? NULL : scan(table, bucket, count, 1, address);
        if (found && found->time_ns <= until_ns && (!after || found < after))
            after = found;
    }
    return before ? before : after;
}

const struct jit_symbol *jit_table_find_timeless(const struct jit_table *table, uint64_t address)
{
    const struct jit_symbol *first = jit_table_find(table, address, 0, UINT64_MAX);
    const struct jit_symbol *last = jit_table_find(table, address, UINT64_MAX, UINT64_MAX);
    return first && strcmp(first->name, last->name) == 0 ? last : NULL;
}

void jit_table_deinit(struct jit_table *table)
{
    vector_each (bucket, &table->buckets)
        vector_free(bucket);
    vector_free(&table->buckets);
    vector_free(&table->symbols);
    vector_free(&table->parts);
    map_deinit(&table->buckets_by_key);
    map_deinit(&table->symbols_by_code_index);
    arena_deinit(&table->names);
    *table = (struct jit_table){0};
}
