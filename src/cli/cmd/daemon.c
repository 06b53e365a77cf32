#include "daemon/daemon.h"

#include "cli/cli.h"
#include "cli/command.h"
#include "cli/readiness.h"
#include "cli/session_request.h"
#include "fleet/protocols.h"
#include "os/signals.h"

#define DEFAULT_NAME "boot"

struct daemon_command {
    struct daemon_settings daemon;
    struct session_request first;
    struct readiness readiness;
};

#define AT(field) offsetof(struct daemon_command, field)

static const struct option_spec specs[] = {
    {"socket", 0, "PATH", option_text, AT(daemon.socket_path),
     "where to listen for 'sonde session'"},
    {"dir", 0, "DIR", option_text, AT(daemon.directory), "where the recordings go"},
    {"max-disk", 0, "SIZE", option_bytes, AT(daemon.max_disk_bytes),
     "the most that they take, pushed or not"},
    {"push", 0, "URL", option_text, AT(daemon.push_url),
     "push each closed file, as 'sonde push' does"},
    {"lines", 0, NULL, option_flag, AT(daemon.pushes_lines), "push inlined frames and lines too"},
    {"label", 0, "KEY=VALUE", option_text_each, AT(daemon.labels),
     "a label for what this run records"},
    {0},
};

static void daemon_command_init(void *settings)
{
    *(struct daemon_command *)settings = (struct daemon_command){
        .daemon = {.max_disk_bytes = SPOOL_NO_LIMIT, .log = cli_say}, .first.name = DEFAULT_NAME};
}

static void daemon_command_deinit(void *settings)
{
    struct daemon_command *command = settings;
    vector_free(&command->daemon.labels);
    session_request_deinit(&command->first);
}

static struct error *check_pushing(const struct daemon_settings *settings)
{
    vector_each (label, &settings->labels)
        TRY(error_wrap(label_check(*label), "--label"));
    if (!settings->push_url)
        return settings->pushes_lines ? error_usage("--lines needs --push") : NULL;
    SCOPED(server) struct server server = {0};
    TRY(server_init(&server, settings->push_url));
    const struct piece_protocol *protocol = protocol_of(&server);
    vector_each (label, &settings->labels)
        if (protocol && protocol->check_label)
            TRY(error_wrap(protocol->check_label(*label), "--label"));
    return *server.query ? error_usage("give labels with --label, not in the URL") : NULL;
}

static struct error *check_daemon(struct call *call)
{
    const struct daemon_command *command = call->settings;
    if (!command->daemon.socket_path || !command->daemon.directory)
        return error_usage("the daemon needs --socket PATH and --dir DIR");
    TRY(check_pushing(&command->daemon));
    if (!command->first.config_path && session_request_has_details(&command->first))
        return error_usage("a target or rotation is for a session, which needs --config");
    return NULL;
}

static struct error *run_daemon(struct call *call)
{
    const struct daemon_command *command = call->settings;
    json_auto_t *request = NULL, *reply = json_object();
    if (command->first.config_path)
        TRY(session_request_make(&command->first, &request));

    OWNED_FD int signals = -1;
    TRY(signals_watch(&signals));
    OWNED(daemon) struct daemon *daemon = NULL;
    TRY(daemon_create(&command->daemon, &daemon));
    if (request)
        TRY(daemon_handle(daemon, request, reply));
    session_request_say_notices(reply);
    readiness_announce(&command->readiness);
    return daemon_run(daemon, signals);
}

COMMAND({
    .name = "daemon",
    .summary = "run sessions in the background, into rotated files",
    .synopsis = "daemon --socket PATH --dir DIR [OPTIONS]",
    .examples = {{"daemon --socket s --dir recordings", "wait for sessions"},
                 {"daemon --socket s --dir recordings --config cpu.cfg --name cpu",
                  "start one at once"}},
    .groups = {{specs}, {session_request_options, AT(first)}, {readiness_options, AT(readiness)}},
    .settings_size = sizeof(struct daemon_command),
    .init = daemon_command_init,
    .deinit = daemon_command_deinit,
    .check = check_daemon,
    .run = run_daemon,
});
