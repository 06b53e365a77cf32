#include "base/json.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "fleet/clickhouse.h"
#include "fleet/protocols.h"

struct push_options {
    const char *url;
    struct batch_settings batch;
    char *host_label;
    bool force, json;
};

struct push_result {
    bool has_sent, may_pass;
};

static struct error *parse_label(const char *text, void *target)
{
    TRY(label_check(text));
    vector_push((label_list *)target, text);
    return NULL;
}

static struct error *parse_host(const char *text, void *target)
{
    char **label = target;
    free(*label);
    *label = string_format("host=%s", text);
    return NULL;
}

#define AT(field) offsetof(struct push_options, field)

static const struct option_spec specs[] = {
    {"to", 0, "URL", option_text, AT(url),
     "clickhouse://HOST/DB, pyroscope://HOST or otlp://HOST; +https for TLS"},
    {"label", 'l', "KEY=VALUE", parse_label, AT(batch.labels),
     "add a label, or replace the recording's"},
    {"host", 0, "NAME", parse_host, AT(host_label), "in place of the host that made the recording"},
    {"lines", 0, NULL, option_flag, AT(batch.wants_lines),
     "with inlined frames and lines, from the binaries at hand"},
    {"symfs", 0, "DIR", option_text, AT(batch.symfs), "where --lines looks for them first"},
    {"force", 0, NULL, option_flag, AT(force),
     "send what Pyroscope or OTLP has under other labels"},
    {"json", 0, NULL, option_flag, AT(json),
     "print what became of each file, one JSON object a line"},
    {0},
};

static void push_options_deinit(void *settings)
{
    struct push_options *options = settings;
    vector_free(&options->batch.labels);
    free(options->host_label);
}

static struct error *push_file(const struct server *server, const struct push_options *options,
                               const char *path, struct push_result *result)
{
    SCOPED(batch) struct batch batch = {0};
    TRY(batch_init(&batch, path, &options->batch));
    struct error *error;
    if (server->kind == SERVER_CLICKHOUSE) {
        error = clickhouse_push(server, &batch);
        result->has_sent = !error && batch.file_samples;
    } else {
        error = pieces_push(protocol_of(server), server, &batch, options->force, &result->has_sent);
    }
    result->may_pass = error && server_error_may_pass(error);
    return error_wrap(error, "%s", path);
}

static struct error *check_push(struct call *call)
{
    const struct push_options *options = call->settings;
    if (!options->url || !call->operands.count)
        return error_usage("name a server with --to, and the recordings to push");
    if (options->batch.symfs && !options->batch.wants_lines)
        return error_usage("--symfs needs --lines");
    return NULL;
}

static struct error *run_push(struct call *call)
{
    struct push_options *options = call->settings;
    SCOPED(server) struct server server = {0};
    TRY(server_init(&server, options->url));
    if (*server.query)
        return error_usage("give labels with --label, not in the URL");
    if (options->host_label)
        vector_push(&options->batch.labels, options->host_label);

    for (char **path = call->operands.items; *path; path++) {
        struct push_result result = {0};
        OWNED(error) struct error *error = push_file(&server, options, *path, &result);
        if (error) {
            cli_say("%s", error->message);
            call->status = STATUS_FAILURE;
        } else if (!result.has_sent && !options->json) {
            cli_say("%s: nothing was sent, as it has no samples that the server lacks", *path);
        }
        if (options->json)
            json_write_line(json_pack("{so sb sb sb so}", "file", json_text(*path), "pushed",
                                      !error, "sent", result.has_sent, "retry", result.may_pass,
                                      "error", json_text(error ? error->message : NULL)),
                            stdout);
    }
    return NULL;
}

COMMAND({
    .name = "push",
    .summary = "send recordings to ClickHouse, Pyroscope or an OTLP receiver",
    .synopsis = "push --to URL [OPTIONS] FILE...",
    .examples = {{"push --to clickhouse://db:8123/profiles a.data", "to ClickHouse"},
                 {"push --to pyroscope://db:4040 a.data", "to Pyroscope"}},
    .groups = {{specs}},
    .max_operands = ANY_OPERANDS,
    .settings_size = sizeof(struct push_options),
    .deinit = push_options_deinit,
    .check = check_push,
    .run = run_push,
});
