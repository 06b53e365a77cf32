#include "base/json.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/options.h"
#include "fleet/clickhouse.h"
#include "fleet/pyroscope.h"

struct push_options {
    const char *url, *host;
    label_list labels;
    bool json;
};

static struct error *parse_label(const char *text, void *target)
{
    struct push_options *options = target;
    TRY(label_check(text));
    if (text_starts_with(text, "host="))
        options->host = text + strlen("host=");
    else
        vector_push(&options->labels, text);
    return NULL;
}

#define AT(field) offsetof(struct push_options, field)

static const struct option_spec specs[] = {
    {"to", 0, "URL", option_text, AT(url),
     "clickhouse://HOST:PORT/DB or pyroscope://HOST:PORT; +https for TLS"},
    {"label", 'l', "KEY=VALUE", parse_label, 0, "add a label"},
    {"host", 0, "NAME", option_text, AT(host), "in place of the host that made the recording"},
    {"json", 0, NULL, option_flag, AT(json),
     "print what became of each file, one JSON object a line"},
    {0},
};

static void push_options_deinit(struct push_options *options)
{
    vector_free(&options->labels);
}

static struct error *push_file(const struct server *server, const struct push_options *options,
                               const char *path, bool *may_pass)
{
    SCOPED(batch) struct batch batch = {0};
    TRY(batch_init(&batch, path, options->host, &options->labels));
    struct error *error = server->kind == SERVER_CLICKHOUSE ? clickhouse_push(server, &batch)
                                                            : pyroscope_push(server, &batch);
    *may_pass = error && server_error_may_pass(error);
    return error_wrap(error, "%s", path);
}

static struct error *run_push(int argc, char **argv, int *status)
{
    static const struct usage usage = {"push --to URL [OPTIONS] FILE...", .most_operands = -1};
    SCOPED(push_options) struct push_options options = {0};
    struct operands files;
    TRY(options_parse(argc, argv, &usage, (struct option_group[]){{specs, &options}, {0}}, &files));
    if (!options.url || !files.count)
        return error_usage("name a server with --to, and the recordings to push");
    SCOPED(server) struct server server = {0};
    TRY(server_init(&server, options.url));
    if (*server.query)
        return error_usage("give labels with --label, not in the URL");

    for (char **path = files.items; *path; path++) {
        bool may_pass = false;
        OWNED(error) struct error *error = push_file(&server, &options, *path, &may_pass);
        if (error) {
            cli_say("%s", error->message);
            *status = STATUS_FAILURE;
        }
        if (options.json)
            json_write_line(json_pack("{so sb sb so}", "file", json_text(*path), "pushed", !error,
                                      "retry", may_pass, "error",
                                      json_text(error ? error->message : NULL)),
                            stdout);
    }
    return NULL;
}

COMMAND("push", "send recordings to ClickHouse or Pyroscope", run_push);
