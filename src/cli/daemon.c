#include "daemon/daemon.h"

#include "cli/cli.h"
#include "cli/readiness.h"
#include "cli/session_request.h"
#include "fleet/pyroscope.h"
#include "kernel/signals.h"

#define DEFAULT_NAME "boot"

#define AT(field) offsetof(struct daemon_settings, field)

static const struct option_spec specs[] = {
    {"socket", 0, "PATH", option_text, AT(socket_path), "where to listen for 'sonde session'"},
    {"dir", 0, "DIR", option_text, AT(directory), "where the recordings go"},
    {"max-disk", 0, "SIZE", option_bytes, AT(max_disk_bytes),
     "the most that they take, pushed or not"},
    {"push", 0, "URL", option_text, AT(push_url), "push each closed file, as 'sonde push' does"},
    {"label", 0, "KEY=VALUE", option_text_each, AT(labels), "a label for what this run records"},
    {0},
};

static void daemon_settings_deinit(struct daemon_settings *settings)
{
    vector_free(&settings->labels);
}

static struct error *check_pushing(const struct daemon_settings *settings)
{
    vector_each (label, &settings->labels)
        TRY(error_wrap(label_check(*label), "--label"));
    if (!settings->push_url)
        return NULL;
    SCOPED(server) struct server server = {0};
    TRY(server_init(&server, settings->push_url));
    vector_each (label, &settings->labels)
        if (server.kind == SERVER_PYROSCOPE)
            TRY(error_wrap(pyroscope_check_value(strchr(*label, '=') + 1), "--label"));
    return *server.query ? error_usage("give labels with --label, not in the URL") : NULL;
}

static struct error *check_call(const struct daemon_settings *settings,
                                const struct session_request *first)
{
    if (!settings->socket_path || !settings->directory)
        return error_usage("the daemon needs --socket PATH and --dir DIR");
    TRY(check_pushing(settings));
    if (!first->config_path && session_request_has_details(first))
        return error_usage("a target or rotation is for a session, which needs --config");
    return NULL;
}

static struct error *run_daemon(int argc, char **argv, int *status)
{
    (void)status;
    static const struct usage usage = {"daemon --socket PATH --dir DIR [OPTIONS]"};
    SCOPED(daemon_settings)
    struct daemon_settings settings = {.max_disk_bytes = SPOOL_NO_LIMIT, .log = cli_say};
    SCOPED(session_request) struct session_request first = {DEFAULT_NAME};
    struct readiness readiness = {0};
    TRY(options_parse(argc, argv, &usage,
                      (struct option_group[]){{specs, &settings},
                                              {session_request_options, &first},
                                              {readiness_options, &readiness},
                                              {0}},
                      NULL));
    TRY(check_call(&settings, &first));
    json_auto_t *request = NULL, *reply = json_object();
    if (first.config_path)
        TRY(session_request_make(&first, &request));

    OWNED_FD int signals = -1;
    TRY(signals_watch(&signals));
    OWNED(daemon) struct daemon *daemon = NULL;
    TRY(daemon_create(&settings, &daemon));
    if (request)
        TRY(daemon_handle(daemon, request, reply));
    session_request_say_notices(reply);
    readiness_announce(&readiness);
    return daemon_run(daemon, signals);
}

COMMAND("daemon", "run sessions in the background, into rotated files", run_daemon);
