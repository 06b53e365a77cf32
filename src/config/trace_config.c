/* The envelope around the sources. Its other fields belong to Perfetto, and change with it. */
#include "config/trace_config.h"

#include "config/perf_source.h"
#include "config/schema.h"

#include <inttypes.h>

enum { MAX_SOURCES = 32, MAX_NOTICES = 100 };

struct envelope {
    struct trace_config *config;
    const char *name;
    uint64_t shard_count;
    const struct text_field *heap_obstacle; /* for which an android.heapprofd was skipped */
};

static const struct field_spec trace_fields[] = {
    {"data_sources", TYPE_MESSAGE, .is_repeated = true}, {"duration_ms", TYPE_UINT32}, {0}};
static const struct field_spec data_source_fields[] = {{"config", TYPE_MESSAGE}, {0}};
static const struct field_spec config_fields[] = {
    {"name", TYPE_STRING}, {"perf_event_config", TYPE_MESSAGE}, {0}};

/* It takes @p notice. */
static void add_notice(struct envelope *envelope, struct error *notice)
{
    OWNED_MEMORY char *text = string_format("%s:%s", envelope->name, notice->message);
    error_destroy(notice);
    if (envelope->config->notices.count < MAX_NOTICES)
        vector_push(&envelope->config->notices,
                    arena_string(&envelope->config->arena, text, strlen(text)));
}

static void skip_field(struct envelope *envelope, const struct text_field *field)
{
    add_notice(envelope, text_proto_error(field->position, "%s has no meaning here, and is skipped",
                                          field->name));
}

/* A name that is close to one of ours is a slip. Any other is taken to be one of Perfetto's. */
static struct error *check_envelope(struct envelope *envelope, const struct text_field *message,
                                    const struct field_spec *specs)
{
    for (const struct text_field *field = message->first; field; field = field->next) {
        const char *meant = schema_suggest(specs, field->name);
        if (!meant) {
            skip_field(envelope, field);
            continue;
        }
        if (strcmp(meant, field->name) != 0)
            return text_proto_error(field->position, "there is no field '%s'; perhaps %s",
                                    field->name, meant);
        const struct field_spec *spec = specs;
        while (spec->name != meant)
            spec++;
        if (!spec->is_repeated && field_again(field))
            return text_proto_error(field_again(field)->position, "%s is given twice", meant);
        TRY(schema_check_value(field, spec));
    }
    return NULL;
}

/* Beside perf_event_config, a field of the profiler's is misplaced, and would be lost in silence.
 */
static struct error *refuse_strangers(const struct text_field *config)
{
    static const char known[] =
        " name perf_event_config target_buffer target_buffer_name trace_duration_ms "
        "prefer_suspend_clock_for_duration stop_timeout_ms enable_extra_guardrails "
        "session_initiator tracing_session_id buffer_exhausted_policy priority_boost "
        "protovm_config interceptor_config legacy_config ";
    for (const struct text_field *field = config->first; field; field = field->next) {
        OWNED_MEMORY char *word = string_format(" %s ", field->name);
        if (!strstr(known, word))
            return text_proto_error(
                field->position,
                "a linux.perf source has no field '%s' here: its settings go in perf_event_config",
                field->name);
    }
    return NULL;
}

static void share_shard(struct envelope *envelope, struct perf_source *source,
                        struct text_position position)
{
    uint64_t *count = &source->scope.shard_count;
    if (*count && envelope->shard_count && *count != envelope->shard_count) {
        add_notice(envelope,
                   text_proto_error(position,
                                    "sources share one shard, so the first count of %" PRIu64
                                    " holds, not %" PRIu64,
                                    envelope->shard_count, *count));
        *count = envelope->shard_count;
    }
    if (*count)
        envelope->shard_count = *count;
}

static struct error *read_heap_source(struct envelope *envelope, const struct text_field *config)
{
    const struct text_field *settings = field_in(config, "heapprofd_config");
    if (settings)
        TRY(schema_check_value(settings, &(struct field_spec){settings->name, TYPE_MESSAGE})
                ?: check_envelope(envelope, settings, heap_config_fields));
    const struct text_field *obstacle = heap_config_obstacle(settings);
    if (obstacle) {
        envelope->heap_obstacle = obstacle;
        add_notice(envelope, heap_config_refusal(obstacle));
    } else if (envelope->config->heap.interval) {
        add_notice(envelope, text_proto_error(config->position,
                                              "only the first " HEAP_SOURCE_NAME " is taken"));
    } else {
        return heap_config_read(settings, &envelope->config->heap);
    }
    return NULL;
}

static struct error *read_data_source(struct envelope *envelope,
                                      const struct text_field *data_source)
{
    struct trace_config *all = envelope->config;
    TRY(check_envelope(envelope, data_source, data_source_fields));
    const struct text_field *config = field_in(data_source, "config"),
                            *name = field_in(config, "name");
    const struct text_field *settings = field_in(config, "perf_event_config");
    if (!name)
        return text_proto_error(data_source->position,
                                "this data source has no config with a name");
    if (!settings && strcmp(name->text, HEAP_SOURCE_NAME) == 0)
        return read_heap_source(envelope, config);
    if (strcmp(name->text, "linux.perf") != 0) {
        if (settings)
            return text_proto_error(name->value_position,
                                    "a source with a perf_event_config is named \"linux.perf\"");
        add_notice(envelope,
                   text_proto_error(name->position, "the data source %s is skipped", name->text));
        return NULL;
    }
    TRY(check_envelope(envelope, config, config_fields));
    TRY(refuse_strangers(config));
    if (all->sources.count == MAX_SOURCES)
        return text_proto_error(data_source->position,
                                "a config is limited to %d linux.perf sources", MAX_SOURCES);
    struct perf_source *source = vector_at(&all->sources, all->sources.count);
    TRY(perf_source_read(settings, &all->arena, source));
    share_shard(envelope, source, data_source->position);
    if (field_in(settings, "target_installed_by"))
        skip_field(envelope, field_in(settings, "target_installed_by"));
    return NULL;
}

static struct error *read_trace(struct envelope *envelope, struct span text)
{
    struct text_field trace = {.position = {.line = 1, .column = 1}};
    TRY(text_proto_parse(text, &envelope->config->arena, &trace.first));
    TRY(check_envelope(envelope, &trace, trace_fields));
    envelope->config->duration_ms = field_number(field_in(&trace, "duration_ms"));
    field_each (data_source, &trace, "data_sources")
        TRY(read_data_source(envelope, data_source));
    if (envelope->config->sources.count || envelope->config->heap.interval)
        return NULL;
    return envelope->heap_obstacle
               ? heap_config_refusal(envelope->heap_obstacle)
               : text_proto_error(trace.position,
                                  "no data source is named \"linux.perf\" or \"" HEAP_SOURCE_NAME
                                  "\"");
}

struct error *trace_config_parse(struct trace_config *config, const char *name, struct span text)
{
    OWNED(error)
    struct error *error = read_trace(&(struct envelope){.config = config, .name = name}, text);
    return error ? error_new("%s:%s", name, error->message) : NULL;
}

void trace_config_deinit(struct trace_config *config)
{
    vector_each (source, &config->sources) {
        vector_free(&source->followers);
        vector_free(&source->cpu_ids);
        scope_deinit(&source->scope);
    }
    vector_free(&config->sources);
    scope_deinit(&config->heap.scope);
    vector_free(&config->notices);
    arena_deinit(&config->arena);
}
