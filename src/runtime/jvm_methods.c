#include "runtime/jvm_methods.h"

#include "base/clock.h"

enum { MAX_SYMBOL_BYTES = 4096, MAX_LINE_TABLE_BYTES = 1 << 18, MAX_METHODS = 1 << 18 };

/* Class files spell a character beyond U+FFFF as two surrogates of three bytes each. */
static void join_surrogates(char *text)
{
    uint8_t *to = (uint8_t *)text;
    for (const uint8_t *at = to; *at;) {
        if (at[0] != 0xed || (at[1] & 0xf0) != 0xa0 || !at[2] || at[3] != 0xed ||
            (at[4] & 0xf0) != 0xb0 || !at[5]) {
            *to++ = *at++;
            continue;
        }
        uint32_t point =
            0x10000 + ((at[1] & 15) << 16 | (at[2] & 63) << 10 | (at[4] & 15) << 6 | (at[5] & 63));
        at += 6;
        *to++ = 0xf0 | point >> 18;
        for (int shift = 12; shift >= 0; shift -= 6)
            *to++ = 0x80 | (point >> shift & 63);
    }
    *to = 0;
}

/* A new string, or NULL. */
static char *read_symbol(const struct jvm_layout *layout, uint64_t symbol)
{
    size_t length = MIN(jvm_read(layout, symbol, JVM_SYMBOL_LENGTH), MAX_SYMBOL_BYTES);
    OWNED_MEMORY char *text = memory_new(length + 1, 1);
    uint64_t body = symbol + jvm_value(layout, JVM_SYMBOL_BODY);
    if (!length || !process_memory_read(layout->memory, body, text, length) ||
        strlen(text) != length)
        return NULL;
    join_surrogates(text);
    return MOVE(text);
}

static char *read_pool_symbol(const struct jvm_layout *layout, uint64_t pool, uint64_t index)
{
    if (!index || index >= jvm_read(layout, pool, JVM_POOL_LENGTH))
        return NULL;
    uint64_t slot = pool + jvm_value(layout, JVM_SIZE_OF_POOL) + 8 * index;
    return read_symbol(layout, process_memory_number(layout->memory, slot, 8));
}

static char *read_class_name(const struct jvm_layout *layout, uint64_t holder)
{
    char *name = read_symbol(layout, jvm_read(layout, holder, JVM_CLASS_NAME));
    if (!name)
        return NULL;
    /* A hidden class, such as a lambda's, ends in an address that differs from run to run. */
    char *address = strstr(name, "+0x");
    if (address)
        *address = 0;
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '.';
    return name;
}

static managed_function_id read_function(const struct jvm_methods *methods, uint64_t const_method,
                                         uint32_t first_line)
{
    const struct jvm_layout *layout = methods->layout;
    uint64_t pool = jvm_read(layout, const_method, JVM_CONST_POOL);
    uint64_t holder = jvm_read(layout, pool, JVM_POOL_HOLDER);
    OWNED_MEMORY char *class_name = read_class_name(layout, holder);
    OWNED_MEMORY char *name =
        read_pool_symbol(layout, pool, jvm_read(layout, const_method, JVM_CONST_NAME_INDEX));
    OWNED_MEMORY char *file = read_pool_symbol(
        layout, pool,
        jvm_has(layout, JVM_POOL_SOURCE_INDEX) ? jvm_read(layout, pool, JVM_POOL_SOURCE_INDEX)
                                               : jvm_read(layout, holder, JVM_CLASS_SOURCE_INDEX));
    if (!class_name || !name || layout->memory->error)
        return 0;
    OWNED_MEMORY char *symbol = string_format("%s.%s", class_name, name);
    char *package_end = strrchr(class_name, '.');
    if (package_end)
        *package_end = 0;
    struct managed_function_name function = {
        .runtime = RUNTIME_JVM,
        .symbol = symbol,
        .module = package_end ? class_name : "[unnamed package]",
        .file = file,
        .first_line = first_line,
    };
    return managed_functions_intern(methods->functions, &function);
}

static uint32_t take_signed_number(const struct jvm_layout *layout, struct cursor *cursor)
{
    uint32_t number = jvm_take_number(layout, cursor);
    return number >> 1 ^ -(number & 1);
}

/* Each entry adds to the last one. Small steps share a byte. */
static bool take_line(const struct jvm_layout *layout, struct cursor *table, struct jvm_line *line)
{
    enum { END = 0, LARGE_STEP = 0xff };
    uint8_t byte = cursor_u8(table);
    line->bci += byte == LARGE_STEP ? take_signed_number(layout, table) : byte >> 3U;
    line->line += byte == LARGE_STEP ? take_signed_number(layout, table) : byte & 7U;
    return byte != END && !table->failed;
}

/* A new method that has only its bytecode and lines, or NULL. The table follows the bytecode. */
static struct jvm_method *read_code(const struct jvm_layout *layout, uint64_t const_method)
{
    uint64_t code = const_method + jvm_value(layout, JVM_SIZE_OF_CONST);
    uint64_t code_size = jvm_read(layout, const_method, JVM_CONST_CODE_SIZE);
    uint64_t end = const_method + 8 * jvm_read(layout, const_method, JVM_CONST_WORDS);
    if (end < code + code_size)
        return NULL;
    bool has_lines =
        jvm_read(layout, const_method, JVM_CONST_FLAGS) & jvm_value(layout, JVM_CONST_HAS_LINES);
    size_t size = has_lines ? MIN(end - code - code_size, MAX_LINE_TABLE_BYTES) : 0;
    OWNED_MEMORY uint8_t *bytes = memory_new(size + 1, 1);
    if (!process_memory_read(layout->memory, code + code_size, bytes, size))
        return NULL;

    struct cursor table = cursor_over((struct span){bytes, size}), counted = table;
    uint32_t count = 0;
    for (struct jvm_line line = {0}; take_line(layout, &counted, &line);)
        count++;
    struct jvm_method *method = memory_new(1, sizeof *method + count * sizeof *method->lines);
    for (struct jvm_line line = {0}; take_line(layout, &table, &line);)
        method->lines[method->line_count++] = line;
    method->code = code;
    method->code_size = code_size;
    method->first_line = jvm_method_line(method, 0);
    return method;
}

static struct jvm_method *read_method(const struct jvm_methods *methods, uint64_t address)
{
    uint64_t const_method = jvm_read(methods->layout, address, JVM_METHOD_CONST);
    OWNED_MEMORY struct jvm_method *method = read_code(methods->layout, const_method);
    if (method)
        method->function = read_function(methods, const_method, method->first_line);
    return method && method->function ? MOVE(method) : NULL;
}

const struct jvm_method *jvm_methods_find(struct jvm_methods *methods, uint64_t address,
                                          uint64_t time_ns)
{
    struct jvm_method *known = map_get_pointer(&methods->by_address, address);
    if (known && known->alive_ns && jvm_freeing_kept_classes(methods->freeing, known->alive_ns)) {
        if (known->seen_ns > time_ns && jvm_freeing_kept_classes(methods->freeing, time_ns))
            known->seen_ns = time_ns;
        return known;
    }
    struct jvm_method *method = address % 8 ? NULL : read_method(methods, address);
    if (!method)
        return NULL;
    uint64_t now = monotonic_ns();
    bool is_same = known && known->function == method->function && known->code == method->code;
    /* What was there before the sample and is there now needs no further proof. */
    if (!is_same || known->seen_ns > time_ns)
        jvm_freeing_update_classes(methods->freeing, methods->layout->memory->newest_ns);
    bool was_kept = jvm_freeing_kept_classes(methods->freeing, time_ns);
    method->alive_ns = was_kept ? time_ns : 0;
    method->seen_ns = MIN(is_same ? known->seen_ns : now, was_kept ? time_ns : now);
    free(known);
    map_set(&methods->by_address, address, 0);
    if (methods->by_address.count == MAX_METHODS)
        jvm_methods_deinit(methods);
    map_set_pointer(&methods->by_address, address, method);
    return method;
}

void jvm_methods_deinit(struct jvm_methods *methods)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&methods->by_address, &position));)
        free(map_entry_pointer(entry));
    map_deinit(&methods->by_address);
}

uint32_t jvm_method_line(const struct jvm_method *method, int64_t bci)
{
    /* The table is in no order. As in HotSpot, the first exact entry wins, or the last near one. */
    struct jvm_line best = {0};
    bci = MAX(bci, 0);
    for (const struct jvm_line *at = method->lines; at < method->lines + method->line_count; at++) {
        if (at->bci == bci)
            return at->line;
        if (at->bci < bci && at->bci >= best.bci)
            best = *at;
    }
    return best.line;
}
