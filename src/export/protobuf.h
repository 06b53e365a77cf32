/* Writes protobuf fields straight into a buffer. */
#pragma once

#include "base/text.h"

static inline void protobuf_uint(struct buffer *out, unsigned field, uint64_t value)
{
    buffer_put_uleb(out, field << 3);
    buffer_put_uleb(out, value);
}

static inline void protobuf_fixed64(struct buffer *out, unsigned field, uint64_t value)
{
    buffer_put_uleb(out, field << 3 | 1);
    buffer_put_uint(out, value, 8);
}

/** Begin a message, a string or a packed list. Give the result to protobuf_end(). */
static inline size_t protobuf_begin(struct buffer *out, unsigned field)
{
    buffer_put_uleb(out, field << 3 | 2);
    buffer_put_uint(out, 0, 1);
    return out->count;
}

/** Fill in the length, for which one byte was left. */
static inline void protobuf_end(struct buffer *out, size_t start)
{
    size_t size = out->count - start, more = 0;
    for (size_t rest = size >> 7; rest; rest >>= 7)
        more++;
    /* With all the room that buffer_put_uleb() asks for. */
    vector_reserve(out, out->count + 10);
    if (more)
        memmove(out->items + start + more, out->items + start, size);
    out->count = start - 1;
    buffer_put_uleb(out, size);
    out->count += size;
}

static inline void protobuf_bytes(struct buffer *out, unsigned field, struct span bytes)
{
    size_t start = protobuf_begin(out, field);
    buffer_put(out, bytes.bytes, bytes.size);
    protobuf_end(out, start);
}

/** Readers refuse invalid UTF-8, and some print names to a terminal as they are. */
static inline void protobuf_text(struct buffer *out, unsigned field, const char *text)
{
    size_t start = protobuf_begin(out, field);
    text_put_clean(out, text, TEXT_FOR_TERMINAL);
    protobuf_end(out, start);
}
