#include "base/build_id.h"

#include "base/text.h"

#include <ctype.h>
#include <elf.h>

enum { PERF_BUILD_ID_SIZE = 20 };

struct build_id build_id_from(struct span bytes)
{
    struct build_id id = {.size = MIN(bytes.size, BUILD_ID_MAX)};
    if (id.size)
        memcpy(id.bytes, bytes.bytes, id.size);
    return id;
}

struct build_id build_id_from_notes(struct span notes)
{
    for (struct cursor cursor = cursor_over(notes); cursor.left;) {
        uint32_t name_size = cursor_u32(&cursor);
        uint32_t size = cursor_u32(&cursor);
        uint32_t type = cursor_u32(&cursor);
        struct span name = cursor_take(&cursor, name_size);
        cursor_take(&cursor, -name_size % 4);
        struct span content = cursor_take(&cursor, size);
        if (type == NT_GNU_BUILD_ID && span_starts_with(name, "GNU", 4))
            return build_id_from(content);
        cursor_take(&cursor, -size % 4);
    }
    return (struct build_id){0};
}

bool build_id_matches(const struct build_id *a, const struct build_id *b)
{
    return a->size && b->size && memcmp(a->bytes, b->bytes, PERF_BUILD_ID_SIZE) == 0;
}

size_t build_id_true_size(const struct build_id *id)
{
    static const uint8_t zeros[PERF_BUILD_ID_SIZE];
    /* Linkers make ids of 8, 16 or 20 bytes. */
    for (size_t size = 8; id->size == PERF_BUILD_ID_SIZE && size <= 16; size += 8)
        if (memcmp(id->bytes + size, zeros, PERF_BUILD_ID_SIZE - size) == 0)
            return size;
    return id->size;
}

struct build_id build_id_parse(const char *hex)
{
    struct build_id id = {0};
    for (; id.size < BUILD_ID_MAX && isxdigit((uint8_t)hex[0]) && isxdigit((uint8_t)hex[1]);
         hex += 2)
        id.bytes[id.size++] = strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
    return id;
}

void build_id_format(const struct build_id *id, char out[BUILD_ID_TEXT_SIZE])
{
    text_hex((struct span){id->bytes, id->size}, out);
}
