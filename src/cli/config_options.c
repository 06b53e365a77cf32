#include "cli/config_options.h"

#include "base/file_guard.h"
#include "cli/cli.h"
#include "cli/record_options.h"
#include "config/text_proto.h"

#include <fcntl.h>

enum { NOT_GIVEN = -1, READ_BYTES = 64 * 1024 };

const struct option_spec config_options[] = {
    {"config", 0, "FILE", option_text, offsetof(struct config_options, path),
     "run the profilers of a Perfetto config, in text format", .role = OPTION_HOST_ONLY},
    {"check", 0, NULL, option_flag, offsetof(struct config_options, only_checks),
     "print the config's effective settings, and record nothing"},
    {0},
};

const char *config_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

struct error *config_read(const char *path, struct buffer *text)
{
    OWNED_FD int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0)
        file_guard_add_input(&status);
    while (text->count <= TEXT_PROTO_MAX_BYTES) {
        vector_reserve(text, text->count + READ_BYTES);
        ssize_t count = fd < 0 ? -1 : read(fd, text->items + text->count, READ_BYTES);
        if (count <= 0)
            return count ? error_errno("cannot read %s", config_name(path)) : NULL;
        text->count += count;
    }
    return NULL;
}

void config_unset_defaults(struct record_settings *settings)
{
    settings->call_graph = (enum call_graph)NOT_GIVEN;
    settings->clock = NOT_GIVEN;
}

static const char *replaced_option(const struct record_settings *settings)
{
    const struct scope *scope = &settings->scope;
    const struct {
        bool is_given;
        const char *name;
    } replaced[] = {
        {settings->events.count, "-e"},
        {settings->frequency, "-F"},
        {settings->period, "-c"},
        {settings->ring_pages, "-m"},
        {settings->call_graph != (enum call_graph)NOT_GIVEN, "--call-graph"},
        {settings->clock != NOT_GIVEN, "--clockid"},
        {settings->spans.count, "--span"},
        {settings->heap_interval, "--heap"},
        {settings->off_cpu, "--off-cpu"},
        {settings->engine == ENGINE_SIGNAL, "--engine signal"},
        {cpus_count(&settings->targets.cpus), "-C"},
        {scope->cmdlines.count, "--cmdline"},
        {scope->excluded_cmdlines.count, "--exclude-cmdline"},
        {scope->pids.count, "--pid"},
        {scope->excluded_pids.count, "--exclude-pid"},
        {scope->additional_cmdlines, "--additional-cmdlines"},
        {scope->shard_count, "--shards"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(replaced); i++)
        if (replaced[i].is_given)
            return replaced[i].name;
    return NULL;
}

struct error *config_check_options(const struct config_options *options,
                                   struct record_settings *settings)
{
    if (options->path && replaced_option(settings))
        return error_usage("--config and %s exclude each other: the config says what to sample",
                           replaced_option(settings));
    if (options->only_checks && !options->path)
        return error_usage("--check needs --config");
    if (settings->call_graph == (enum call_graph)NOT_GIVEN)
        settings->call_graph = record_settings_default().call_graph;
    if (settings->clock == NOT_GIVEN)
        settings->clock = record_settings_default().clock;
    return NULL;
}

struct error *config_load(const struct config_options *options, const struct record_settings *given,
                          struct config_plan *plan)
{
    SCOPED(buffer) struct buffer text = {0};
    TRY(config_read(options->path, &text));
    TRY(trace_config_parse(&plan->config, config_name(options->path), buffer_span(&text)));
    TRY(options->only_checks ? config_plan_override(plan, given) : config_plan_make(plan, given));
    vector_each (notice, &plan->config.notices)
        cli_say("%s", *notice);
    if (!options->only_checks)
        return NULL;
    text.count = 0;
    trace_config_describe(&plan->config, &text);
    fputs(buffer_text(&text), stdout);
    return cli_close_output(stdout, NULL);
}
