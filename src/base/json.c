#include "base/json.h"

#include "base/text.h"

static void *allocate(size_t size)
{
    return memory_resize(NULL, size, 1);
}

void json_check_allocations(void)
{
    json_set_alloc_funcs(allocate, free);
}

json_t *json_text(const char *text)
{
    if (!text || !*text)
        return json_null();
    OWNED_MEMORY char *clean = text_clean(text, TEXT_FOR_DATA);
    return memory_checked(json_string_nocheck(clean));
}

json_t *json_count(uint64_t count)
{
    return memory_checked(json_integer(MIN(count, INT64_MAX)));
}

void json_write_line(json_t *value, FILE *out)
{
    json_dumpf(memory_checked(value), out, JSON_ENSURE_ASCII);
    fputc('\n', out);
    json_decref(value);
}

static int put_piece(const char *piece, size_t size, void *out)
{
    buffer_put(out, piece, size);
    return 0;
}

void json_put(json_t *value, struct buffer *out)
{
    json_dump_callback(memory_checked(value), put_piece, out, JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
    json_decref(value);
}
