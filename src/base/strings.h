/* Interned strings with dense ids. Id 0 is the empty string. Zero is an empty table. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vector.h"

typedef uint32_t string_id;

struct strings {
    VECTOR(const char *) texts; /* text of id N + 1 */
    struct map ids_by_hash;
    struct arena arena;
};

/** NULL counts as empty. */
string_id strings_intern(struct strings *strings, const char *text);
/** For text that does not end in NUL. It is cut at a NUL within it. */
string_id strings_intern_sized(struct strings *strings, const char *text, size_t length);
void strings_deinit(struct strings *strings);

/** The text stays where it is for as long as the table lives. */
static inline const char *strings_get(const struct strings *strings, string_id id)
{
    return id ? strings->texts.items[id - 1] : "";
}

/** One more than the highest id. */
static inline size_t strings_count(const struct strings *strings)
{
    return strings->texts.count + 1;
}
