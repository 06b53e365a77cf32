#include "export/tracks.h"

#include "base/sort.h"
#include "base/text.h"

enum { BATCH_BYTES = 128 * 1024 };

struct tracks_exporter {
    struct exporter exporter;
    const struct export_context *context;
    void (*write)(struct tracks *tracks, FILE *out);
    struct sample_log log;
};

struct track_key {
    uint32_t measure;
    int32_t pid, tid;
};

static void tracks_deinit(struct tracks *tracks)
{
    vector_each (track, &tracks->all) {
        vector_free(&track->samples);
        vector_free(&track->spans);
    }
    vector_free(&tracks->all);
    measures_deinit(&tracks->measures);
    call_paths_deinit(&tracks->paths);
}

static struct thread owner_of(const struct export_context *context, struct thread thread)
{
    if (!context->split || thread.pid < 0)
        return (struct thread){.pid = -1, .tid = -1};
    if (context->split & SPLIT_PROCESS_NAME)
        return (struct thread){.pid = thread.pid,
                               .tid = -1,
                               .comm = thread.process_name,
                               .process_name = thread.process_name};
    return thread;
}

static int compare_tracks(const void *left, const void *right)
{
    const struct track *a = left, *b = right;
    int order = a->measure != b->measure ? COMPARE(a->measure, b->measure)
                                         : weight_compare(a->weight, b->weight);
    return order ? order : COMPARE(a->samples.items[0], b->samples.items[0]);
}

static void fill_tracks(struct tracks *tracks, const struct sample_log *log)
{
    OWNED_VECTOR VECTOR(uint32_t) measure_by_event = {0};
    vector_each (measure, &tracks->measures)
        vector_each (event, &measure->events)
            *vector_at(&measure_by_event, *event) = measure - tracks->measures.items;
    ROW_SET(struct track_key) keys = {0};
    vector_each (sample, &log->samples) {
        struct thread owner =
            owner_of(tracks->context, sample->thread
                                          ? tracks->context->profile->threads.items[sample->thread]
                                          : (struct thread){.pid = -1});
        struct track_key key = {.measure = *vector_at(&measure_by_event, sample->event),
                                .pid = owner.pid,
                                .tid = owner.tid};
        struct track *track = vector_at(&tracks->all, row_set_intern(&keys, key));
        track->measure = &tracks->measures.items[key.measure];
        track->thread = owner;
        weight_add(&track->weight, sample->weight);
        vector_push(&track->samples, sample);
    }
    row_set_free(&keys);
    vector_sort(&tracks->all, compare_tracks);
}

/* A thread may have spans and no sample, and gets a row for them. */
static void add_spans(struct tracks *tracks)
{
    const struct export_context *context = tracks->context;
    SCOPED(map) struct map rows = {0};
    for (size_t row = tracks->all.count; row > 0; row--)
        map_set(
            &rows,
            map_key(tracks->all.items[row - 1].thread.pid, tracks->all.items[row - 1].thread.tid),
            row);
    vector_each (span, &context->profile->spans) {
        struct thread owner =
            owner_of(context, (struct thread){.pid = span->pid > 0 ? span->pid : span->tid,
                                              .tid = span->tid});
        if (!map_get(&rows, map_key(owner.pid, owner.tid))) {
            if (!tracks->measures.count)
                vector_push(&tracks->measures, (struct measure){.name = string_copy("spans")});
            vector_push(&tracks->all,
                        (struct track){.measure = tracks->measures.items, .thread = owner});
            map_set(&rows, map_key(owner.pid, owner.tid), tracks->all.count);
        }
        vector_push(&tracks->all.items[map_get(&rows, map_key(owner.pid, owner.tid)) - 1].spans,
                    span);
        tracks->first_ns = MIN(tracks->first_ns ?: UINT64_MAX, span->start_ns);
    }
}

static struct error *write_tracks(struct exporter *exporter, FILE *out)
{
    struct tracks_exporter *own = (struct tracks_exporter *)exporter;
    const struct export_context *context = own->context;
    struct sample_log *log = &own->log;
    sort_by_leading_key(log->samples.items, log->samples.count, sizeof *log->samples.items);
    SCOPED(tracks)
    struct tracks tracks = {.context = context,
                            .measures = tally_measures(&log->by_event, context->joins_time),
                            .first_ns = log->samples.count ? log->samples.items[0].time_ns : 0};
    call_paths_init(&tracks.paths, context->profile, context->names);
    fill_tracks(&tracks, log);
    if (exporter->sink.needs_spans)
        add_spans(&tracks);
    own->write(&tracks, out);
    return NULL;
}

static void destroy(struct exporter *exporter)
{
    sample_log_deinit(&((struct tracks_exporter *)exporter)->log);
    free(exporter);
}

struct exporter *tracks_exporter_create(const struct export_context *context,
                                        void (*write)(struct tracks *tracks, FILE *out))
{
    struct tracks_exporter *own = NEW(struct tracks_exporter);
    *own = (struct tracks_exporter){
        .exporter = {.sink = sample_log_sink(&own->log), .write = write_tracks, .destroy = destroy},
        .context = context,
        .write = write,
        .log = {.by_event = {.profile = context->profile}}};
    own->exporter.sink.needs_one_clock = true;
    return &own->exporter;
}

char *track_name(const struct tracks *tracks, const struct track *track)
{
    const char *comm = profile_text(tracks->context->profile, track->thread.comm);
    const char *name = *comm ? comm : track->thread.pid < 0 ? "all" : "[unknown]";
    OWNED_MEMORY char *whole = tracks->measures.count > 1
                                   ? string_format("%s (%s)", name, track->measure->name)
                                   : string_copy(name);
    return text_clean(whole, TEXT_FOR_TERMINAL);
}

void tracks_flush(struct buffer *text, bool is_last, FILE *out)
{
    if (text->count < BATCH_BYTES && !is_last)
        return;
    fwrite(buffer_text(text), 1, text->count, out);
    text->count = 0;
}
