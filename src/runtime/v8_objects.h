/* Objects in V8's heap, by their tagged pointers. Any word is safe to pass for one. */
#pragma once

#include "base/buffer.h"
#include "process/process_memory.h"
#include "runtime/v8_layout.h"

enum { V8_WORD = 8, V8_ARRAY_LENGTH = 8, V8_ARRAY_DATA = 16 };

struct v8_heap {
    const struct v8_layout *layout;
    struct process_memory *memory;
};

static inline bool v8_is_pointer(uint64_t word)
{
    return word % V8_WORD == 1 && word >> 16 && !(word >> 56);
}

/** What a weak reference refers to. A cleared one gives no pointer. */
static inline uint64_t v8_strengthen(uint64_t reference)
{
    return reference & ~UINT64_C(2);
}

/** The value of a small integer that is not negative, or else -1. */
static inline int32_t v8_smi(uint64_t word)
{
    return (uint32_t)word || word >> 63 ? -1 : (int32_t)(word >> 32);
}

/** @p size bytes, at most 8; or 0 if they cannot be read. */
uint64_t v8_number(const struct v8_heap *heap, uint64_t object, uint64_t offset, size_t size);

static inline uint64_t v8_field(const struct v8_heap *heap, uint64_t object, uint64_t offset)
{
    return v8_number(heap, object, offset, V8_WORD);
}

/** The type of the objects that have @p map. */
enum v8_type v8_map_type(const struct v8_heap *heap, uint64_t map);
enum v8_type v8_type_of(const struct v8_heap *heap, uint64_t object);
/** The object in a field if it is of @p type, or else 0. */
uint64_t v8_typed_field(const struct v8_heap *heap, uint64_t object, uint64_t offset,
                        enum v8_type type);
/** Fill the empty @p out with the bytes of an array that start at @p data_offset. */
bool v8_read_bytes(const struct v8_heap *heap, uint64_t array, uint64_t data_offset,
                   struct buffer *out);

/** In UTF-16 units. 0 for what is no string. */
uint32_t v8_string_length(const struct v8_heap *heap, uint64_t string);
bool v8_string_read(const struct v8_heap *heap, uint64_t string, uint32_t start, uint32_t count,
                    uint16_t *out);
/** The string as UTF-8, cut if it is very long; or NULL. The caller frees it. */
char *v8_string_text(const struct v8_heap *heap, uint64_t string);
