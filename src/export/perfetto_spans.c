#include "export/perfetto_spans.h"

#include "export/protobuf.h"
#include "export/tracks.h"
#include "profile/time_windows.h"

enum { TRACE_PACKET = 1 };
enum {
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE = 10,
    PACKET_TRACK_EVENT = 11,
    PACKET_FLAGS = 13,
    PACKET_CLOCK = 58,
    PACKET_TRACK = 60
};
enum { STATE_CLEARED = 1 };
enum {
    TRACK_UUID = 1,
    TRACK_NAME = 2,
    TRACK_THREAD = 4,
    TRACK_PARENT = 5,
    THREAD_PID = 1,
    THREAD_TID = 2
};
enum { EVENT_TYPE = 9, EVENT_TRACK = 11, EVENT_NAME = 23, SLICE_BEGIN = 1, SLICE_END = 2 };
/* Beyond this many that overlap in one thread, spans are cut to fit. */
enum { MAX_LANES = 64 };

/* The slices of a track must nest, so a span that straddles another's end goes to a further one. */
struct lane {
    uint64_t uuid;
    VECTOR(uint64_t) open_ends; /* the outermost first */
};

struct span_writer {
    unsigned clock;
    uint32_t sequence;
    struct buffer bytes;
    struct map lanes_by_uuid; /* plus one */
    VECTOR(struct lane) lanes;
};

static size_t begin_packet(struct span_writer *writer)
{
    size_t packet = protobuf_begin(&writer->bytes, TRACE_PACKET);
    protobuf_uint(&writer->bytes, PACKET_SEQUENCE, writer->sequence);
    return packet;
}

/* Without a name, it ends one. */
static void put_slice(struct span_writer *writer, const struct lane *lane, uint64_t time_ns,
                      const char *name)
{
    struct buffer *out = &writer->bytes;
    size_t packet = begin_packet(writer);
    protobuf_uint(out, PACKET_TIMESTAMP, time_ns);
    if (writer->clock)
        protobuf_uint(out, PACKET_CLOCK, writer->clock);
    size_t event = protobuf_begin(out, PACKET_TRACK_EVENT);
    protobuf_uint(out, EVENT_TYPE, name ? SLICE_BEGIN : SLICE_END);
    protobuf_uint(out, EVENT_TRACK, lane->uuid);
    if (name)
        protobuf_text(out, EVENT_NAME, name);
    protobuf_end(out, event);
    protobuf_end(out, packet);
}

static uint64_t uuid_of(const struct time_span *span, unsigned number)
{
    return map_key(number + 1, span->tid);
}

static void put_track(struct span_writer *writer, const struct time_span *span, unsigned number)
{
    struct buffer *out = &writer->bytes;
    size_t packet = begin_packet(writer);
    if (!writer->lanes.count)
        protobuf_uint(out, PACKET_FLAGS, STATE_CLEARED);
    size_t track = protobuf_begin(out, PACKET_TRACK);
    protobuf_uint(out, TRACK_UUID, uuid_of(span, number));
    if (number) {
        protobuf_text(out, TRACK_NAME, "overlapping spans");
        protobuf_uint(out, TRACK_PARENT, uuid_of(span, 0));
    } else {
        size_t thread = protobuf_begin(out, TRACK_THREAD);
        protobuf_uint(out, THREAD_PID, span->pid > 0 ? span->pid : span->tid);
        protobuf_uint(out, THREAD_TID, span->tid);
        protobuf_end(out, thread);
    }
    protobuf_end(out, track);
    protobuf_end(out, packet);
}

static void end_slices(struct span_writer *writer, struct lane *lane, uint64_t until_ns)
{
    while (lane->open_ends.count && lane->open_ends.items[lane->open_ends.count - 1] <= until_ns)
        put_slice(writer, lane, lane->open_ends.items[--lane->open_ends.count], NULL);
}

static void put_span(struct span_writer *writer, const struct time_span *span, const char *name)
{
    uint64_t end_ns = add_saturating(span->start_ns, span->duration_ns);
    for (unsigned number = 0;; number++) {
        uint64_t uuid = uuid_of(span, number);
        if (!map_get(&writer->lanes_by_uuid, uuid)) {
            put_track(writer, span, number);
            vector_push(&writer->lanes, (struct lane){.uuid = uuid});
            map_set(&writer->lanes_by_uuid, uuid, writer->lanes.count);
        }
        struct lane *lane = &writer->lanes.items[map_get(&writer->lanes_by_uuid, uuid) - 1];
        end_slices(writer, lane, span->start_ns);
        uint64_t room_ns =
            lane->open_ends.count ? lane->open_ends.items[lane->open_ends.count - 1] : UINT64_MAX;
        if (end_ns <= room_ns || number + 1 == MAX_LANES) {
            put_slice(writer, lane, span->start_ns, name);
            vector_push(&lane->open_ends, MIN(end_ns, room_ns));
            return;
        }
    }
}

void perfetto_spans_write(const struct profile *profile, unsigned clock, uint32_t sequence,
                          FILE *out)
{
    struct span_writer writer = {.clock = clock, .sequence = sequence};
    vector_each (span, &profile->spans) {
        put_span(&writer, span, profile_text(profile, span->name));
        tracks_flush(&writer.bytes, false, out);
    }
    vector_each (lane, &writer.lanes) {
        end_slices(&writer, lane, UINT64_MAX);
        vector_free(&lane->open_ends);
    }
    tracks_flush(&writer.bytes, true, out);
    buffer_deinit(&writer.bytes);
    map_deinit(&writer.lanes_by_uuid);
    vector_free(&writer.lanes);
}
