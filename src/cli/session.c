#include "base/text.h"
#include "cli/cli.h"
#include "cli/session_request.h"
#include "daemon/control.h"

struct session_command {
    const char *socket_path;
    bool as_json;
};

static const struct option_spec specs[] = {
    {"socket", 0, "PATH", option_text, offsetof(struct session_command, socket_path),
     "where the daemon listens"},
    {"json", 0, NULL, option_flag, offsetof(struct session_command, as_json),
     "print the daemon's reply"},
    {0},
};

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

enum action { ACTION_START, ACTION_STOP, ACTION_LIST };

static struct error *make_request(enum action action, const struct session_request *wanted,
                                  const struct operands *operands, json_t **out)
{
    if (operands->count > 1 + (action == ACTION_STOP))
        return error_usage("unexpected argument '%s'", operands->items[operands->count - 1]);
    if (action == ACTION_START)
        return session_request_make(wanted, out);
    if (wanted->config_path || session_request_has_details(wanted))
        return error_usage("only 'session start' takes a config, a target or rotation");
    const char *name = operands->count > 1 ? operands->items[1] : wanted->name;
    if (action == ACTION_STOP && !name)
        return error_usage("name the session to stop");
    *out = action == ACTION_STOP ? json_pack("{ss so}", "command", "stop", "name", json_text(name))
                                 : json_pack("{ss}", "command", "list");
    return NULL;
}

static struct error *run_session_command(int argc, char **argv, int *status)
{
    (void)status;
    static const char *const actions[] = {"start", "stop", "list"};
    static const struct usage usage = {
        "session start|stop|list --socket PATH [--config FILE --name NAME | NAME]",
        .most_operands = 2};
    struct session_command command = {0};
    SCOPED(session_request) struct session_request wanted = {0};
    struct operands operands;
    TRY(options_parse(
        argc, argv, &usage,
        (struct option_group[]){{specs, &command}, {session_request_options, &wanted}, {0}},
        &operands));
    if (!operands.count || !command.socket_path)
        return error_usage("say start, stop or list, and give the daemon's --socket");
    size_t action;
    TRY(option_choose(operands.items[0], actions, ARRAY_COUNT(actions), &action));
    json_t *request = NULL;
    TRY(make_request(action, &wanted, &operands, &request));
    json_auto_t *reply = NULL;
    TRY(control_call(command.socket_path, request, &reply));

    session_request_say_notices(reply);
    if (command.as_json)
        json_write_line(json_incref(reply), stdout);
    else if (action == ACTION_LIST)
        print_list(reply);
    json_t *session = json_object_get(reply, "session");
    if (strcmp(text_at(session, "state"), "failed") == 0)
        return error_new("the session failed: %s", text_at(session, "reason"));
    return cli_close_output(stdout, NULL);
}

COMMAND("session", "start, stop and list the daemon's sessions", run_session_command);
