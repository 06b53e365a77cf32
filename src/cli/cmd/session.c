#include "base/text.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/session_request.h"
#include "daemon/control.h"

enum action { ACTION_START, ACTION_STOP, ACTION_LIST };

struct session_command {
    enum action action;
    const char *socket_path;
    bool as_json;
    struct session_request wanted;
};

#define AT(field) offsetof(struct session_command, field)

static const struct option_spec specs[] = {
    {"socket", 0, "PATH", option_text, AT(socket_path), "where the daemon listens"},
    {"json", 0, NULL, option_flag, AT(as_json), "print the daemon's reply"},
    {0},
};

static void session_command_deinit(void *settings)
{
    session_request_deinit(&((struct session_command *)settings)->wanted);
}

static const char *text_at(json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static long long number_at(json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* It takes @p line. */
static void print_clean(char *line)
{
    OWNED_MEMORY char *owned = line;
    OWNED_MEMORY char *clean = text_clean(owned, TEXT_FOR_TERMINAL);
    puts(clean);
}

static void print_session(json_t *session)
{
    json_t *shard = json_object_get(session, "shard");
    OWNED_MEMORY char *shard_text =
        json_is_object(shard)
            ? string_format("%lld of %lld", number_at(shard, "chosen"), number_at(shard, "count"))
            : string_copy("-");
    const char *reason = text_at(session, "reason");
    print_clean(string_format("%-20s %-8s %12lld %8lld %6lld  %s%s%s", text_at(session, "name"),
                              text_at(session, "state"), number_at(session, "samples"),
                              number_at(session, "lost"), number_at(session, "files"), shard_text,
                              *reason ? "  " : "", reason));
}

static void print_list(json_t *reply)
{
    json_t *sessions = json_object_get(reply, "sessions"), *push = json_object_get(reply, "push");
    if (json_array_size(sessions))
        printf("%-20s %-8s %12s %8s %6s  %s\n", "NAME", "STATE", "SAMPLES", "LOST", "FILES",
               "SHARD");
    for (size_t i = 0; i < json_array_size(sessions); i++)
        print_session(json_array_get(sessions, i));
    if (!json_is_object(push))
        return;
    const char *error = text_at(push, "error");
    print_clean(string_format("files to push: %lld waiting, %lld refused, %lld dropped%s%s",
                              number_at(push, "waiting"), number_at(push, "refused"),
                              number_at(json_object_get(reply, "disk"), "dropped"),
                              *error ? "; " : "", error));
}

static struct error *check_session(struct call *call)
{
    static const char *const actions[] = {
        [ACTION_START] = "start", [ACTION_STOP] = "stop", [ACTION_LIST] = "list"};
    struct session_command *command = call->settings;
    struct session_request *wanted = &command->wanted;
    const struct operands *operands = &call->operands;
    if (!operands->count || !command->socket_path)
        return error_usage("say start, stop or list, and give the daemon's --socket");
    size_t action;
    TRY(option_choose(operands->items[0], CHOICES(actions), &action));
    command->action = action;
    if (operands->count > 1 + (action == ACTION_STOP))
        return error_usage("unexpected argument '%s'", operands->items[operands->count - 1]);
    if (action != ACTION_START && (wanted->config_path || session_request_has_details(wanted)))
        return error_usage("only 'session start' takes a config, a target or rotation");
    if (operands->count > 1)
        wanted->name = operands->items[1];
    return action == ACTION_STOP && !wanted->name ? error_usage("name the session to stop") : NULL;
}

static struct error *make_request(const struct session_command *command, json_t **out)
{
    if (command->action == ACTION_START)
        return session_request_make(&command->wanted, out);
    *out = command->action == ACTION_STOP
               ? json_pack("{ss so}", "command", "stop", "name", json_text(command->wanted.name))
               : json_pack("{ss}", "command", "list");
    return NULL;
}

static struct error *run_session_command(struct call *call)
{
    const struct session_command *command = call->settings;
    json_t *request = NULL;
    TRY(make_request(command, &request));
    json_auto_t *reply = NULL;
    TRY(control_call(command->socket_path, request, &reply));

    session_request_say_notices(reply);
    if (command->as_json)
        json_write_line(json_incref(reply), stdout);
    else if (command->action == ACTION_LIST)
        print_list(reply);
    json_t *session = json_object_get(reply, "session");
    if (strcmp(text_at(session, "state"), "failed") == 0)
        return error_new("the session failed: %s", text_at(session, "reason"));
    return cli_close_output(stdout, NULL);
}

COMMAND({
    .name = "session",
    .summary = "start, stop and list the daemon's sessions",
    .synopsis = "session start|stop|list --socket PATH [--config FILE --name NAME | NAME]",
    .examples = {{"session start --socket s --config cpu.cfg --name cpu", "begin to record"},
                 {"session list --socket s", "what runs"},
                 {"session stop --socket s cpu", "end it"}},
    .groups = {{specs}, {session_request_options, AT(wanted)}},
    .max_operands = 2,
    .settings_size = sizeof(struct session_command),
    .deinit = session_command_deinit,
    .check = check_session,
    .run = run_session_command,
});
