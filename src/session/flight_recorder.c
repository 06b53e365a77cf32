#include "session/flight_recorder.h"

#include "base/clock.h"
#include "profile/reader.h"
#include "profile/time_windows.h"
#include "profile/writer.h"
#include "runtime/late_maps.h"

/* Each segment repeats the mappings, and names its frames anew. */
#define SHORTEST_SEGMENT_NS NS_PER_SECOND
/* A snapshot ends a moment before it is cut, as its last samples must come through first. */
#define SPARE_NS NS_PER_SECOND

enum { SAMPLES_PER_FLUSH = 1 << 16 };

struct cutter {
    struct profile profile;
    struct writer *writer;
    struct sink sink;
    window_list kept;
    size_t spans_written;
    struct buffer *out;
    struct snapshot_facts facts;
};

void flight_recorder_add(struct flight_recorder *recorder, struct span bytes)
{
    if (!recorder->current.count)
        recorder->current_start_ns = monotonic_ns();
    buffer_put(&recorder->current, bytes.bytes, bytes.size);
}

bool flight_recorder_wants_segment(const struct flight_recorder *recorder)
{
    return recorder->current.count && monotonic_ns() - recorder->current_start_ns >=
                                          MAX(recorder->keep_ns / 2, SHORTEST_SEGMENT_NS);
}

void flight_recorder_end_segment(struct flight_recorder *recorder)
{
    uint64_t now = monotonic_ns();
    vector_push(&recorder->ended, (struct kept_segment){.end_ns = now, .bytes = recorder->current});
    recorder->current = (struct buffer){0};
    size_t kept = 0;
    vector_each (segment, &recorder->ended) {
        if (now - segment->end_ns > recorder->keep_ns + SPARE_NS)
            buffer_deinit(&segment->bytes);
        else
            recorder->ended.items[kept++] = *segment;
    }
    recorder->ended.count = kept;
}

static struct error *put_bytes(void *cutter, struct span bytes)
{
    buffer_put(((struct cutter *)cutter)->out, bytes.bytes, bytes.size);
    return NULL;
}

static void drop_old_spans(struct cutter *cutter)
{
    struct profile *profile = &cutter->profile;
    for (size_t at = cutter->spans_written; at < profile->spans.count; at++) {
        struct time_span span = profile->spans.items[at];
        if (windows_touch(&cutter->kept, span.start_ns, span.start_ns + span.duration_ns))
            profile->spans.items[cutter->spans_written++] = span;
    }
    profile->spans.count = cutter->spans_written;
}

static void keep_sample(void *context, const struct sample *sample)
{
    struct cutter *cutter = context;
    cutter->sink.sample(cutter->sink.context, sample);
    if (++cutter->facts.samples % SAMPLES_PER_FLUSH)
        return;
    drop_old_spans(cutter);
    error_discard(writer_flush(cutter->writer)); /* It writes to memory. */
}

static void take_sample(void *context, const struct sample *sample)
{
    struct cutter *cutter = context;
    /* A heap is looked at as the snapshot is taken, which is after its end. */
    if (event_unit(&cutter->profile.events.items[sample->event]) == UNIT_BYTES &&
        sample->time_ns >= cutter->kept.items->start_ns)
        keep_sample(cutter, sample);
    else
        windows_pass(&cutter->kept, &cutter->profile, sample,
                     &(struct sink){.context = cutter, .sample = keep_sample});
}

static void take_change(void *context, const struct change *change)
{
    struct cutter *cutter = context;
    cutter->sink.change(cutter->sink.context, change);
}

static void take_loss(void *context, const struct loss *loss)
{
    struct cutter *cutter = context;
    if (loss->time_ns >= cutter->kept.items->start_ns)
        cutter->sink.loss(cutter->sink.context, loss);
    else
        cutter->profile.losses[loss->cause] -= loss->count;
}

static void cutter_deinit(struct cutter *cutter)
{
    writer_destroy(cutter->writer);
    vector_free(&cutter->kept);
    profile_deinit(&cutter->profile);
}

static void set_times(struct cutter *cutter)
{
    struct profile *profile = &cutter->profile;
    struct time_window kept = cutter->kept.items[0];
    uint64_t start_ns = profile_number(profile, "start_ns", 0);
    uint64_t late_ns = kept.start_ns - MIN(kept.start_ns, start_ns);
    profile_set_number(profile, "start_wall_ns",
                       profile_number(profile, "start_wall_ns", 0) + late_ns);
    profile_set_number(profile, "start_ns", start_ns + late_ns);
    profile_set_number(profile, "end_ns", kept.end_ns);
    cutter->facts.duration_ns = kept.end_ns - MIN(kept.end_ns, start_ns + late_ns);
}

struct error *flight_recorder_cut(const struct flight_recorder *recorder, uint64_t end_ns,
                                  struct buffer *out, struct snapshot_facts *facts)
{
    SCOPED(buffer) struct buffer all = {0};
    vector_each (segment, &recorder->ended)
        buffer_put(&all, segment->bytes.items, segment->bytes.count);
    buffer_put(&all, recorder->current.items, recorder->current.count);

    SCOPED(cutter) struct cutter cutter = {.out = out};
    profile_init(&cutter.profile);
    cutter.profile.wants_spans = true;
    cutter.writer = writer_create(-1, &cutter.profile);
    writer_set_output(cutter.writer, put_bytes, &cutter);
    cutter.sink = writer_sink(cutter.writer);
    vector_push(&cutter.kept,
                (struct time_window){.start_ns = end_ns - MIN(recorder->keep_ns, end_ns),
                                     .end_ns = end_ns,
                                     .includes_end = true});
    SCOPED(late_maps) struct late_maps maps = {.profile = &cutter.profile};
    TRY(recording_read_bytes(
        buffer_span(&all), &cutter.profile,
        &(struct sink){
            .context = &cutter, .sample = take_sample, .change = take_change, .loss = take_loss},
        (struct hint_follower){.follow = late_maps_follow_hint, .context = &maps}));
    drop_old_spans(&cutter);
    set_times(&cutter);
    TRY(writer_finish(cutter.writer));
    *facts = cutter.facts;
    facts->lost = profile_lost_samples(&cutter.profile);
    facts->bytes = out->count;
    return NULL;
}

void flight_recorder_deinit(struct flight_recorder *recorder)
{
    vector_each (segment, &recorder->ended)
        buffer_deinit(&segment->bytes);
    vector_free(&recorder->ended);
    buffer_deinit(&recorder->current);
}
