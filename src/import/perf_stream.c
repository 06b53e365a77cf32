#include "import/perf_stream.h"

#include <errno.h>

#include "import/perf_types.h"

#include <zstd.h>

enum { HEADER_SIZE = 8, UNPACK_BYTES = 256 << 10, MAX_RECORD_BYTES = 64 << 20 };

static bool fail(struct perf_stream *stream, const char *damage)
{
    stream->damage = damage;
    return false;
}

/* False where @p bytes hold no whole record, or the stream is damaged. */
static bool frame_record(struct perf_stream *stream, struct span bytes, struct raw_record *out)
{
    struct cursor header = cursor_over(bytes);
    out->type = cursor_u32(&header);
    uint32_t misc = cursor_u16(&header), size = cursor_u16(&header);
    if (header.failed)
        return false;
    if (stream->is_simpleperf && out->type >= SIMPLEPERF_FIRST)
        size |= misc << 16;
    if (size < HEADER_SIZE)
        return fail(stream, "a record is shorter than its header");
    if (size > MAX_RECORD_BYTES)
        return fail(stream, "a record is above the limit of 64 MiB");
    out->payload = (struct span){0};
    out->bytes = span_slice(bytes, 0, size);
    return out->bytes.size;
}

/* What follows a record without being counted in its size. */
static uint64_t payload_size(const struct raw_record *record)
{
    struct cursor body = cursor_over(span_from(record->bytes, HEADER_SIZE));
    if (record->type == TOOL_AUXTRACE)
        return cursor_u64(&body);
    /* Old simpleperf has the payload within a record of this type. */
    if (record->type == TOOL_TRACING_DATA && body.left <= 8)
        return ((uint64_t)cursor_u32(&body) + 7) / 8 * 8;
    return 0;
}

static bool next_in_file(struct perf_stream *stream, struct raw_record *out)
{
    struct span rest = span_from(stream->data, stream->position);
    if (!rest.size) {
        stream->is_cut = stream->unpacked_position < stream->unpacked.count || stream->joined.count;
        return false;
    }
    stream->at = rest.bytes;
    if (!frame_record(stream, rest, out) || payload_size(out) > rest.size - out->bytes.size) {
        stream->is_cut = !stream->damage;
        return false;
    }
    out->payload = span_slice(rest, out->bytes.size, payload_size(out));
    stream->position += out->bytes.size + out->payload.size;
    out->is_transient = false;
    return true;
}

static bool unpack_more(struct perf_stream *stream)
{
    struct buffer *unpacked = &stream->unpacked;
    if (stream->unpacked_position) {
        unpacked->count -= stream->unpacked_position;
        memmove(unpacked->items, unpacked->items + stream->unpacked_position, unpacked->count);
        stream->unpacked_position = 0;
    }
    vector_reserve(unpacked, unpacked->count + UNPACK_BYTES);
    ZSTD_inBuffer in = {.src = stream->packed.bytes, .size = stream->packed.size};
    ZSTD_outBuffer out = {.dst = unpacked->items + unpacked->count, .size = UNPACK_BYTES};
    errno = 0;
    if (ZSTD_isError(ZSTD_decompressStream(stream->zstd, &out, &in))) {
        memory_check_errno();
        return fail(stream, "its compressed records do not decompress");
    }
    unpacked->count += out.pos;
    stream->packed = span_from(stream->packed, in.pos);
    stream->may_unpack_more = stream->packed.size || out.pos == out.size;
    return true;
}

/* All payloads form one zstd stream, and records straddle them. */
static bool next_unpacked(struct perf_stream *stream, struct raw_record *out)
{
    while (!frame_record(
        stream, span_from(buffer_span(&stream->unpacked), stream->unpacked_position), out)) {
        if (stream->damage || !stream->may_unpack_more || !unpack_more(stream))
            return false;
    }
    stream->unpacked_position += out->bytes.size;
    out->is_transient = true;
    return true;
}

static void begin_unpacking(struct perf_stream *stream, const struct raw_record *record)
{
    struct cursor body = cursor_over(span_from(record->bytes, HEADER_SIZE));
    uint64_t size = record->type == TOOL_COMPRESSED2 ? cursor_u64(&body) : body.left;
    stream->packed = cursor_take(&body, size);
    stream->may_unpack_more = stream->packed.size;
    if (body.failed)
        fail(stream, "a compressed record is shorter than its payload");
    if (!stream->zstd)
        stream->zstd = memory_checked(ZSTD_createDCtx());
}

static bool next_piece(struct perf_stream *stream, struct raw_record *out)
{
    while (!stream->damage) {
        if (stream->zstd && next_unpacked(stream, out))
            return true;
        if (stream->damage || !next_in_file(stream, out))
            return false;
        if (out->type != TOOL_COMPRESSED && out->type != TOOL_COMPRESSED2)
            return true;
        begin_unpacking(stream, out);
    }
    return false;
}

static bool finish_joining(struct perf_stream *stream, struct raw_record *out)
{
    struct cursor header = cursor_over(buffer_span(&stream->joined));
    *out = (struct raw_record){
        .type = cursor_u32(&header), .bytes = buffer_span(&stream->joined), .is_transient = true};
    stream->joined.count = 0;
    return out->bytes.size >= HEADER_SIZE || fail(stream, "a split record has no header");
}

bool perf_stream_next(struct perf_stream *stream, struct raw_record *out)
{
    while (next_piece(stream, out)) {
        if (stream->is_simpleperf && out->type == SIMPLEPERF_SPLIT_END)
            return finish_joining(stream, out);
        if (!stream->is_simpleperf || out->type != SIMPLEPERF_SPLIT)
            return true;
        if (stream->joined.count + out->bytes.size > MAX_RECORD_BYTES)
            return fail(stream, "a split record is above the limit of 64 MiB");
        buffer_put(&stream->joined, out->bytes.bytes + HEADER_SIZE, out->bytes.size - HEADER_SIZE);
    }
    return false;
}

void perf_stream_deinit(struct perf_stream *stream)
{
    ZSTD_freeDCtx(stream->zstd);
    buffer_deinit(&stream->unpacked);
    buffer_deinit(&stream->joined);
}
