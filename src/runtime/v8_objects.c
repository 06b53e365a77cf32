#include "runtime/v8_objects.h"

enum { MAP_INSTANCE_TYPE = 12, STRING_LENGTH = 12, STRING_FIRST = 16, STRING_SECOND = 24 };
/* The bits of a string's instance type. */
enum { SEQUENTIAL, CONS, EXTERNAL, SLICED, THIN = 5, REPRESENTATION = 7 };
enum { ONE_BYTE = 8, UNCACHED_EXTERNAL = 16 };
enum { MAX_ARRAY_BYTES = 4 << 20, MAX_TEXT_UNITS = 1024, MAX_STRING_DEPTH = 48 };

uint64_t v8_number(const struct v8_heap *heap, uint64_t object, uint64_t offset, size_t size)
{
    return v8_is_pointer(object) ? process_memory_number(heap->memory, object - 1 + offset, size)
                                 : 0;
}

/* The maps of all types that matter here are in the read-only space. */
static bool read_map(const struct v8_heap *heap, uint64_t map, uint64_t *meta_map, uint16_t *number)
{
    uint8_t bytes[MAP_INSTANCE_TYPE + sizeof *number];
    if (!v8_is_pointer(map) ||
        !process_memory_read_constant(heap->memory, map - 1, bytes, sizeof bytes))
        return false;
    memcpy(meta_map, bytes, sizeof *meta_map);
    memcpy(number, bytes + MAP_INSTANCE_TYPE, sizeof *number);
    return true;
}

static enum v8_type type_numbered(const struct v8_heap *heap, uint16_t number)
{
    enum v8_type type = number < V8_TYPE_NUMBERS ? heap->layout->types[number] : V8_NO_OBJECT;
    return type ? type : V8_OTHER_OBJECT;
}

static enum v8_type read_type(const struct v8_heap *heap, uint64_t map, uint16_t *number)
{
    uint64_t meta_map, its_map;
    uint16_t meta_number;
    bool is_map = read_map(heap, map, &meta_map, number) &&
                  read_map(heap, meta_map, &its_map, &meta_number) &&
                  type_numbered(heap, meta_number) == V8_MAP;
    return is_map ? type_numbered(heap, *number) : V8_NO_OBJECT;
}

enum v8_type v8_map_type(const struct v8_heap *heap, uint64_t map)
{
    uint16_t number;
    return read_type(heap, map, &number);
}

enum v8_type v8_type_of(const struct v8_heap *heap, uint64_t object)
{
    return v8_map_type(heap, v8_field(heap, object, 0));
}

uint64_t v8_typed_field(const struct v8_heap *heap, uint64_t object, uint64_t offset,
                        enum v8_type type)
{
    uint64_t value = v8_field(heap, object, offset);
    return v8_type_of(heap, value) == type ? value : 0;
}

bool v8_read_bytes(const struct v8_heap *heap, uint64_t array, uint64_t data_offset,
                   struct buffer *out)
{
    int32_t size = v8_smi(v8_field(heap, array, V8_ARRAY_LENGTH));
    if (size <= 0 || size > MAX_ARRAY_BYTES)
        return false;
    vector_reserve(out, size);
    if (process_memory_read(heap->memory, array - 1 + data_offset, out->items, size))
        out->count = size;
    return out->count;
}

uint32_t v8_string_length(const struct v8_heap *heap, uint64_t string)
{
    return v8_type_of(heap, string) == V8_STRING ? v8_number(heap, string, STRING_LENGTH, 4) : 0;
}

static bool read_units(const struct v8_heap *heap, uint64_t address, bool is_one_byte,
                       uint32_t start, uint32_t count, uint16_t *out)
{
    size_t width = is_one_byte ? 1 : 2;
    if (!process_memory_read_once(heap->memory, address + (uint64_t)start * width, out,
                                  count * width))
        return false;
    for (size_t i = count; is_one_byte && i--;)
        out[i] = ((const uint8_t *)out)[i];
    return true;
}

/* A cons string is split only where the range spans both halves, which bounds the work. */
static bool read_string(const struct v8_heap *heap, uint64_t string, uint32_t start, uint32_t count,
                        uint16_t *out, int depth)
{
    uint16_t number;
    if (!count)
        return true;
    if (depth > MAX_STRING_DEPTH ||
        read_type(heap, v8_field(heap, string, 0), &number) != V8_STRING ||
        (uint64_t)start + count > v8_number(heap, string, STRING_LENGTH, 4))
        return false;
    uint64_t first = v8_field(heap, string, STRING_FIRST);
    uint64_t second = v8_field(heap, string, STRING_SECOND);
    switch (number & REPRESENTATION) {
    case SEQUENTIAL:
        return read_units(heap, string - 1 + STRING_FIRST, number & ONE_BYTE, start, count, out);
    case EXTERNAL:
        return !(number & UNCACHED_EXTERNAL) &&
               read_units(heap, second, number & ONE_BYTE, start, count, out);
    case SLICED:
        return v8_smi(second) >= 0 &&
               read_string(heap, first, start + v8_smi(second), count, out, depth + 1);
    case THIN:
        return read_string(heap, first, start, count, out, depth + 1);
    case CONS: {
        uint32_t middle = v8_string_length(heap, first);
        uint32_t in_first = start < middle ? MIN(count, middle - start) : 0;
        return read_string(heap, first, start, in_first, out, depth + 1) &&
               read_string(heap, second, start + in_first - middle, count - in_first,
                           out + in_first, depth + 1);
    }
    default:
        return false;
    }
}

bool v8_string_read(const struct v8_heap *heap, uint64_t string, uint32_t start, uint32_t count,
                    uint16_t *out)
{
    return read_string(heap, string, start, count, out, 0);
}

static void put_utf8(struct buffer *out, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    vector_push(out, (uint8_t)(leads[trailing] | point >> 6 * trailing));
    while (trailing--)
        vector_push(out, (uint8_t)(0x80 | (point >> 6 * trailing & 0x3f)));
}

char *v8_string_text(const struct v8_heap *heap, uint64_t string)
{
    enum { HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, REPLACEMENT = 0xfffd };
    uint16_t units[MAX_TEXT_UNITS];
    uint32_t count = v8_string_length(heap, string);
    count = MIN(count, MAX_TEXT_UNITS);
    if (v8_type_of(heap, string) != V8_STRING || !v8_string_read(heap, string, 0, count, units))
        return NULL;
    struct buffer text = {0};
    for (uint32_t i = 0; i < count; i++) {
        uint32_t point = units[i];
        if ((point & 0xfc00) == HIGH_SURROGATE && i + 1 < count &&
            (units[i + 1] & 0xfc00) == LOW_SURROGATE)
            point = 0x10000 + ((point - HIGH_SURROGATE) << 10) + units[++i] - LOW_SURROGATE;
        else if (!point || (point & 0xf800) == HIGH_SURROGATE)
            point = REPLACEMENT;
        put_utf8(&text, point);
    }
    return buffer_text(&text);
}
