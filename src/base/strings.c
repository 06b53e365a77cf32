#include "base/strings.h"

#include <xxhash.h>

string_id strings_intern_sized(struct strings *strings, const char *text, size_t length)
{
    length = length ? strnlen(text, length) : 0;
    if (!length)
        return 0;
    /* Strings with one hash take consecutive keys. */
    uint64_t key = XXH3_64bits(text, length);
    for (string_id id; (id = map_get(&strings->ids_by_hash, key)); key++) {
        const char *known = strings_get(strings, id);
        if (strncmp(known, text, length) == 0 && !known[length])
            return id;
    }
    vector_push(&strings->texts, arena_string(&strings->arena, text, length));
    map_set(&strings->ids_by_hash, key, strings->texts.count);
    return strings->texts.count;
}

string_id strings_intern(struct strings *strings, const char *text)
{
    return text ? strings_intern_sized(strings, text, strlen(text)) : 0;
}

void strings_deinit(struct strings *strings)
{
    vector_free(&strings->texts);
    map_deinit(&strings->ids_by_hash);
    arena_deinit(&strings->arena);
}
