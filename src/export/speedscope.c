/* speedscope's own format: a sampled profile for each track, over frames that all share. */
#include "base/json.h"
#include "export/caveats.h"
#include "export/command_line.h"
#include "export/tracks.h"

#include <inttypes.h>

/* Its readers tell the format by this text, and do not fetch it. */
#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

struct speedscope {
    struct tracks *tracks;
    FILE *out;
    struct buffer text;
    ROW_SET(struct path_step) frames;   /* a function is one frame, inlined or not */
    VECTOR(const char *) index_by_step; /* as text, with a comma after it */
    struct arena arena;
    VECTOR(uint32_t) steps;
    VECTOR(uint64_t) weights;
};

static void speedscope_deinit(struct speedscope *writer)
{
    buffer_deinit(&writer->text);
    row_set_free(&writer->frames);
    vector_free(&writer->index_by_step);
    arena_deinit(&writer->arena);
    vector_free(&writer->steps);
    vector_free(&writer->weights);
}

static const char *index_of(struct speedscope *writer, uint32_t step)
{
    const char **index = vector_at(&writer->index_by_step, step);
    if (!*index) {
        struct path_step frame = writer->tracks->paths.steps.items[step];
        frame.is_inlined = false;
        OWNED_MEMORY char *text = string_format("%u,", row_set_intern(&writer->frames, frame));
        *index = arena_string(&writer->arena, text, strlen(text));
    }
    return *index;
}

static void put_stack(struct speedscope *writer, uint32_t node)
{
    const struct path_node *nodes = writer->tracks->paths.nodes.items;
    for (; node; node = nodes[node].parent)
        vector_push(&writer->steps, nodes[node].step);
    buffer_put_text(&writer->text, writer->weights.count ? ",[" : "[");
    while (writer->steps.count)
        buffer_put_text(&writer->text,
                        index_of(writer, writer->steps.items[--writer->steps.count]));
    writer->text.items[writer->text.count - 1] = ']';
    tracks_flush(&writer->text, false, writer->out);
}

static json_t *profile_name(const struct speedscope *writer, const struct track *track)
{
    OWNED_MEMORY char *name = track_name(writer->tracks, track);
    int32_t id = track->thread.tid < 0 ? track->thread.pid : track->thread.tid;
    OWNED_MEMORY char *with_id = string_format("%s %d", name, id);
    return json_text(id < 0 ? name : with_id);
}

/* Neighbours with one stack are one sample of their joint weight. */
static void put_profile(struct speedscope *writer, const struct track *track)
{
    struct buffer *text = &writer->text;
    bool by_period = export_goes_by_period(writer->tracks->context, track->measure);
    enum unit unit = track->measure->unit;
    buffer_put_text(text, "{\"type\":\"sampled\",\"name\":");
    json_put(profile_name(writer, track), text);
    buffer_put_format(text,
                      ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%" PRIu64 ",\"samples\":[",
                      by_period && unit != UNIT_COUNT ? unit_name(unit) : "none",
                      by_period ? track->weight.period : track->weight.samples);
    uint32_t last = 0;
    writer->weights.count = 0;
    vector_each (at, &track->samples) {
        const struct logged_sample *sample = *at;
        uint32_t node = call_paths_leaf(&writer->tracks->paths, sample->stack, sample->stop);
        if (node != last) {
            put_stack(writer, node);
            vector_push(&writer->weights, 0);
        }
        last = node;
        writer->weights.items[writer->weights.count - 1] +=
            by_period ? sample->weight.period : sample->weight.samples;
    }
    buffer_put_text(text, "],\"weights\":[");
    for (size_t i = 0; i < writer->weights.count; i++)
        buffer_put_format(text, "%s%" PRIu64, i ? "," : "", writer->weights.items[i]);
    buffer_put_text(text, "]}");
}

static void put_frames(struct speedscope *writer)
{
    const struct call_paths *paths = &writer->tracks->paths;
    SCOPED(buffer) struct buffer label = {0};
    vector_each (frame, &writer->frames) {
        label.count = 0;
        call_paths_put_label(paths, *frame, &label);
        json_t *object = json_pack("{so}", "name", json_text(buffer_text(&label)));
        const struct origin *managed = call_paths_managed_origin(paths, *frame);
        string_id file =
            managed && managed->file ? managed->file : call_paths_module(paths, *frame);
        if (file)
            json_object_set_new(object, "file", json_text(profile_text(paths->profile, file)));
        if (managed && managed->line)
            json_object_set_new(object, "line", json_integer(managed->line));
        buffer_put_text(&writer->text, frame == writer->frames.items ? "" : ",");
        json_put(object, &writer->text);
    }
}

/* The format has no place for losses but its title. */
static json_t *title(const struct export_context *context)
{
    const char *command = export_command_line(context);
    SCOPED(buffer) struct buffer text = {0};
    SCOPED(strings) struct strings caveats = {0};
    caveats_gather(&caveats, context->profile);
    buffer_put_text(&text, command && *command ? command : "Sonde");
    vector_each (caveat, &caveats.texts)
        buffer_put_format(&text, " (%s)", *caveat);
    return json_text(buffer_text(&text));
}

static void write_speedscope(struct tracks *tracks, FILE *out)
{
    SCOPED(speedscope) struct speedscope writer = {.tracks = tracks, .out = out};
    struct buffer *text = &writer.text;
    buffer_put_text(text, "{\"$schema\":\"" SCHEMA "\",\"exporter\":\"sonde@" SONDE_VERSION
                          "\",\"activeProfileIndex\":0,\"name\":");
    json_put(title(tracks->context), text);
    buffer_put_text(text, ",\"profiles\":[");
    vector_each (track, &tracks->all) {
        buffer_put_text(text, track == tracks->all.items ? "" : ",\n");
        put_profile(&writer, track);
    }
    buffer_put_text(text, "],\n\"shared\":{\"frames\":[");
    put_frames(&writer);
    buffer_put_text(text, "]}}\n");
    tracks_flush(text, true, out);
}

struct exporter *speedscope_create(const struct export_context *context)
{
    return tracks_exporter_create(context, write_speedscope);
}
