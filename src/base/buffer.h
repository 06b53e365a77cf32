/* Bytes being built: the writing side of a cursor. Zero is an empty buffer. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

struct buffer {
    uint8_t *items;
    size_t count, capacity;
};

static inline void buffer_deinit(struct buffer *buffer)
{
    vector_free(buffer);
}

static inline struct span buffer_span(const struct buffer *buffer)
{
    return (struct span){buffer->items, buffer->count};
}

static inline void buffer_put(struct buffer *buffer, const void *bytes, size_t size)
{
    if (!size)
        return;
    vector_reserve(buffer, buffer->count + size);
    memcpy(buffer->items + buffer->count, bytes, size);
    buffer->count += size;
}

/** The low @p size bytes of @p value, little-endian. */
static inline void buffer_put_uint(struct buffer *buffer, uint64_t value, size_t size)
{
    buffer_put(buffer, &value, size);
}

static inline void buffer_put_uleb(struct buffer *buffer, uint64_t value)
{
    vector_reserve(buffer, buffer->count + 10);
    for (; value >= 0x80; value >>= 7)
        buffer->items[buffer->count++] = value | 0x80;
    buffer->items[buffer->count++] = value;
}

/** Append @p text without its NUL. */
static inline void buffer_put_text(struct buffer *buffer, const char *text)
{
    buffer_put(buffer, text, strlen(text));
}

/** Append formatted text. */
void buffer_put_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/** The bytes as a string, valid until the buffer changes. */
static inline char *buffer_text(struct buffer *buffer)
{
    vector_reserve(buffer, buffer->count + 1);
    buffer->items[buffer->count] = 0;
    return (char *)buffer->items;
}
