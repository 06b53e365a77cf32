#include "fleet/clickhouse.h"

#include "base/clock.h"

#include <inttypes.h>
#include <xxhash.h>
#include <zlib.h>

enum { REQUEST_BYTES = 16 << 20, HTTP_NOT_FOUND = 404 };

static const char *const schema[] = {
    "CREATE DATABASE IF NOT EXISTS `%s`",
    "CREATE TABLE IF NOT EXISTS `%s`.functions (id UInt64, symbol String, module String, "
    "kind UInt8, start UInt64) ENGINE = ReplacingMergeTree() ORDER BY id",
    "CREATE TABLE IF NOT EXISTS `%s`.stacks (id UInt64, frames Array(UInt64)) "
    "ENGINE = ReplacingMergeTree() ORDER BY id",
    "CREATE TABLE IF NOT EXISTS `%s`.samples (time DateTime('UTC'), recording UInt64, "
    "row_id UInt64, host String, labels Array(String), event String, event_flags UInt32, "
    "pid Int32, process String, comm String, stop String, stack UInt64, samples UInt64, "
    "period UInt64, weight UInt32) ENGINE = ReplacingMergeTree(samples) "
    "PARTITION BY toYYYYMMDD(time) ORDER BY (time, recording, row_id)",
};

struct inserter {
    const struct server *server;
    const struct batch *batch;
    const char *table; /* with its columns */
    struct buffer rows;
    /* Ids are hashes of content, so all hosts agree on them. By the profile's ids; 0 if unused. */
    VECTOR(uint64_t) function_ids, stack_ids;
};

static void inserter_deinit(struct inserter *inserter)
{
    buffer_deinit(&inserter->rows);
    vector_free(&inserter->function_ids);
    vector_free(&inserter->stack_ids);
}

static void put_string(struct buffer *out, const char *text)
{
    buffer_put_uleb(out, strlen(text));
    buffer_put_text(out, text);
}

static struct error *create_tables(const struct server *server)
{
    for (size_t i = 0; i < ARRAY_COUNT(schema); i++) {
        SCOPED(buffer) struct buffer statement = {0}, answer = {0};
        buffer_put_format(&statement, schema[i], server->path);
        TRY(server_post(server, &(struct request){.target = "/", .body = buffer_span(&statement)},
                        &answer));
    }
    return NULL;
}

/* Tables are created only on need, so a user who may only insert can push too. */
static struct error *send_rows(struct inserter *inserter)
{
    if (!inserter->rows.count)
        return NULL;
    uLongf size = compressBound(inserter->rows.count);
    OWNED_MEMORY uint8_t *compressed = memory_resize(NULL, size, 1);
    int result =
        compress2(compressed, &size, inserter->rows.items, inserter->rows.count, Z_BEST_SPEED);
    memory_checked(result == Z_OK ? compressed : NULL);
    inserter->rows.count = 0;

    OWNED_MEMORY char *statement = string_format("INSERT INTO `%s`.%s FORMAT RowBinary",
                                                 inserter->server->path, inserter->table);
    SCOPED(buffer) struct buffer target = {0}, answer = {0};
    /* A replicated table would drop a push that goes back to earlier labels, as a repeat. */
    buffer_put_text(&target, "/?insert_distributed_sync=1&insert_deduplicate=0&query=");
    url_put_encoded(&target, statement);
    struct request request = {.target = buffer_text(&target),
                              .headers = {"Content-Encoding: deflate"},
                              .body = {compressed, size}};
    OWNED(error) struct error *error = server_post(inserter->server, &request, &answer);
    if (!error || error->code != HTTP_NOT_FOUND)
        return MOVE(error);
    TRY(create_tables(inserter->server));
    answer.count = 0;
    return server_post(inserter->server, &request, &answer);
}

static struct error *end_row(struct inserter *inserter)
{
    return inserter->rows.count >= REQUEST_BYTES ? send_rows(inserter) : NULL;
}

/* Fill in the first field of the row that starts at @p start: the hash of the others. */
static uint64_t set_content_id(struct buffer *rows, size_t start)
{
    uint64_t id = XXH3_64bits(rows->items + start + 8, rows->count - start - 8) | 1;
    memcpy(rows->items + start, &id, sizeof id);
    return id;
}

static void put_function(struct inserter *inserter, frame_id frame)
{
    const struct profile *profile = &inserter->batch->profile;
    struct buffer *rows = &inserter->rows;
    size_t start = rows->count;
    buffer_put_uint(rows, 0, 8);
    const struct function *function = profile_function(profile, frame);
    SCOPED(buffer) struct buffer symbol = {0};
    buffer_put_text(&symbol, profile_text(profile, function->symbol));
    /* Within the symbol, so that any query that groups by it keeps namesakes apart. */
    if (function->namesakes > 1)
        buffer_put_format(&symbol, "\t%u/%u\t%s", function->ordinal, function->siblings,
                          profile_text(profile, function->file));
    bool is_inlined = profile->frames.items[frame].flags & FRAME_INLINED;
    if (function->position || is_inlined)
        buffer_put_format(&symbol, "\n%s%s", is_inlined ? CLICKHOUSE_INLINED : CLICKHOUSE_OUTLINED,
                          profile_text(profile, function->position));
    put_string(rows, buffer_text(&symbol));
    put_string(rows, profile_text(profile, profile_module(profile, frame)->path));
    buffer_put_uint(rows, profile_module(profile, frame)->kind, 1);
    buffer_put_uint(rows, function->start, 8);
    *vector_at(&inserter->function_ids, frame) = set_content_id(rows, start);
}

static struct error *push_functions(struct inserter *inserter)
{
    const struct stack *stacks = inserter->batch->profile.stacks.items;
    inserter->table = "functions (id, symbol, module, kind, start)";
    vector_each (key, &inserter->batch->keys) {
        for (stack_id id = key->stack; id; id = stacks[id].caller)
            if (!*vector_at(&inserter->function_ids, stacks[id].frame))
                put_function(inserter, stacks[id].frame);
        TRY(end_row(inserter));
    }
    return send_rows(inserter);
}

static struct error *push_stacks(struct inserter *inserter)
{
    const struct stack *stacks = inserter->batch->profile.stacks.items;
    struct buffer *rows = &inserter->rows;
    inserter->table = "stacks (id, frames)";
    vector_each (key, &inserter->batch->keys) {
        if (*vector_at(&inserter->stack_ids, key->stack) || !key->stack)
            continue;
        size_t start = rows->count, depth = 0;
        for (stack_id id = key->stack; id; id = stacks[id].caller)
            depth++;
        buffer_put_uint(rows, 0, 8);
        buffer_put_uleb(rows, depth);
        for (stack_id id = key->stack; id; id = stacks[id].caller)
            buffer_put_uint(rows, inserter->function_ids.items[stacks[id].frame], 8);
        inserter->stack_ids.items[key->stack] = set_content_id(rows, start);
        TRY(end_row(inserter));
    }
    return send_rows(inserter);
}

/* A row's id leaves out its counts, host and labels, so a later push of the file replaces it. */
static void put_sample(struct inserter *inserter, const struct batch_key *key, const char *stop,
                       struct batch_counts counts)
{
    const struct batch *batch = inserter->batch;
    const struct profile *profile = &batch->profile;
    const struct thread *thread = &profile->threads.items[key->thread];
    const struct event *event = &profile->events.items[key->event];
    struct buffer *rows = &inserter->rows;
    size_t start = rows->count;
    buffer_put_uint(rows, 0, 8);
    put_string(rows, profile_text(profile, event->name));
    buffer_put_uint(rows, event->flags, 4);
    buffer_put_uint(rows, (uint32_t)thread->pid, 4);
    put_string(rows, profile_text(profile, thread->process_name));
    put_string(rows, profile_text(profile, thread->comm));
    put_string(rows, stop);
    buffer_put_uint(rows, *vector_at(&inserter->stack_ids, key->stack), 8);
    uint64_t id = set_content_id(rows, start) + key->event;
    memcpy(rows->items + start, &id, sizeof id);

    buffer_put_uint(rows, key->time, 4);
    buffer_put_uint(rows, batch->id, 8);
    put_string(rows, batch->series.host);
    buffer_put_uleb(rows, batch->series.labels.count);
    vector_each (label, &batch->series.labels)
        put_string(rows, *label);
    buffer_put_uint(rows, counts.samples, 8);
    buffer_put_uint(rows, counts.period, 8);
    buffer_put_uint(rows, counts.weight, 4);
}

static uint32_t first_step(const struct batch *batch)
{
    return batch->first_wall_ns / NS_PER_SECOND / BATCH_STEP_SECONDS * BATCH_STEP_SECONDS;
}

static struct error *push_samples(struct inserter *inserter)
{
    const struct batch *batch = inserter->batch;
    inserter->table = "samples (row_id, event, event_flags, pid, process, comm, stop, stack, time, "
                      "recording, host, labels, samples, period, weight)";
    for (size_t i = 0; i < batch->keys.count; i++) {
        put_sample(inserter, &batch->keys.items[i], stop_name(batch->keys.items[i].stop),
                   batch->counts.items[i]);
        TRY(end_row(inserter));
    }
    struct batch_key at_start = {.time = first_step(batch)};
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT && at_start.time; cause++) {
        OWNED_MEMORY char *stop = string_format(CLICKHOUSE_LOST "%s", loss_name(cause));
        if (batch->profile.losses[cause])
            put_sample(inserter, &at_start, stop,
                       (struct batch_counts){.samples = batch->profile.losses[cause], .weight = 1});
    }
    return send_rows(inserter);
}

static void put_other_labels_query(struct buffer *query, const char *database,
                                   const struct batch *batch)
{
    buffer_put_format(
        query,
        "SELECT sum(samples) FROM `%s`.samples FINAL WHERE time >= toDateTime(%" PRIu32
        ") AND recording = %" PRIu64 " AND stop NOT LIKE '" CLICKHOUSE_LOST
        "%%' AND NOT (length(labels) = %zu AND host = ",
        database, first_step(batch), batch->id, batch->series.labels.count);
    clickhouse_put_literal(query, batch->series.host);
    vector_each (label, &batch->series.labels) {
        buffer_put_text(query, " AND has(labels, ");
        clickhouse_put_literal(query, *label);
        buffer_put_text(query, ")");
    }
    buffer_put_text(query, ") FORMAT RowBinary");
}

/* The answer is left empty where there is no table yet, or no right to read it. */
static struct error *ask_if_allowed(const struct server *server, const struct buffer *query,
                                    struct buffer *answer)
{
    OWNED(error)
    struct error *error =
        server_post(server, &(struct request){.target = "/", .body = buffer_span(query)}, answer);
    if (error)
        answer->count = 0;
    /* The insert reports any other refusal. */
    return error && !error->code ? MOVE(error) : NULL;
}

/* The row with more samples wins, so a prefix would change the labels of only some rows. */
static struct error *check_longer_copy(const struct server *server, const struct batch *batch)
{
    SCOPED(buffer) struct buffer query = {0}, answer = {0};
    put_other_labels_query(&query, server->path, batch);
    TRY(ask_if_allowed(server, &query, &answer));
    struct cursor row = cursor_over(buffer_span(&answer));
    uint64_t stored = cursor_u64(&row), own = 0;
    vector_each (counts, &batch->counts)
        own += counts->samples;
    if (answer.count == sizeof stored && stored > own)
        return error_usage("a longer copy of it was pushed with other labels: push that one");
    return NULL;
}

/*
 * Only a row with the same stack is replaced. Of two copies that are named alike, the longer has
 * all stacks of the shorter.
 */
static struct error *check_same_stacks(const struct inserter *inserter)
{
    SCOPED(buffer) struct buffer query = {0}, answer = {0};
    buffer_put_format(&query,
                      "SELECT DISTINCT stack FROM `%s`.samples WHERE time >= toDateTime(%" PRIu32
                      ") AND recording = %" PRIu64 " AND stack != 0 FORMAT RowBinary",
                      inserter->server->path, first_step(inserter->batch), inserter->batch->id);
    TRY(ask_if_allowed(inserter->server, &query, &answer));
    SCOPED(map) struct map is_own = {0};
    vector_each (id, &inserter->stack_ids)
        map_set(&is_own, *id, *id != 0);
    size_t stored = 0, shared = 0;
    for (struct cursor rows = cursor_over(buffer_span(&answer)); rows.left >= 8; stored++)
        shared += map_get(&is_own, cursor_u64(&rows));
    if (shared < stored && shared < is_own.count)
        return error_usage("it was pushed before with other frames, and would count twice: use "
                           "--lines and the binaries as then, or delete recording %" PRIu64,
                           inserter->batch->id);
    return NULL;
}

/* In this order, so that a reader never finds a sample without its stack. */
struct error *clickhouse_push(const struct server *server, const struct batch *batch)
{
    SCOPED(inserter) struct inserter inserter = {.server = server, .batch = batch};
    if (!batch->file_samples)
        return NULL;
    TRY(check_longer_copy(server, batch));
    TRY(push_functions(&inserter));
    TRY(push_stacks(&inserter));
    TRY(check_same_stacks(&inserter));
    return push_samples(&inserter);
}
