#include "runtime/dex_file.h"

#include "base/sort.h"

#include <stdio.h>
#include <xxhash.h>

/* Offsets in the header, and in the items of its tables. */
enum {
    HEADER_FILE_SIZE = 32,
    HEADER_OWN_SIZE = 36,
    HEADER_STRINGS = 56,
    HEADER_TYPES = 64,
    HEADER_METHODS = 88,
    HEADER_CLASSES = 96,
    HEADER_DATA = 104,
    HEADER_CONTAINER = 112,
    HEADER_CONTAINER_END = 120,
    HEADER_COMPACT_DEBUG = 116,
    ID_BYTES = 4,
    METHOD_BYTES = 8,
    METHOD_NAME = 4,
    CLASS_BYTES = 32,
    CLASS_SOURCE = 16,
    CLASS_DATA = 24,
};

/* Instructions have 16 bits for the index of a type, a field or a method. */
enum { MAX_IDS = 1 << 16, MAX_DEBUG_STEPS = 1 << 18 };

/* What is looked up is in the high half. */
struct dex_key {
    uint64_t value;
};

/* As a cursor, over the process's memory. */
struct stream {
    struct process_memory *memory;
    struct dex_range range;
    uint64_t at;
    bool failed;
};

static struct stream stream_at(const struct dex_file *dex, struct dex_range range, uint64_t offset)
{
    return (struct stream){.memory = dex->memory, .range = range, .at = offset};
}

static uint32_t take_number(struct stream *stream, size_t size)
{
    uint32_t value = 0;
    stream->failed =
        stream->failed || stream->at >= stream->range.size ||
        size > stream->range.size - stream->at ||
        !process_memory_read(stream->memory, stream->range.start + stream->at, &value, size);
    stream->at += size;
    return stream->failed ? 0 : value;
}

static uint32_t take_leb(struct stream *stream, bool is_signed)
{
    uint8_t bytes[5];
    size_t count = 0;
    do
        bytes[count] = take_number(stream, 1);
    while (bytes[count++] & 0x80 && count < sizeof bytes);
    struct cursor number = cursor_over((struct span){bytes, count});
    uint32_t value = cursor_leb(&number, is_signed);
    stream->failed |= number.failed;
    return value;
}

static uint32_t take_uleb(struct stream *stream)
{
    return take_leb(stream, false);
}

/* No table has an item UINT32_MAX, which is also how the format says "none". */
static uint32_t number_at(const struct dex_file *dex, struct dex_range range, uint64_t offset,
                          size_t size)
{
    struct stream stream = stream_at(dex, range, offset);
    uint32_t value = take_number(&stream, size);
    return stream.failed ? UINT32_MAX : value;
}

static struct dex_range take_table(struct stream *header, uint64_t at, uint64_t base,
                                   size_t item_size, uint32_t max_count)
{
    header->at = at;
    uint32_t count = take_number(header, 4);
    return (struct dex_range){base + take_number(header, 4),
                              (uint64_t)MIN(count, max_count) * item_size};
}

bool dex_file_init(struct dex_file *dex, struct process_memory *memory, uint64_t address)
{
    *dex = (struct dex_file){.memory = memory};
    char magic[4];
    if (!process_memory_read(memory, address, magic, sizeof magic))
        return false;
    dex->is_compact = memcmp(magic, "cdex", sizeof magic) == 0;
    struct stream header = stream_at(dex, (struct dex_range){address, UINT8_MAX}, HEADER_FILE_SIZE);
    struct dex_range data = {address, take_number(&header, 4)};
    uint64_t base = address;
    if (dex->is_compact) {
        data = take_table(&header, HEADER_DATA, address, 1, UINT32_MAX);
        header.at = HEADER_COMPACT_DEBUG;
        dex->debug_blocks = take_number(&header, 4);
        dex->debug_table = take_number(&header, 4);
        dex->debug_base = take_number(&header, 4);
    } else if (number_at(dex, header.range, HEADER_OWN_SIZE, 4) >= HEADER_CONTAINER_END) {
        header.at = HEADER_CONTAINER;
        data.size = take_number(&header, 4);
        data.start = base = address - take_number(&header, 4);
    }
    struct dex_file found = *dex;
    found.data = data;
    found.strings = take_table(&header, HEADER_STRINGS, base, ID_BYTES, UINT32_MAX);
    found.types = take_table(&header, HEADER_TYPES, base, ID_BYTES, MAX_IDS);
    found.methods = take_table(&header, HEADER_METHODS, base, METHOD_BYTES, MAX_IDS);
    found.classes = take_table(&header, HEADER_CLASSES, base, CLASS_BYTES, MAX_IDS);
    if (header.failed || !(dex->is_compact || memcmp(magic, "dex\n", sizeof magic) == 0))
        return false;
    *dex = found;
    return true;
}

void dex_file_deinit(struct dex_file *dex)
{
    vector_free(&dex->by_code);
    vector_free(&dex->by_class_name);
}

size_t dex_file_class_count(const struct dex_file *dex)
{
    return dex->classes.size / CLASS_BYTES;
}

static uint32_t class_field(const struct dex_file *dex, uint32_t class_index, size_t field)
{
    return number_at(dex, dex->classes, (uint64_t)class_index * CLASS_BYTES + field, 4);
}

/* It leaves @p out empty on failure. */
static bool read_string(const struct dex_file *dex, uint32_t index, char out[DEX_MAX_NAME])
{
    struct stream text =
        stream_at(dex, dex->data, number_at(dex, dex->strings, (uint64_t)index * ID_BYTES, 4));
    take_uleb(&text); /* Its length in UTF-16. */
    if (text.failed || !process_memory_string(dex->memory, dex->data.start + text.at, out,
                                              MIN(DEX_MAX_NAME, dex->data.size - text.at)))
        *out = 0;
    return *out;
}

/* The file has it as Ljava/util/Map$Entry; */
static bool read_class_name(const struct dex_file *dex, uint32_t class_index,
                            char out[DEX_MAX_NAME])
{
    uint64_t type = class_field(dex, class_index, 0);
    if (!read_string(dex, number_at(dex, dex->types, type * ID_BYTES, 4), out))
        return false;
    size_t length = strlen(out);
    if (*out != 'L' || out[length - 1] != ';')
        return false;
    for (size_t i = 0; i < length - 2; i++)
        out[i] = (char)(out[i + 1] == '/' ? '.' : out[i + 1]);
    out[length - 2] = 0;
    return true;
}

static uint32_t hash_name(const char *name)
{
    return XXH3_64bits(name, strlen(name));
}

static void index_class_names(struct dex_file *dex)
{
    char name[DEX_MAX_NAME];
    for (uint32_t class_index = 0; class_index < dex_file_class_count(dex); class_index++)
        if (read_class_name(dex, class_index, name))
            vector_push(&dex->by_class_name,
                        (struct dex_key){(uint64_t)hash_name(name) << 32 | class_index});
    sort_by_leading_key(dex->by_class_name.items, dex->by_class_name.count, sizeof(struct dex_key));
    dex->has_by_class_name = true;
}

bool dex_file_find_class(struct dex_file *dex, const char *name, char file[DEX_MAX_NAME])
{
    if (!dex->has_by_class_name)
        index_class_names(dex);
    uint32_t hash = hash_name(name);
    const struct dex_key *keys = dex->by_class_name.items;
    for (size_t at = vector_rank(&dex->by_class_name, value, map_key(hash, UINT32_MAX));
         at-- && keys[at].value >> 32 == hash;) {
        uint32_t class_index = keys[at].value;
        char own[DEX_MAX_NAME];
        if (read_class_name(dex, class_index, own) && strcmp(own, name) == 0) {
            read_string(dex, class_field(dex, class_index, CLASS_SOURCE), file);
            return true;
        }
    }
    return false;
}

/* It has static and instance fields, and then direct and virtual methods. */
static void index_class_data(struct dex_file *dex, uint32_t class_index, size_t *members_left)
{
    uint32_t offset = class_field(dex, class_index, CLASS_DATA), counts[4];
    struct stream data = stream_at(dex, dex->data, offset ?: UINT32_MAX);
    for (size_t list = 0; list < ARRAY_COUNT(counts); list++)
        counts[list] = take_uleb(&data);
    for (size_t list = 0; list < ARRAY_COUNT(counts); list++) {
        for (uint32_t i = 0, index = 0; i < counts[list] && !data.failed && *members_left; i++) {
            --*members_left;
            index += take_uleb(&data);
            take_uleb(&data); /* Its access flags. */
            uint32_t code = list >= 2 ? take_uleb(&data) : 0;
            if (code && !data.failed && index < MAX_IDS)
                vector_push(&dex->by_code,
                            (struct dex_key){map_key(code, class_index << 16 | index)});
        }
    }
}

static void index_code(struct dex_file *dex)
{
    size_t members_left = 4 * (size_t)MAX_IDS;
    for (uint32_t class_index = 0; class_index < dex_file_class_count(dex); class_index++)
        index_class_data(dex, class_index, &members_left);
    sort_by_leading_key(dex->by_code.items, dex->by_code.count, sizeof(struct dex_key));
    dex->has_by_code = true;
}

/* Offsets in the data, and the debug information's only for a standard file. */
struct code_item {
    uint64_t start, size;
    uint32_t debug_info;
};

static struct code_item read_code_item(const struct dex_file *dex, uint64_t offset)
{
    enum { COMPACT_COUNT_SHIFT = 5, COMPACT_HAS_LONG_COUNT = 1 << 4 };
    struct stream item = stream_at(dex, dex->data, offset + (dex->is_compact ? 2 : 8));
    uint32_t debug_info = dex->is_compact ? 0 : take_number(&item, 4);
    uint64_t field = take_number(&item, dex->is_compact ? 2 : 4), start = item.at;
    uint64_t units = dex->is_compact ? field >> COMPACT_COUNT_SHIFT : field;
    /* The rest of the count lies before the item. */
    if (dex->is_compact && field & COMPACT_HAS_LONG_COUNT) {
        item.at = offset - 4;
        units += (uint64_t)take_number(&item, 2) << 16;
        units += take_number(&item, 2);
    }
    return (struct code_item){start, item.failed ? 0 : 2 * units, debug_info};
}

/* Each 16 methods have a block: a big-endian mask of those that have any, and their distances. */
static uint32_t find_compact_debug_info(const struct dex_file *dex, uint32_t method)
{
    uint64_t table = (uint64_t)dex->debug_blocks + dex->debug_table;
    struct stream block =
        stream_at(dex, dex->data,
                  (uint64_t)dex->debug_blocks +
                      number_at(dex, dex->data, table + (uint64_t)method / 16 * 4, 4));
    uint32_t mask = __builtin_bswap16(take_number(&block, 2)), offset = dex->debug_base;
    for (uint32_t bit = 0; bit <= method % 16; bit++)
        offset += mask >> bit & 1 ? take_uleb(&block) : 0;
    return mask >> method % 16 & 1 && !block.failed ? offset : 0;
}

/* The line of the last position at or before the code unit @p wanted. */
static uint32_t find_line(const struct dex_file *dex, uint32_t debug_info, uint64_t wanted)
{
    enum { END, ADVANCE_PC, ADVANCE_LINE, FIRST_SPECIAL = 10, LINE_BASE = -4, LINE_RANGE = 15 };
    /* The other opcodes are of local variables and the like. */
    static const uint8_t operand_counts[FIRST_SPECIAL] = {[3] = 3, 4, 1, 1, 0, 0, 1};
    struct stream program = stream_at(dex, dex->data, debug_info ?: UINT32_MAX);
    uint32_t line = take_uleb(&program), skipped = take_uleb(&program), found = 0;
    uint64_t unit = 0;
    for (size_t steps = 0; steps < MAX_DEBUG_STEPS && !program.failed; steps++) {
        if (skipped) {
            take_uleb(&program);
            skipped--;
            continue;
        }
        uint8_t opcode = take_number(&program, 1);
        if (opcode >= FIRST_SPECIAL) {
            unit += (opcode - FIRST_SPECIAL) / LINE_RANGE;
            line += LINE_BASE + (opcode - FIRST_SPECIAL) % LINE_RANGE;
        }
        if (opcode == END || unit > wanted)
            return program.failed ? 0 : found;
        if (opcode >= FIRST_SPECIAL)
            found = line;
        else if (opcode == ADVANCE_PC)
            unit += take_uleb(&program);
        else if (opcode == ADVANCE_LINE)
            line += take_leb(&program, true);
        else
            skipped = operand_counts[opcode];
    }
    return 0;
}

static uint32_t name_index_of(const struct dex_file *dex, struct dex_key key)
{
    return number_at(dex, dex->methods, (uint16_t)key.value * (uint64_t)METHOD_BYTES + METHOD_NAME,
                     4);
}

static uint16_t class_of(struct dex_key key)
{
    return key.value >> 16;
}

bool dex_file_find_method(struct dex_file *dex, uint64_t address, struct dex_method *out)
{
    uint64_t offset = address - dex->data.start;
    if (offset >= dex->data.size)
        return false;
    if (!dex->has_by_code)
        index_code(dex);
    size_t end = vector_rank(&dex->by_code, value, map_key(offset, UINT32_MAX));
    if (!end)
        return false;
    const struct dex_key *keys = dex->by_code.items, key = keys[end - 1];
    struct code_item code = read_code_item(dex, key.value >> 32);
    char class_name[DEX_MAX_NAME], name[DEX_MAX_NAME];
    if (offset - code.start >= code.size || !read_class_name(dex, class_of(key), class_name) ||
        !read_string(dex, name_index_of(dex, key), name))
        return false;
    snprintf(out->name, sizeof out->name, "%s.%s", class_name, name);
    read_string(dex, class_field(dex, class_of(key), CLASS_SOURCE), out->file);
    out->is_at_start = offset == code.start;
    out->shares_code = false;
    size_t first = end - 1;
    for (; first && keys[first - 1].value >> 32 == key.value >> 32 && !out->shares_code; first--)
        out->shares_code = class_of(keys[first - 1]) != class_of(key) ||
                           name_index_of(dex, keys[first - 1]) != name_index_of(dex, key);
    uint32_t debug_info =
        dex->is_compact ? find_compact_debug_info(dex, (uint16_t)key.value) : code.debug_info;
    out->line = first + 1 == end ? find_line(dex, debug_info, (offset - code.start) / 2) : 0;
    return true;
}
