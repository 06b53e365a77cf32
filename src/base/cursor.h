/*
 * The bounds-checked reader for all outside bytes, which are little-endian. A read past the end
 * gives zeros and sets `failed`, which stays set: loops must test it.
 */
#pragma once

#include "base/memory.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "loads do not swap bytes");

/** Borrowed bytes. */
struct span {
    const uint8_t *bytes;
    size_t size;
};

struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

/** @p size bytes from @p offset, or an empty span unless all of them are there. */
static inline struct span span_slice(struct span span, uint64_t offset, uint64_t size)
{
    if (!span.bytes || offset > span.size || size > span.size - offset)
        return (struct span){0};
    return (struct span){span.bytes + offset, size};
}

/** Everything from @p offset on. */
static inline struct span span_from(struct span span, uint64_t offset)
{
    return span_slice(span, offset, span.size - offset);
}

static inline bool span_starts_with(struct span span, const void *prefix, size_t size)
{
    return span.size >= size && memcmp(span.bytes, prefix, size) == 0;
}

static inline struct cursor cursor_over(struct span span)
{
    return (struct cursor){.at = span.bytes, .left = span.size, .failed = false};
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->failed = true;
    cursor->left = 0;
}

static inline struct span cursor_take(struct cursor *cursor, uint64_t size)
{
    if (UNLIKELY(size > cursor->left)) {
        cursor_fail(cursor);
        return (struct span){0};
    }
    struct span taken = {cursor->at, size};
    if (size) {
        cursor->at += size;
        cursor->left -= size;
    }
    return taken;
}

/** Take @p count items of @p stride bytes, where the product may overflow. */
static inline struct span cursor_take_array(struct cursor *cursor, uint64_t count, uint64_t stride)
{
    uint64_t size;
    return cursor_take(cursor, __builtin_mul_overflow(count, stride, &size) ? UINT64_MAX : size);
}

/** An unsigned number of @p size bytes, at most 8. */
static inline uint64_t cursor_uint(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    if (cursor_take(cursor, size).size)
        memcpy(&value, cursor->at - size, size);
    return value;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    return cursor_uint(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
    return cursor_uint(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    return cursor_uint(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_uint(cursor, 8);
}

static inline uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        if (is_signed && (byte & 0x40) && shift < 57)
            value |= UINT64_MAX << (shift + 7);
        return value;
    }
    cursor_fail(cursor);
    return 0;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    return cursor_leb(cursor, false);
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
    return (int64_t)cursor_leb(cursor, true);
}

/** A string that ends in NUL, or "" where none does. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const uint8_t *end = cursor->left ? memchr(cursor->at, 0, cursor->left) : NULL;
    if (!end) {
        cursor_fail(cursor);
        return "";
    }
    return (const char *)cursor_take(cursor, end - cursor->at + 1).bytes;
}

/** The string at @p offset of a string table, or "". */
static inline const char *span_string(struct span table, uint64_t offset)
{
    struct cursor cursor = cursor_over(span_from(table, offset));
    return cursor_string(&cursor);
}
