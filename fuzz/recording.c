/*
 * Recordings. Mutations would get past neither a checksum nor zstd, so an input is a list of plain
 * chunks, which are packed here: a byte of type, two of size, and the payload. One that begins as a
 * recording does is taken as it is.
 */
#include "fuzz.h"

#include "profile/format.h"
#include "profile/reader.h"

#include <zstd.h>

enum { TYPE_BITS = 0x1f, IN_WORDS = 0x40, MAY_BE_SKIPPED = 0x80, ANOTHER_RECORDING = 0x7f };

static void put_header(struct buffer *out)
{
    buffer_put(out, FORMAT_MAGIC, FORMAT_MAGIC_SIZE);
    buffer_put_uint(out, FORMAT_VERSION, 4);
    buffer_put_uint(out, FORMAT_HEADER_SIZE, 4);
}

/* One raw block, by RFC 8878. Compressing would take longer than all the rest of a run. */
static void put_frame(struct buffer *out, struct span payload)
{
    enum { ONE_SEGMENT_OF_32_BIT_SIZE = 0xa0, LAST_BLOCK = 1 };
    buffer_put_uint(out, ZSTD_MAGICNUMBER, 4);
    buffer_put_uint(out, ONE_SEGMENT_OF_32_BIT_SIZE, 1);
    buffer_put_uint(out, payload.size, 4);
    buffer_put_uint(out, payload.size << 3 | LAST_BLOCK, 3);
    buffer_put(out, payload.bytes, payload.size);
}

/* From a byte that counts columns, and rows of 64-bit words: mutations rarely grow a varint. */
static struct span encode_table(struct cursor words, struct buffer *out)
{
    size_t columns = cursor_u8(&words), rows = columns ? words.left / 8 / columns : 0;
    buffer_put_uleb(out, rows);
    for (size_t number = 0; rows && number < columns; number++) {
        SCOPED(buffer) struct buffer values = {0};
        for (size_t row = 0; row < rows; row++) {
            struct cursor word = {.at = words.at + 8 * (row * columns + number), .left = 8};
            buffer_put_uleb(&values, cursor_u64(&word));
        }
        buffer_put_uleb(out, number);
        buffer_put_uleb(out, values.count);
        buffer_put(out, values.items, values.count);
    }
    return buffer_span(out);
}

static void put_chunk(struct buffer *out, uint8_t type, struct span payload)
{
    SCOPED(buffer) struct buffer table = {0}, stored = {0};
    if (type & IN_WORDS)
        payload = encode_table(cursor_over(payload), &table);
    put_frame(&stored, payload);
    size_t start = out->count;
    buffer_put_uint(out, type & TYPE_BITS, 2);
    buffer_put_uint(out, type & MAY_BE_SKIPPED ? CHUNK_MAY_BE_SKIPPED : 0, 2);
    buffer_put_uint(out, stored.count, 4);
    buffer_put_uint(out, payload.size, 4);
    buffer_put_uint(out, chunk_checksum(out->items + start, buffer_span(&stored)), 4);
    buffer_put(out, stored.items, stored.count);
}

static void run(struct span input)
{
    SCOPED(buffer) struct buffer file = {0};
    put_header(&file);
    for (struct cursor chunks = cursor_over(input); chunks.left;) {
        uint8_t type = cursor_u8(&chunks);
        struct span payload = cursor_take(&chunks, cursor_u16(&chunks));
        if (type == ANOTHER_RECORDING)
            put_header(&file);
        else if (type && !chunks.failed)
            put_chunk(&file, type, payload);
    }
    fuzz_read_profile(recording_recognise(input) ? input : buffer_span(&file), input.size);
}

FUZZ_TARGET("recording", run);
