/* The messages are those of opentelemetry-proto 1.10, whose profiles are `v1development`. */
#include "export/otlp.h"

#include "export/caveats.h"
#include "export/command_line.h"
#include "export/otlp_dictionary.h"
#include "export/protobuf.h"
#include "export/tools.h"

#include <xxhash.h>

enum { DATA_RESOURCE_PROFILES = 1, DATA_DICTIONARY };
enum { PROFILES_RESOURCE = 1, PROFILES_SCOPE_PROFILES };
enum { RESOURCE_ATTRIBUTES = 1, PAIR_KEY = 1, PAIR_VALUE };
enum { SCOPED_SCOPE = 1, SCOPED_PROFILES, SCOPE_NAME = 1, SCOPE_VERSION };
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLES,
    PROFILE_TIME,
    PROFILE_DURATION,
    PROFILE_PERIOD_TYPE,
    PROFILE_PERIOD,
    PROFILE_ID,
    PROFILE_ATTRIBUTES = 11,
};
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_STACK = 1, SAMPLE_ATTRIBUTES, SAMPLE_VALUES = 4, SAMPLE_TIMES };

/* Samples that are equal in this are one Sample. */
struct sample_identity {
    uint32_t stack; /* of the dictionary */
    uint32_t owner; /* of the tally */
};

struct merged_sample {
    struct weight weight;
    struct buffer values, times; /* packed */
};

struct merged_samples {
    ROW_SET(struct sample_identity) identities;
    VECTOR(struct merged_sample) by_identity;
};

struct otlp_writer {
    const struct pprof_part *part;
    const struct otlp_source *source;
    struct otlp_dictionary dictionary;
    struct buffer *out;
    size_t message_start;
};

static void merged_samples_deinit(struct merged_samples *samples)
{
    vector_each (sample, &samples->by_identity) {
        buffer_deinit(&sample->values);
        buffer_deinit(&sample->times);
    }
    vector_free(&samples->by_identity);
    row_set_free(&samples->identities);
}

static uint64_t value_of(const struct otlp_writer *writer, struct weight weight)
{
    return MIN(writer->part->prefers_samples ? weight.samples : weight.period, INT64_MAX);
}

static void merge_samples(struct otlp_writer *writer, const struct measure *measure,
                          struct merged_samples *samples)
{
    const struct pprof_part *part = writer->part;
    OWNED_VECTOR VECTOR(uint32_t) identity_by_key = {0}; /* plus one */
    for (size_t i = part->first_key; i < part->first_key + part->key_count; i++) {
        const struct tally_key *key = &part->tally->keys.items[i];
        if (!measure_has(measure, key->event))
            continue;
        struct sample_identity identity = {
            .stack = otlp_stack(&writer->dictionary, key->stack, key->stop), .owner = key->owner};
        uint32_t id = row_set_intern(&samples->identities, identity);
        weight_add(&vector_at(&samples->by_identity, id)->weight, part->tally->weights.items[i]);
        *vector_at(&identity_by_key, i) = id + 1;
    }
    for (size_t i = 0; i < writer->source->moment_count; i++) {
        const struct otlp_moment *moment = &writer->source->moments[i];
        uint32_t id = *vector_at(&identity_by_key, moment->key);
        if (!id)
            continue;
        struct merged_sample *sample = vector_at(&samples->by_identity, id - 1);
        buffer_put_uleb(&sample->values, value_of(writer, moment->weight));
        buffer_put_uint(&sample->times, moment->wall_ns, 8);
    }
}

static void put_owner(struct otlp_writer *writer, const struct owner *owner)
{
    struct otlp_dictionary *dictionary = &writer->dictionary;
    struct buffer *out = writer->out;
    size_t list = protobuf_begin(out, SAMPLE_ATTRIBUTES);
    if (owner->pid > 0)
        buffer_put_uleb(out, otlp_number_attribute(dictionary, "process.pid", owner->pid));
    if (owner->tid > 0)
        buffer_put_uleb(out, otlp_number_attribute(dictionary, "thread.id", owner->tid));
    if (owner->comm)
        buffer_put_uleb(out, otlp_text_attribute(dictionary, "thread.name",
                                                 profile_text(dictionary->profile, owner->comm)));
    if (owner->process_name)
        buffer_put_uleb(
            out, otlp_text_attribute(dictionary, "process.executable.name",
                                     profile_text(dictionary->profile, owner->process_name)));
    protobuf_end(out, list);
}

static void put_sample(struct otlp_writer *writer, struct sample_identity identity,
                       struct merged_sample *sample)
{
    struct buffer *out = writer->out;
    size_t start = protobuf_begin(out, PROFILE_SAMPLES);
    protobuf_uint(out, SAMPLE_STACK, identity.stack);
    put_owner(writer, &writer->part->tally->owners.items[identity.owner]);
    if (!sample->times.count)
        buffer_put_uleb(&sample->values, value_of(writer, sample->weight));
    protobuf_bytes(out, SAMPLE_VALUES, buffer_span(&sample->values));
    if (sample->times.count)
        protobuf_bytes(out, SAMPLE_TIMES, buffer_span(&sample->times));
    protobuf_end(out, start);
}

static void put_type(struct otlp_writer *writer, unsigned field, const char *name, enum unit unit)
{
    size_t start = protobuf_begin(writer->out, field);
    protobuf_uint(writer->out, TYPE_NAME, otlp_string(&writer->dictionary, name));
    protobuf_uint(writer->out, TYPE_UNIT, otlp_string(&writer->dictionary, unit_name(unit)));
    protobuf_end(writer->out, start);
}

/* A key may occur only once, so they are one text. */
static void put_caveats(struct otlp_writer *writer)
{
    SCOPED(strings) struct strings caveats = {0};
    caveats_gather(&caveats, writer->dictionary.profile);
    SCOPED(buffer) struct buffer text = {0};
    vector_each (caveat, &caveats.texts)
        buffer_put_format(&text, "%s%s", text.count ? ". " : "", *caveat);
    if (text.count)
        protobuf_uint(
            writer->out, PROFILE_ATTRIBUTES,
            otlp_text_attribute(&writer->dictionary, "sonde.caveats", buffer_text(&text)));
}

static void put_profile(struct otlp_writer *writer, const struct measure *measure, const char *name)
{
    const struct pprof_part *part = writer->part;
    struct buffer *out = writer->out;
    SCOPED(merged_samples) struct merged_samples samples = {0};
    merge_samples(writer, measure, &samples);
    if (!samples.identities.count)
        return;
    size_t start = protobuf_begin(out, SCOPED_PROFILES);
    put_type(writer, PROFILE_SAMPLE_TYPE, part->prefers_samples ? "samples" : name,
             part->prefers_samples ? UNIT_COUNT : measure->unit);
    for (size_t i = 0; i < samples.identities.count; i++)
        put_sample(writer, samples.identities.items[i], vector_at(&samples.by_identity, i));
    protobuf_fixed64(out, PROFILE_TIME, part->start_wall_ns);
    protobuf_uint(out, PROFILE_DURATION, part->duration_ns);
    put_type(writer, PROFILE_PERIOD_TYPE, name, measure->unit);
    protobuf_uint(out, PROFILE_PERIOD,
                  MIN(measure->total.period / MAX(measure->total.samples, 1), INT64_MAX));
    put_caveats(writer);
    /* By content, the resource's included, so that a receiver can tell a repeat. */
    XXH128_canonical_t id;
    XXH128_canonicalFromHash(
        &id, XXH3_128bits(out->items + writer->message_start, out->count - writer->message_start));
    protobuf_bytes(out, PROFILE_ID, (struct span){id.digest, sizeof id.digest});
    protobuf_end(out, start);
}

static void put_resource_attribute(struct buffer *out, const char *key, const char *value)
{
    size_t start = protobuf_begin(out, RESOURCE_ATTRIBUTES);
    protobuf_text(out, PAIR_KEY, key);
    otlp_put_text_value(out, PAIR_VALUE, value);
    protobuf_end(out, start);
}

static void put_resource(const struct otlp_source *source, struct buffer *out)
{
    size_t start = protobuf_begin(out, PROFILES_RESOURCE);
    SCOPED(map) struct map is_given = {0};
    SCOPED(strings) struct strings keys = {0};
    for (size_t i = 0; i < source->label_count; i++) {
        size_t length = strcspn(source->labels[i], "=");
        string_id key = strings_intern_sized(&keys, source->labels[i], length);
        if (!map_get(&is_given, key))
            put_resource_attribute(out, strings_get(&keys, key), source->labels[i] + length + 1);
        map_set(&is_given, key, true);
    }
    if (!map_get(&is_given, strings_intern(&keys, "service.name")))
        put_resource_attribute(out, "service.name", source->service);
    if (source->host && *source->host && !map_get(&is_given, strings_intern(&keys, "host.name")))
        put_resource_attribute(out, "host.name", source->host);
    protobuf_end(out, start);
}

void otlp_put(const struct pprof_part *part, const struct otlp_source *source, struct buffer *out)
{
    struct otlp_writer writer = {
        .part = part, .source = source, .out = out, .message_start = out->count};
    otlp_dictionary_init(&writer.dictionary, part->tally->profile, part->names);
    size_t resource_profiles = protobuf_begin(out, DATA_RESOURCE_PROFILES);
    put_resource(source, out);
    size_t scope_profiles = protobuf_begin(out, PROFILES_SCOPE_PROFILES);
    size_t scope = protobuf_begin(out, SCOPED_SCOPE);
    protobuf_text(out, SCOPE_NAME, "sonde");
    protobuf_text(out, SCOPE_VERSION, SONDE_VERSION);
    protobuf_end(out, scope);
    SCOPED(strings) struct strings taken = {0};
    vector_each (measure, part->measures) {
        OWNED_MEMORY char *name = pprof_type_name(measure, measure - part->measures->items, &taken);
        put_profile(&writer, measure, name);
    }
    protobuf_end(out, scope_profiles);
    protobuf_end(out, resource_profiles);
    size_t dictionary = protobuf_begin(out, DATA_DICTIONARY);
    otlp_dictionary_put(&writer.dictionary, out);
    protobuf_end(out, dictionary);
    otlp_dictionary_deinit(&writer.dictionary);
}

struct otlp_export {
    struct exporter exporter;
    const struct export_context *context;
    struct tally tally;
    VECTOR(struct otlp_moment) moments; /* by the profile's clock, until they are written */
};

static void add_sample(void *context, const struct sample *sample)
{
    struct otlp_export *otlp = context;
    vector_push(&otlp->moments, (struct otlp_moment){.wall_ns = sample->time_ns,
                                                     .weight = {.samples = sample_count(sample),
                                                                .period = sample->period},
                                                     .key = tally_add(&otlp->tally, sample)});
}

/* False if a sample has no time by the calendar: all of a profile's have one, or none has. */
static bool place_moments(struct otlp_export *otlp, struct pprof_part *part)
{
    uint64_t first_ns = otlp->context->summary->first_ns;
    vector_each (moment, &otlp->moments) {
        if (!part->start_wall_ns || moment->wall_ns < first_ns)
            return false;
        part->duration_ns = MAX(part->duration_ns, moment->wall_ns - first_ns + 1);
        moment->wall_ns += part->start_wall_ns - first_ns;
    }
    return true;
}

static struct error *write_otlp(struct exporter *exporter, FILE *out)
{
    struct otlp_export *otlp = (struct otlp_export *)exporter;
    struct export_context context = *otlp->context;
    SCOPED(measures) struct measures measures = tally_measures(&otlp->tally, context.joins_time);
    uint64_t first_ns = context.summary->first_ns;
    struct pprof_part part = {.tally = &otlp->tally,
                              .names = context.names,
                              .measures = &measures,
                              .key_count = otlp->tally.keys.count,
                              .start_wall_ns = caveats_wall_ns(context.profile, first_ns),
                              .duration_ns = context.summary->last_ns - first_ns,
                              .prefers_samples = context.weight == WEIGHT_SAMPLES};
    context.with_arguments = false;
    const char *program = text_file_name(export_command_line(&context) ?: "");
    struct otlp_source source = {.service = *program ? program : "sonde",
                                 .host = profile_property(context.profile, "host"),
                                 .moments = otlp->moments.items};
    source.moment_count = place_moments(otlp, &part) ? otlp->moments.count : 0;
    SCOPED(buffer) struct buffer bytes = {0};
    otlp_put(&part, &source, &bytes);
    fwrite(bytes.items, 1, bytes.count, out);
    return NULL;
}

static void destroy(struct exporter *exporter)
{
    tally_deinit(&((struct otlp_export *)exporter)->tally);
    vector_free(&((struct otlp_export *)exporter)->moments);
    free(exporter);
}

struct exporter *otlp_create(const struct export_context *context)
{
    unsigned split = context->split ? SPLIT_PID | SPLIT_TID | SPLIT_COMM | SPLIT_PROCESS_NAME : 0;
    struct otlp_export *otlp = NEW(struct otlp_export);
    *otlp = (struct otlp_export){
        .exporter = {.sink = {.context = otlp, .sample = add_sample, .needs_one_clock = true},
                     .write = write_otlp,
                     .destroy = destroy},
        .context = context,
        .tally = {.profile = context->profile, .split = split}};
    return &otlp->exporter;
}
