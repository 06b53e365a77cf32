#include "fleet/clickhouse.h"

#include "base/clock.h"
#include "base/text.h"
#include "fleet/moment.h"
#include "profile/format.h"

#include <inttypes.h>

struct fleet_reader {
    struct server server;
    struct profile *profile;
    struct buffer condition;
    uint64_t step_seconds; /* 0 to add up over all time */
    struct map frames_by_id, stacks_by_id;
};

static void fleet_reader_deinit(struct fleet_reader *reader)
{
    server_deinit(&reader->server);
    buffer_deinit(&reader->condition);
    map_deinit(&reader->frames_by_id);
    map_deinit(&reader->stacks_by_id);
}

void clickhouse_put_literal(struct buffer *out, const char *text)
{
    OWNED_MEMORY char *hex = memory_new(strlen(text) * 2 + 1, 1);
    text_hex((struct span){(const uint8_t *)text, strlen(text)}, hex);
    buffer_put_format(out, "unhex('%s')", hex);
}

static struct error *require_time(struct fleet_reader *reader, const char *comparison,
                                  const char *text)
{
    uint64_t seconds;
    TRY(moment_parse(text, &seconds));
    /* A row holds the samples of a whole step, and bears the time of its start. */
    if (*comparison == '>')
        seconds -= seconds % BATCH_STEP_SECONDS;
    buffer_put_format(&reader->condition, " AND time %s toDateTime(%" PRIu64 ")", comparison,
                      seconds);
    return NULL;
}

static struct error *require(struct fleet_reader *reader, const char *setting)
{
    const char *equals = strchr(setting, '=');
    if (!equals)
        return error_usage("'%s' is not KEY=VALUE", setting);
    if (text_starts_with(setting, "since="))
        return require_time(reader, ">=", equals + 1);
    if (text_starts_with(setting, "until="))
        return require_time(reader, "<", equals + 1);
    if (text_starts_with(setting, "step=")) {
        if (!text_to_uint(equals + 1, &reader->step_seconds) || reader->step_seconds > INT32_MAX)
            return error_usage("'%s' is not a number of seconds", equals + 1);
        return NULL;
    }
    bool is_host = text_starts_with(setting, "host=");
    buffer_put_text(&reader->condition, is_host ? " AND equals(host, " : " AND has(labels, ");
    clickhouse_put_literal(&reader->condition, is_host ? equals + 1 : setting);
    buffer_put_text(&reader->condition, ")");
    return NULL;
}

static struct error *build_condition(struct fleet_reader *reader, const struct fleet_filter *filter)
{
    buffer_put_text(&reader->condition, "weight > 0");
    if (filter->since)
        TRY(require_time(reader, ">=", filter->since));
    if (filter->until)
        TRY(require_time(reader, "<", filter->until));
    vector_each (label, &filter->labels)
        TRY(require(reader, *label));
    for (char *rest = reader->server.query, *setting; (setting = strsep(&rest, "&"));) {
        url_decode(setting);
        if (*setting)
            TRY(require(reader, setting));
    }
    return NULL;
}

static struct error *ask(const struct fleet_reader *reader, const char *query,
                         struct buffer *answer)
{
    /* Without waiting, a query that fails half-way has sent its status already. */
    struct request request = {.target = "/?wait_end_of_query=1",
                              .body = {(const uint8_t *)query, strlen(query)}};
    return server_post(&reader->server, &request, answer);
}

static string_id read_string(struct fleet_reader *reader, struct cursor *rows)
{
    struct span text = cursor_take(rows, cursor_uleb(rows));
    return strings_intern_sized(&reader->profile->strings, (const char *)text.bytes, text.size);
}

/* A function with namesakes is "SYMBOL\tORDINAL/SIBLINGS\tFILE". */
static struct function parse_symbol(struct profile *profile, string_id symbol)
{
    const char *text = profile_text(profile, symbol), *tab = strchrnul(text, '\t');
    char *slash, *end;
    uint32_t ordinal = strtoul(tab, &slash, 10);
    uint32_t siblings = *slash == '/' ? strtoul(slash + 1, &end, 10) : 0;
    if (!siblings || *end != '\t')
        return (struct function){.symbol = symbol};
    return (struct function){.symbol = strings_intern_sized(&profile->strings, text, tab - text),
                             .file = profile_intern(profile, end + 1),
                             .ordinal = ordinal,
                             .siblings = siblings,
                             .namesakes = MAX(siblings, 2)};
}

/* Takes the second line of @p symbol away, if that is a position. */
static string_id take_position(struct profile *profile, string_id *symbol, bool *is_inlined)
{
    const char *text = profile_text(profile, *symbol), *line = strrchr(text, '\n') ?: "";
    *is_inlined = text_starts_with(line, "\n" CLICKHOUSE_INLINED);
    const char *prefix = *is_inlined ? "\n" CLICKHOUSE_INLINED : "\n" CLICKHOUSE_OUTLINED;
    if (!text_starts_with(line, prefix))
        return 0;
    *symbol = strings_intern_sized(&profile->strings, text, line - text);
    return profile_intern(profile, line + strlen(prefix));
}

static void read_function(struct fleet_reader *reader, struct cursor *rows)
{
    struct profile *profile = reader->profile;
    uint64_t id = cursor_u64(rows);
    bool is_inlined;
    string_id symbol = read_string(reader, rows);
    string_id position = take_position(profile, &symbol, &is_inlined);
    struct function function = parse_symbol(profile, symbol);
    function.position = position;
    struct module module = {.path = read_string(reader, rows)};
    module.kind = cursor_u8(rows);
    function.start = cursor_u64(rows);
    function.module = row_set_intern(&profile->modules, module);
    struct frame frame = {.function = row_set_intern(&profile->functions, function),
                          .flags = is_inlined ? FRAME_INLINED : 0};
    map_set(&reader->frames_by_id, id, row_set_intern(&profile->frames, frame));
}

static void read_stack(struct fleet_reader *reader, struct cursor *rows)
{
    uint64_t id = cursor_u64(rows), depth = cursor_uleb(rows);
    struct span frames = cursor_take_array(rows, depth > MAX_STACK_DEPTH ? UINT64_MAX : depth, 8);
    struct stack stack = {0};
    for (size_t end = frames.size; end; end -= 8) {
        struct cursor frame = cursor_over(span_from(frames, end - 8));
        stack.frame = map_get(&reader->frames_by_id, cursor_u64(&frame));
        stack.caller = profile_intern_stack(reader->profile, stack);
    }
    map_set(&reader->stacks_by_id, id, stack.caller);
}

static void pass_loss(struct fleet_reader *reader, const struct sink *sink, const char *name,
                      uint64_t count)
{
    enum loss_cause cause = 0;
    while (cause < LOSS_UNKNOWN_RECORD && strcmp(loss_name(cause), name) != 0)
        cause++;
    profile_add_loss(reader->profile, sink,
                     &(struct loss){.count = count, .cause = cause, .cpu = -1});
}

static void read_sample(struct fleet_reader *reader, struct cursor *rows, const struct sink *sink)
{
    struct profile *profile = reader->profile;
    struct sample sample = {.time_ns = cursor_u64(rows) * NS_PER_SECOND, .cpu = -1};
    struct event event = {.name = read_string(reader, rows)};
    event.flags = cursor_u32(rows);
    struct thread thread = {.pid = -1, .tid = -1, .process_name = read_string(reader, rows)};
    thread.comm = read_string(reader, rows);
    const char *stop = profile_text(profile, read_string(reader, rows));
    sample.stack = map_get(&reader->stacks_by_id, cursor_u64(rows));
    uint64_t count = cursor_u64(rows);
    sample.period = cursor_u64(rows);
    if (rows->failed || !count)
        return;
    if (text_starts_with(stop, CLICKHOUSE_LOST)) {
        pass_loss(reader, sink, stop + strlen(CLICKHOUSE_LOST), count);
        return;
    }
    while (sample.stop < STOP_COUNT && strcmp(stop_name(sample.stop), stop) != 0)
        sample.stop++;
    sample.stop = sample.stop < STOP_COUNT ? sample.stop : STOP_UNKNOWN;
    sample.repeats = count - 1;
    sample.event = row_set_intern(&profile->events, event);
    sample.thread = row_set_intern(&profile->threads, thread);
    sink->sample(sink->context, &sample);
}

struct error *clickhouse_read(const char *url, const struct fleet_filter *filter,
                              struct profile *profile, const struct sink *sink)
{
    SCOPED(fleet_reader)
    struct fleet_reader reader = {.profile = profile};
    TRY(server_init(&reader.server, url));
    if (reader.server.kind != SERVER_CLICKHOUSE)
        return error_usage(
            "profiles are read from ClickHouse; other servers have views of their own");
    TRY(build_condition(&reader, filter));
    const char *database = reader.server.path, *condition = buffer_text(&reader.condition);
    uint64_t step = reader.step_seconds ? reader.step_seconds : UINT32_MAX;
    OWNED_MEMORY char *samples_query =
        string_format("SELECT toUInt64(intDiv(toUInt32(time), %" PRIu64 ") * %" PRIu64
                      ") AS moment, event, event_flags, process, "
                      "comm, stop, stack, sum(samples * weight), sum(period * weight) FROM "
                      "`%s`.samples FINAL WHERE %s "
                      "GROUP BY moment, event, event_flags, process, comm, stop, stack ORDER BY "
                      "moment, event, stack FORMAT RowBinary",
                      step, step, database, condition);
    OWNED_MEMORY char *wanted = string_format(
        "FROM `%s`.stacks WHERE id GLOBAL IN (SELECT stack FROM `%s`.samples WHERE %s)", database,
        database, condition);
    OWNED_MEMORY char *stacks_query =
        string_format("SELECT id, any(frames) %s GROUP BY id FORMAT RowBinary", wanted);
    OWNED_MEMORY char *functions_query = string_format(
        "SELECT id, any(symbol), any(module), any(kind), any(start) FROM `%s`.functions "
        "WHERE id GLOBAL IN (SELECT arrayJoin(frames) %s) GROUP BY id FORMAT RowBinary",
        database, wanted);

    /* Asked in the reverse of a push's order, so that a push meanwhile leaves nothing undefined. */
    SCOPED(buffer) struct buffer samples = {0}, stacks = {0}, functions = {0};
    TRY(ask(&reader, samples_query, &samples));
    TRY(ask(&reader, stacks_query, &stacks));
    TRY(ask(&reader, functions_query, &functions));
    struct cursor function_rows = cursor_over(buffer_span(&functions)),
                  stack_rows = cursor_over(buffer_span(&stacks)),
                  sample_rows = cursor_over(buffer_span(&samples));
    while (function_rows.left)
        read_function(&reader, &function_rows);
    while (stack_rows.left)
        read_stack(&reader, &stack_rows);
    while (sample_rows.left)
        read_sample(&reader, &sample_rows, sink);
    if (function_rows.failed || stack_rows.failed || sample_rows.failed)
        return error_new("the answer of %s does not fit Sonde's schema", reader.server.base);
    profile_set_property(profile, "producer", "a fleet, scaled by its shards");
    return NULL;
}
