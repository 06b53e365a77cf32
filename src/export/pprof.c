#include "export/pprof.h"

#include "export/caveats.h"
#include "export/gzip.h"
#include "export/kernel_addresses.h"
#include "export/protobuf.h"
#include "export/tools.h"
#include "profile/marker.h"

#include <ctype.h>

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_TIME = 9,
    PROFILE_DURATION,
    PROFILE_PERIOD_TYPE,
    PROFILE_PERIOD,
    PROFILE_COMMENT,
    PROFILE_DEFAULT_TYPE,
};
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT };
enum { MAPPING_ID = 1, MAPPING_LIMIT = 3, MAPPING_FILE = 5, MAPPING_BUILD_ID };
enum { MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_INLINE_FRAMES = 10 };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME, FUNCTION_FILE };

/* Strings are those of the writer. */
struct pprof_function {
    string_id name, system_name, file;
};

struct pprof_writer {
    const struct pprof_part *part;
    const struct profile *profile;
    struct buffer message, locations;
    struct strings strings;
    ROW_SET(struct pprof_function) functions;
    VECTOR(uint32_t) location_by_frame;
    uint32_t location_by_marker[MARKER_COUNT], location_count;
    VECTOR(uint64_t) limit_by_module; /* above its highest address; 0 if it is unused */
};

static void writer_deinit(struct pprof_writer *writer)
{
    buffer_deinit(&writer->message);
    buffer_deinit(&writer->locations);
    strings_deinit(&writer->strings);
    row_set_free(&writer->functions);
    vector_free(&writer->location_by_frame);
    vector_free(&writer->limit_by_module);
}

static string_id intern(struct pprof_writer *writer, const char *text)
{
    return strings_intern(&writer->strings, text);
}

static string_id intern_id(struct pprof_writer *writer, string_id text)
{
    return intern(writer, profile_text(writer->profile, text));
}

static void put_line(struct pprof_writer *writer, struct pprof_function function, uint32_t line)
{
    size_t start = protobuf_begin(&writer->locations, LOCATION_LINE);
    protobuf_uint(&writer->locations, LINE_FUNCTION,
                  row_set_intern(&writer->functions, function) + 1);
    if (line)
        protobuf_uint(&writer->locations, LINE_NUMBER, line);
    protobuf_end(&writer->locations, start);
}

static size_t begin_location(struct pprof_writer *writer, uint32_t *id)
{
    size_t start = protobuf_begin(&writer->locations, PROFILE_LOCATION);
    *id = ++writer->location_count;
    protobuf_uint(&writer->locations, LOCATION_ID, *id);
    return start;
}

static uint32_t location_of_frame(struct pprof_writer *writer, frame_id frame)
{
    uint32_t *id = vector_at(&writer->location_by_frame, frame);
    if (*id)
        return *id;
    struct names *names = writer->part->names;
    const struct locations *locations = names_of(names, frame);
    struct function function = *profile_function(writer->profile, frame);
    size_t start = begin_location(writer, id);
    if (writer->profile->modules.items[function.module].path) {
        uint64_t address = frame_export_address(writer->profile, names, frame);
        uint64_t *limit = vector_at(&writer->limit_by_module, function.module);
        *limit = MAX(*limit, MIN(address, UINT64_MAX - 1) + 1);
        protobuf_uint(&writer->locations, LOCATION_MAPPING, function.module);
        protobuf_uint(&writer->locations, LOCATION_ADDRESS, address);
    }
    for (const struct location *at = locations->items; at < locations->items + locations->count;
         at++) {
        struct pprof_function named = {.name = intern(writer, names_label(names, at->routine)),
                                       .file = intern_id(writer, at->file)};
        /* pprof rewrites a name that equals its system name. */
        if (!at->is_inlined && function.symbol != names_routine(names, at->routine)->name)
            named.system_name = intern_id(writer, function.symbol);
        put_line(writer, named, at->line);
    }
    protobuf_end(&writer->locations, start);
    return *id;
}

static uint32_t location_of_marker(struct pprof_writer *writer, marker_id marker)
{
    uint32_t *id = &writer->location_by_marker[marker];
    if (*id)
        return *id;
    SCOPED(buffer) struct buffer label = {0};
    marker_put_label(marker, &label);
    size_t start = begin_location(writer, id);
    put_line(writer, (struct pprof_function){.name = intern(writer, buffer_text(&label))}, 0);
    protobuf_end(&writer->locations, start);
    return *id;
}

static void put_pair(struct pprof_writer *writer, unsigned field, const char *first,
                     const char *second)
{
    _Static_assert(+TYPE_NAME == +LABEL_KEY && +TYPE_UNIT == +LABEL_TEXT, "one layout serves both");
    size_t start = protobuf_begin(&writer->message, field);
    protobuf_uint(&writer->message, TYPE_NAME, intern(writer, first));
    protobuf_uint(&writer->message, TYPE_UNIT, intern(writer, second));
    protobuf_end(&writer->message, start);
}

/* Ids are text, as pprof would add up numbers and draw them as sizes. */
static void put_labels(struct pprof_writer *writer, const struct owner *owner)
{
    const struct {
        const char *key;
        int32_t id;
        string_id name;
    } labels[] = {{.key = "pid", .id = owner->pid},
                  {.key = "tid", .id = owner->tid},
                  {.key = "thread", .id = 0, .name = owner->comm},
                  {.key = "process", .id = 0, .name = owner->process_name}};
    for (size_t i = 0; i < ARRAY_COUNT(labels); i++) {
        char id[16];
        snprintf(id, sizeof id, "%d", labels[i].id);
        if (labels[i].name || labels[i].id > 0)
            put_pair(writer, SAMPLE_LABEL, labels[i].key,
                     labels[i].name ? profile_text(writer->profile, labels[i].name) : id);
    }
}

/* Go's, before "_objects" and "_space". It has none for a peak. NULL for other measures. */
static const char *heap_prefix(const struct measure *measure)
{
    static const char *const prefixes[HEAP_EVENT_COUNT] = {
        [HEAP_ALLOC] = "alloc", [HEAP_LIVE] = "inuse", [HEAP_PEAK] = "peak"};
    return prefixes[measure->heap_kind];
}

static void put_sample(struct pprof_writer *writer, const struct tally_key *key,
                       struct weight weight)
{
    struct buffer *out = &writer->message;
    size_t sample = protobuf_begin(out, PROFILE_SAMPLE);
    size_t list = protobuf_begin(out, SAMPLE_LOCATIONS);
    for (stack_id id = key->stack; id; id = writer->profile->stacks.items[id].caller)
        buffer_put_uleb(out, location_of_frame(writer, writer->profile->stacks.items[id].frame));
    for (struct markers markers = markers_of(key->stack, key->stop); markers.count--;)
        buffer_put_uleb(out, location_of_marker(writer, markers.items[markers.count]));
    protobuf_end(out, list);
    list = protobuf_begin(out, SAMPLE_VALUES);
    vector_each (measure, writer->part->measures) {
        bool is_own = measure_has(measure, key->event);
        uint64_t count = heap_prefix(measure) ? weight.allocations : weight.samples;
        buffer_put_uleb(out, is_own ? MIN(count, INT64_MAX) : 0);
        buffer_put_uleb(out, is_own ? MIN(weight.period, INT64_MAX) : 0);
    }
    protobuf_end(out, list);
    put_labels(writer, &writer->part->tally->owners.items[key->owner]);
    protobuf_end(out, sample);
}

static void put_samples(struct pprof_writer *writer)
{
    const struct pprof_part *part = writer->part;
    OWNED_VECTOR VECTOR(bool) is_measured = {0};
    vector_each (measure, part->measures)
        vector_each (event, &measure->events)
            *vector_at(&is_measured, *event) = true;
    for (size_t i = part->first_key; i < part->first_key + part->key_count; i++)
        if (*vector_at(&is_measured, part->tally->keys.items[i].event))
            put_sample(writer, &part->tally->keys.items[i], part->tally->weights.items[i]);
}

/* Viewers and servers take these names for a type, whatever the unit says. */
static bool is_reserved(const char *name)
{
    static const char *const reserved[] = {"samples", "cpu", "wall", "off_cpu"};
    for (size_t i = 0; i < ARRAY_COUNT(reserved); i++)
        if (strcmp(name, reserved[i]) == 0)
            return true;
    return false;
}

/* Servers file a profile by these names, and refuse most punctuation in them. */
static char *type_name(const struct measure *measure, bool is_first)
{
    if (heap_prefix(measure))
        return string_format("%s_space", heap_prefix(measure));
    if (measure->has_off_cpu && !measure->is_preempted)
        return string_copy(measure->has_on_cpu ? "wall" : "off_cpu");
    if (is_first && measure->unit == UNIT_NANOSECONDS && measure->has_on_cpu)
        return string_copy("cpu");
    if (measure->is_unnamed)
        return string_copy("weight");
    OWNED_MEMORY char *name = string_copy(measure->name);
    for (char *at = name; *at; at++)
        *at = isalnum((uint8_t)*at) ? *at : '_';
    return string_format("%s%s", is_reserved(name) ? "event_" : "", name);
}

char *pprof_type_name(const struct measure *measure, size_t index, struct strings *taken)
{
    OWNED_MEMORY char *name = type_name(measure, !index);
    size_t count = strings_count(taken);
    strings_intern(taken, name);
    return strings_count(taken) > count ? MOVE(name) : string_format("%s_%zu", name, index + 1);
}

static void put_types(struct pprof_writer *writer)
{
    const struct pprof_part *part = writer->part;
    struct buffer *out = &writer->message;
    if (!part->measures->count)
        put_pair(writer, PROFILE_SAMPLE_TYPE, "samples", "count");
    SCOPED(strings) struct strings taken = {0};
    vector_each (measure, part->measures) {
        bool is_first = measure == part->measures->items;
        OWNED_MEMORY char *name = pprof_type_name(measure, measure - part->measures->items, &taken);
        const char *prefix = heap_prefix(measure);
        OWNED_MEMORY char *samples = prefix     ? string_format("%s_objects", prefix)
                                     : is_first ? string_copy("samples")
                                                : string_format("%s_samples", name);
        const char *unit = unit_name(measure->unit);
        put_pair(writer, PROFILE_SAMPLE_TYPE, samples, "count");
        put_pair(writer, PROFILE_SAMPLE_TYPE, name, unit);
        if (!is_first)
            continue;
        put_pair(writer, PROFILE_PERIOD_TYPE, prefix ? "space" : name, unit);
        protobuf_uint(out, PROFILE_PERIOD,
                      prefix ? writer->profile->events.items[*measure->events.items].period
                             : measure->total.period / MAX(measure->total.samples, 1));
        protobuf_uint(out, PROFILE_DEFAULT_TYPE,
                      intern(writer, part->prefers_samples ? samples : name));
    }
}

/* They claim every kind of name, so that pprof does not go looking for the binaries. */
static void put_mappings(struct pprof_writer *writer)
{
    struct buffer *out = &writer->message;
    for (module_id id = 0; id < writer->limit_by_module.count; id++) {
        if (!writer->limit_by_module.items[id])
            continue;
        const struct module *module = &writer->profile->modules.items[id];
        size_t start = protobuf_begin(out, PROFILE_MAPPING);
        protobuf_uint(out, MAPPING_ID, id);
        protobuf_uint(out, MAPPING_LIMIT, writer->limit_by_module.items[id]);
        protobuf_uint(out, MAPPING_FILE, intern_id(writer, module->path));
        protobuf_uint(out, MAPPING_BUILD_ID, intern_id(writer, module->build_id));
        for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINE_FRAMES; field++)
            protobuf_uint(out, field, true);
        protobuf_end(out, start);
    }
}

static void put_functions(struct pprof_writer *writer)
{
    struct buffer *out = &writer->message;
    vector_each (function, &writer->functions) {
        size_t start = protobuf_begin(out, PROFILE_FUNCTION);
        protobuf_uint(out, FUNCTION_ID, function - writer->functions.items + 1);
        protobuf_uint(out, FUNCTION_NAME, function->name);
        protobuf_uint(out, FUNCTION_SYSTEM_NAME, function->system_name);
        protobuf_uint(out, FUNCTION_FILE, function->file);
        protobuf_end(out, start);
    }
}

size_t pprof_put(const struct pprof_part *part, struct buffer *out)
{
    SCOPED(writer) struct pprof_writer writer = {.part = part, .profile = part->tally->profile};
    struct buffer *message = &writer.message;
    put_types(&writer);
    put_samples(&writer);
    put_mappings(&writer);
    buffer_put(message, writer.locations.items, writer.locations.count);
    put_functions(&writer);
    protobuf_uint(message, PROFILE_TIME, part->start_wall_ns);
    protobuf_uint(message, PROFILE_DURATION, part->duration_ns);
    SCOPED(strings) struct strings caveats = {0};
    caveats_gather(&caveats, writer.profile);
    vector_each (caveat, &caveats.texts)
        protobuf_uint(message, PROFILE_COMMENT, intern(&writer, *caveat));
    for (string_id id = 0; id < strings_count(&writer.strings); id++)
        protobuf_text(message, PROFILE_STRING, strings_get(&writer.strings, id));
    gzip_put(buffer_span(message), out);
    return message->count;
}

struct pprof {
    struct exporter exporter;
    const struct export_context *context;
    struct tally tally;
};

static struct error *write_pprof(struct exporter *exporter, FILE *out)
{
    struct pprof *pprof = (struct pprof *)exporter;
    const struct export_context *context = pprof->context;
    SCOPED(measures) struct measures measures = tally_measures(&pprof->tally, context->joins_time);
    SCOPED(buffer) struct buffer bytes = {0};
    uint64_t first_ns = context->summary->first_ns;
    pprof_put(&(struct pprof_part){.tally = &pprof->tally,
                                   .names = context->names,
                                   .measures = &measures,
                                   .first_key = 0,
                                   .key_count = pprof->tally.keys.count,
                                   .start_wall_ns = caveats_wall_ns(context->profile, first_ns),
                                   .duration_ns = context->summary->last_ns - first_ns,
                                   .prefers_samples = context->weight == WEIGHT_SAMPLES},
              &bytes);
    fwrite(bytes.items, 1, bytes.count, out);
    return NULL;
}

static void destroy(struct exporter *exporter)
{
    tally_deinit(&((struct pprof *)exporter)->tally);
    free(exporter);
}

struct exporter *pprof_create(const struct export_context *context)
{
    unsigned split = context->split ? SPLIT_PID | SPLIT_TID | SPLIT_COMM | SPLIT_PROCESS_NAME : 0;
    struct pprof *pprof = NEW(struct pprof);
    *pprof = (struct pprof){
        .exporter = {.sink = tally_sink(&pprof->tally), .write = write_pprof, .destroy = destroy},
        .context = context,
        .tally = {.profile = context->profile, .split = split}};
    return &pprof->exporter;
}
