/*
 * The Firefox Profiler's processed format, which unlike Gecko's has weights. The profiler upgrades
 * older versions; in this one each thread has tables of its own.
 */
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "export/caveats.h"
#include "export/command_line.h"
#include "export/tracks.h"

#include <inttypes.h>

enum { PROCESSED_VERSION = 49, GECKO_VERSION = 24, NONE = -1 };
enum category { CATEGORY_OTHER, CATEGORY_USER, CATEGORY_KERNEL };

typedef VECTOR(int32_t) column;

/* One thread's tables. A frame is a step of the call paths. */
struct thread_tables {
    const struct call_paths *paths;
    struct map stack_by_node, frame_by_step, function_by_step, resource_by_module; /* plus one */
    struct strings strings;
    column stack_prefix, stack_frame, stack_category;
    column frame_function, frame_category, frame_depth;
    column function_name, function_resource, function_file, function_line;
    column resource_name, sample_stack;
    column unlisted; /* nodes that wait for their callers' rows */
};

static void tables_deinit(struct thread_tables *tables)
{
    struct map *maps[] = {&tables->stack_by_node, &tables->frame_by_step, &tables->function_by_step,
                          &tables->resource_by_module};
    column *columns[] = {
        &tables->stack_prefix,   &tables->stack_frame,       &tables->stack_category,
        &tables->frame_function, &tables->frame_category,    &tables->frame_depth,
        &tables->function_name,  &tables->function_resource, &tables->resource_name,
        &tables->sample_stack,   &tables->unlisted,          &tables->function_file,
        &tables->function_line};
    for (size_t i = 0; i < ARRAY_COUNT(maps); i++)
        map_deinit(maps[i]);
    for (size_t i = 0; i < ARRAY_COUNT(columns); i++)
        vector_free(columns[i]);
    strings_deinit(&tables->strings);
}

/* Rows are numbered in the order in which their keys come. True if this one is new. */
static bool find_row(struct map *rows, uint64_t key, int32_t *row)
{
    *row = (int32_t)map_get(rows, key) - 1;
    if (*row != NONE)
        return false;
    *row = rows->count;
    map_set(rows, key, *row + 1);
    return true;
}

static int32_t resource_of(struct thread_tables *tables, string_id module)
{
    int32_t row = NONE;
    if (module && find_row(&tables->resource_by_module, module, &row))
        vector_push(&tables->resource_name,
                    strings_intern(&tables->strings,
                                   text_file_name(profile_text(tables->paths->profile, module))));
    return row;
}

static int32_t function_of(struct thread_tables *tables, struct path_step step)
{
    int32_t row;
    if (!find_row(&tables->function_by_step, map_key(step.kind, step.value), &row))
        return row;
    SCOPED(buffer) struct buffer label = {0};
    call_paths_put_label(tables->paths, step, &label);
    vector_push(&tables->function_name, strings_intern(&tables->strings, buffer_text(&label)));
    vector_push(&tables->function_resource,
                resource_of(tables, call_paths_module(tables->paths, step)));
    const struct origin *managed = call_paths_managed_origin(tables->paths, step);
    const char *file = managed ? profile_text(tables->paths->profile, managed->file) : "";
    vector_push(&tables->function_file,
                *file ? (int32_t)strings_intern(&tables->strings, file) : NONE);
    vector_push(&tables->function_line, managed && managed->line ? (int32_t)managed->line : NONE);
    return row;
}

static int32_t frame_of(struct thread_tables *tables, uint32_t step_id, int32_t caller)
{
    struct path_step step = tables->paths->steps.items[step_id];
    int32_t row, depth = 0;
    if (step.is_inlined && caller != NONE)
        depth = tables->frame_depth.items[tables->stack_frame.items[caller]] + 1;
    if (!find_row(&tables->frame_by_step, map_key(depth, step_id), &row))
        return row;
    vector_push(&tables->frame_function, function_of(tables, step));
    vector_push(&tables->frame_depth, depth);
    vector_push(&tables->frame_category, step.kind == STEP_USER     ? CATEGORY_USER
                                         : step.kind == STEP_KERNEL ? CATEGORY_KERNEL
                                                                    : CATEGORY_OTHER);
    return row;
}

static int32_t stack_of(struct thread_tables *tables, uint32_t node)
{
    const struct path_node *nodes = tables->paths->nodes.items;
    for (; node && !map_get(&tables->stack_by_node, node); node = nodes[node].parent)
        vector_push(&tables->unlisted, node);
    int32_t row = (int32_t)map_get(&tables->stack_by_node, node) - 1;
    while (tables->unlisted.count) {
        node = tables->unlisted.items[--tables->unlisted.count];
        int32_t frame = frame_of(tables, nodes[node].step, row);
        vector_push(&tables->stack_prefix, row);
        vector_push(&tables->stack_frame, frame);
        vector_push(&tables->stack_category, tables->frame_category.items[frame]);
        find_row(&tables->stack_by_node, node, &row);
    }
    return row;
}

static void begin_table(struct buffer *out, const char *name, size_t length)
{
    buffer_put_format(out, ",\"%s\":{\"length\":%zu", name, length);
}

/* @p none is how this column spells NONE. */
static void put_column(struct buffer *out, const char *name, const column *values, const char *none)
{
    buffer_put_format(out, ",\"%s\":[", name);
    for (size_t i = 0; i < values->count; i++) {
        if (values->items[i] == NONE)
            buffer_put_format(out, "%s%s", i ? "," : "", none);
        else
            buffer_put_format(out, "%s%d", i ? "," : "", values->items[i]);
    }
    buffer_put_text(out, "]");
}

/* Columns that have @p value in every row. @p names has spaces between them. */
static void put_constants(struct buffer *out, const char *names, const char *value, size_t length)
{
    for (size_t size; (size = strcspn(names, " ")); names += size + (names[size] != 0)) {
        buffer_put_format(out, ",\"%.*s\":[", (int)size, names);
        for (size_t i = 0; i < length; i++) {
            buffer_put_text(out, i ? "," : "");
            buffer_put_text(out, value);
        }
        buffer_put_text(out, "]");
    }
}

static void put_tables(struct buffer *out, const struct thread_tables *tables)
{
    size_t length = tables->stack_frame.count;
    begin_table(out, "stackTable", length);
    put_column(out, "prefix", &tables->stack_prefix, "null");
    put_column(out, "frame", &tables->stack_frame, NULL);
    put_column(out, "category", &tables->stack_category, NULL);
    put_constants(out, "subcategory", "0", length);
    buffer_put_text(out, "}");

    begin_table(out, "frameTable", length = tables->frame_function.count);
    put_column(out, "func", &tables->frame_function, NULL);
    put_column(out, "category", &tables->frame_category, NULL);
    put_column(out, "inlineDepth", &tables->frame_depth, NULL);
    put_constants(out, "address", "-1", length);
    put_constants(out, "subcategory innerWindowID", "0", length);
    put_constants(out, "nativeSymbol implementation line column", "null", length);
    buffer_put_text(out, "}");

    begin_table(out, "funcTable", length = tables->function_name.count);
    put_column(out, "name", &tables->function_name, NULL);
    put_column(out, "resource", &tables->function_resource, "-1");
    put_constants(out, "isJS relevantForJS", "false", length);
    put_column(out, "fileName", &tables->function_file, "null");
    put_column(out, "lineNumber", &tables->function_line, "null");
    put_constants(out, "columnNumber", "null", length);
    buffer_put_text(out, "}");

    begin_table(out, "resourceTable", length = tables->resource_name.count);
    put_column(out, "name", &tables->resource_name, NULL);
    put_constants(out, "type", "1", length); /* a library */
    put_constants(out, "lib host", "null", length);
    buffer_put_text(out, "}");

    begin_table(out, "nativeSymbols", 0);
    put_constants(out, "address functionSize libIndex name", "", 0);
    buffer_put_text(out, "}");
    buffer_put_text(out, ",\"stringArray\":[\"\"");
    vector_each (text, &tables->strings.texts) {
        buffer_put_text(out, ",");
        json_put(json_text(*text), out);
    }
    buffer_put_text(out, "]");
}

static void put_milliseconds(struct buffer *out, uint64_t ns)
{
    buffer_put_format(out, "%" PRIu64 ".%06" PRIu64, ns / NS_PER_MS, ns % NS_PER_MS);
}

/* The profiler passes over the first sample's, which it has no span for. */
static void put_cpu_times(struct buffer *out, const struct profile *profile,
                          const struct track *track)
{
    if (track->measure->unit != UNIT_NANOSECONDS)
        return;
    buffer_put_text(out, ",\"threadCPUDelta\":[");
    vector_each (sample, &track->samples) {
        bool is_on_cpu = !(profile->events.items[(*sample)->event].flags & EVENT_OFF_CPU);
        buffer_put_format(out, "%s%" PRIu64, sample == track->samples.items ? "" : ",",
                          is_on_cpu ? (*sample)->weight.period : 0);
    }
    buffer_put_text(out, "]");
}

static void put_samples(struct buffer *out, const struct tracks *tracks, const struct track *track,
                        const column *stacks)
{
    bool by_period = export_goes_by_period(tracks->context, track->measure);
    static const char *const weight_types[] = {
        [UNIT_COUNT] = "samples", [UNIT_NANOSECONDS] = "tracing-ms", [UNIT_BYTES] = "bytes"};
    enum unit unit = by_period ? track->measure->unit : UNIT_COUNT;
    begin_table(out, "samples", stacks->count);
    put_column(out, "stack", stacks, NULL);
    put_cpu_times(out, tracks->context->profile, track);
    buffer_put_text(out, ",\"time\":[");
    for (size_t i = 0; i < stacks->count; i++) {
        /* Samples without times are spread out, as the profiler needs a range to show. */
        uint64_t time_ns = track->samples.items[i]->time_ns;
        buffer_put_text(out, i ? "," : "");
        put_milliseconds(out, track->samples.items[stacks->count - 1]->time_ns
                                  ? time_ns - tracks->first_ns
                                  : i * NS_PER_MS);
    }
    buffer_put_format(out, "],\"weightType\":\"%s\",\"weight\":[", weight_types[unit]);
    for (size_t i = 0; i < stacks->count; i++) {
        struct weight weight = track->samples.items[i]->weight;
        buffer_put_text(out, i ? "," : "");
        if (unit == UNIT_NANOSECONDS)
            put_milliseconds(out, weight.period);
        else
            buffer_put_format(out, "%" PRIu64, by_period ? weight.period : weight.samples);
    }
    buffer_put_text(out, "]}");
}

/* Spans are markers that last for a time. The type puts them on the thread's track too. */
static void put_markers(struct buffer *out, const struct tracks *tracks, const struct track *track,
                        struct strings *strings)
{
    OWNED_VECTOR column names = {0};
    vector_each (span, &track->spans)
        vector_push(&names,
                    strings_intern(strings, profile_text(tracks->context->profile, (*span)->name)));
    begin_table(out, "markers", names.count);
    put_column(out, "name", &names, NULL);
    put_constants(out, "category phase", "1", names.count); /* CATEGORY_USER, and an interval */
    put_constants(out, "data", "{\"type\":\"Span\"}", names.count);
    for (int is_end = 0; is_end < 2; is_end++) {
        buffer_put_format(out, ",\"%s\":[", is_end ? "endTime" : "startTime");
        vector_each (span, &track->spans) {
            buffer_put_text(out, span == track->spans.items ? "" : ",");
            put_milliseconds(out, (*span)->start_ns - tracks->first_ns +
                                      (is_end ? (*span)->duration_ns : 0));
        }
        buffer_put_text(out, "]");
    }
    buffer_put_text(out, "}");
}

/* The profiler tells threads apart by tid, so a thread's later tracks get a suffix. */
static json_t *thread_head(const struct tracks *tracks, const struct track *track)
{
    const struct thread *thread = &track->thread;
    size_t measure = track->measure - tracks->measures.items;
    int32_t pid = MAX(thread->pid, 0), tid = thread->tid < 0 ? pid : thread->tid;
    OWNED_MEMORY char *name = track_name(tracks, track);
    const char *process = profile_text(tracks->context->profile, thread->process_name);
    return json_pack("{so so so so sb ss si sn si sn s[]}", "name", json_text(name), "processName",
                     json_text(*process ? process : name), "pid", json_sprintf("%d", pid), "tid",
                     measure ? json_sprintf("%d.%zu", tid, measure) : json_integer(tid),
                     "isMainThread", pid == tid && !measure, "processType", "default",
                     "processStartupTime", 0, "processShutdownTime", "registerTime", 0,
                     "unregisterTime", "pausedRanges");
}

static void put_thread(struct buffer *out, struct tracks *tracks, const struct track *track)
{
    SCOPED(tables) struct thread_tables tables = {.paths = &tracks->paths};
    vector_each (sample, &track->samples) {
        uint32_t node = call_paths_leaf(&tracks->paths, (*sample)->stack, (*sample)->stop);
        vector_push(&tables.sample_stack, stack_of(&tables, node));
    }
    json_put(thread_head(tracks, track), out);
    out->count--; /* The closing brace: the tables come first. */
    put_samples(out, tracks, track, &tables.sample_stack);
    put_markers(out, tracks, track, &tables.strings);
    put_tables(out, &tables);
    buffer_put_text(out, "}");
}

static json_t *category(const char *name, const char *color)
{
    return json_pack("{ss ss s[s]}", "name", name, "color", color, "subcategories", "Other");
}

static json_t *trust_section(const struct profile *profile)
{
    json_t *entries = json_pack("[{ss ss so}]", "label", "Lost samples", "format", "integer",
                                "value", json_count(profile_lost_samples(profile)));
    SCOPED(strings) struct strings caveats = {0};
    caveats_gather(&caveats, profile);
    vector_each (caveat, &caveats.texts)
        json_array_append_new(entries, json_pack("{ss ss so}", "label", "Note", "format", "string",
                                                 "value", json_text(*caveat)));
    return json_pack("[{ss so}]", "label", "Recording", "entries", entries);
}

static double interval_ms(const struct tracks *tracks)
{
    if (!tracks->measures.count || !tracks->measures.items[0].events.count)
        return 1;
    const struct measure *measure = &tracks->measures.items[0];
    const struct event *event = &tracks->context->profile->events.items[measure->events.items[0]];
    if (event->frequency)
        return 1000.0 / event->frequency;
    return measure->unit == UNIT_NANOSECONDS && event->period > 1
               ? (double)event->period / NS_PER_MS
               : 1;
}

static json_t *meta(const struct tracks *tracks)
{
    const struct profile *profile = tracks->context->profile;
    const char *command = export_command_line(tracks->context);
    return json_pack(
        "{si si sf sf si si so ss s[ooo] s[{ss s[sss] s[]}] sb sb sb sb sb so s{ss ss ss}}",
        "version", GECKO_VERSION, "preprocessedProfileVersion", PROCESSED_VERSION, "interval",
        interval_ms(tracks), "startTime",
        (double)caveats_wall_ns(profile, tracks->first_ns) / NS_PER_MS, "processType", 0,
        "stackwalk", 1, "product", json_text(command && *command ? command : "Sonde"),
        "importedFrom", "Sonde", "categories", category("Other", "grey"),
        category("User", "yellow"), category("Kernel", "orange"), "markerSchema", "name", "Span",
        "display", "marker-chart", "marker-table", "timeline-overview", "data", "symbolicated",
        true, "symbolicationNotSupported", true, "usesOnlyOneStackType", true,
        "doesNotUseFrameImplementation", true, "sourceCodeIsNotOnSearchfox", true, "extra",
        trust_section(profile), "sampleUnits", "time", "ms", "eventDelay", "ms", "threadCPUDelta",
        "ns");
}

static void write_firefox(struct tracks *tracks, FILE *out)
{
    SCOPED(buffer) struct buffer text = {0};
    buffer_put_text(&text, "{\"meta\":");
    json_put(meta(tracks), &text);
    buffer_put_text(&text, ",\"libs\":[],\"pages\":[],\"counters\":[],\"threads\":[\n");
    vector_each (track, &tracks->all) {
        buffer_put_text(&text, track == tracks->all.items ? "" : ",\n");
        put_thread(&text, tracks, track);
        tracks_flush(&text, false, out);
    }
    buffer_put_text(&text, "]}\n");
    tracks_flush(&text, true, out);
}

struct exporter *firefox_create(const struct export_context *context)
{
    struct exporter *exporter = tracks_exporter_create(context, write_firefox);
    exporter->sink.needs_spans = true;
    return exporter;
}
