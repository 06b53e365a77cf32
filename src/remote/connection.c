#include "remote/connection.h"

#include "base/text.h"
#include "remote/agents.h"

/* The scripts need a POSIX shell, cat, chmod, mkdir, mv, rm and uname. */

#define ANSWER(text) "echo \"" ANSWER_PREFIX text "\"\n"

/* An agent proves to be whole by working out the digest of its own file. */
#define DEFINE_IS_AGENT                                                                            \
    "is_agent() { [ -f \"$1\" ] && [ -O \"$1\" ] && [ ! -L \"$1\" ] &&\n"                          \
    "  [ \"$(\"$1\" agent --digest </dev/null)\" = \"$digest\" ]; }\n"

/* Android lets no program into a profileable app but its own simpleperf and traced_perf. */
#define PROFILEABLE_REMEDY "use --sudo, or if it is profileable, record --simpleperf"

// clang-format off
static const char identify_script[] =
    "while read -r key uid rest && [ \"$key\" != Uid: ]; do :; done </proc/self/status\n"
    ANSWER("$(uname -m)");

/* Takes the digest and one more place to try. Sets $agent, and answers with it if it is missing. */
static const char locate_script[] =
    "digest=%s; found=none\n"
    DEFINE_IS_AGENT
    "can_run_in() { echo exit >\"$1/.$$\" && chmod 700 \"$1/.$$\" && \"$1/.$$\"\n"
    "  set -- \"$1\" $?; rm -f \"$1/.$$\"; return \"$2\"; }\n"
    "for base in \"$TMPDIR\" %s /tmp /var/tmp \"$HOME\"; do\n"
    "  case $base in /*) ;; *) continue;; esac\n"
    "  place=$base/.sonde-$uid; agent=$place/" AGENT_FILE_PREFIX "$digest\n"
    "  [ -e \"$place\" ] || mkdir -m 700 \"$place\"\n"
    "  [ ! -L \"$place\" ] && [ -d \"$place\" ] && [ -O \"$place\" ] && chmod 700 \"$place\" ||\n"
    "    continue\n"
    "  if is_agent \"$agent\"; then found=present; break; fi\n"
    "  if can_run_in \"$place\"; then found=$agent; break; fi\n"
    "done 2>/dev/null\n"
    ANSWER("$found");

/* Takes the digest and the path. Reads the agent from its input. */
#define RECEIVE_SCRIPT \
    "digest=%s; agent=%s; part=$agent.$$\n" \
    DEFINE_IS_AGENT \
    "trap '' HUP PIPE\n" \
    "receive() { cat >\"$part\" && chmod 700 \"$part\" && is_agent \"$part\" &&\n" \
    "  mv -f \"$part\" \"$agent\" || { rm -f \"$part\"; exit 1; }; }\n"

static const char upload_script[] =
    RECEIVE_SCRIPT ANSWER("") "receive\n" ANSWER("") "exit";

/* An app may run only files in its own directory, which is where run-as starts. */
static const char app_copy_script[] =
    RECEIVE_SCRIPT
    "is_agent \"$agent\" 2>/dev/null && exit\n"
    "[ -d .sonde ] || mkdir -m 700 .sonde\n"
    "receive";

/* Takes the agent's options, the package, the script above and the copy's path. */
static const char app_start_script[] =
    "options='%s'; package=%s\n"
    "if [ \"$uid\" != 0 ] && command -v run-as >/dev/null; then\n"
    "  said=$(cat \"$agent\" 2>/dev/null | run-as \"$package\" sh -c %s 2>&1) || {\n"
    "    case $said in *'not debuggable'*) said=\"$said; " PROFILEABLE_REMEDY "\";; esac\n"
    "    echo \"$said\" >&2; exit 1; }\n"
    "  exec \"$agent\" agent $options -- run-as \"$package\" %s agent ${options%%--prepare}\n"
    "fi\n"
    "exec \"$agent\" agent $options";

/*
 * Android has no sudo, and two kinds of su, which both take this call. That of debuggable builds
 * runs the words after the user. Magisk's ignores those, and gives the text after -c to a shell.
 */
static const char sudo_start_script[] =
    "options='%s'\n"
    "if [ \"$uid\" = 0 ]; then exec \"$agent\" agent $options\n"
    "elif command -v sudo >/dev/null; then exec sudo -n \"$agent\" agent $options\n"
    "elif command -v getprop >/dev/null && command -v su >/dev/null; then\n"
    "  case $agent in *\\'*) echo \"--sudo: su cannot be given $agent\" >&2; exit 1;; esac\n"
    "  exec su 0 sh -c \"exec '$agent' agent $options\"\n"
    "fi\n"
    "echo '--sudo: the target has no sudo' >&2; exit 1";
// clang-format on

/* Over a connection of its own, since only the end of its input ends `cat`. */
static struct error *upload(const struct client_settings *settings, const struct agent_file *agent,
                            const char *path)
{
    OWNED(client) struct client *client = NULL;
    TRY(client_open(settings, &client));
    OWNED_MEMORY char *quoted = shell_quote(path);
    OWNED_MEMORY char *script = string_format(upload_script, agent->digest, quoted);
    OWNED_MEMORY char *waiting = NULL;
    OWNED_MEMORY char *stored = NULL;
    TRY(client_ask(client, script, &waiting));
    TRY(client_finish_with(client, agent->file.span, &stored));
    client_hang_up(client);
    return NULL;
}

static struct error *bring_agent(struct client *client, const struct client_settings *settings,
                                 const struct connection_hooks *hooks, struct agent_file *agent)
{
    OWNED_MEMORY char *machine = NULL;
    TRY(client_ask(client, identify_script, &machine));
    TRY(agent_file_find(agent, machine));
    bool is_adb = settings->address->transport == TRANSPORT_ADB;
    OWNED_MEMORY char *script =
        string_format(locate_script, agent->digest, is_adb ? "/data/local/tmp" : "");
    OWNED_MEMORY char *found = NULL;
    TRY(client_ask(client, script, &found));
    if (strcmp(found, "present") == 0)
        return NULL;
    if (*found != '/')
        return error_new("no directory there can hold and run the agent; tried $TMPDIR, %s/tmp, "
                         "/var/tmp and $HOME",
                         is_adb ? "/data/local/tmp, " : "");
    OWNED_MEMORY char *line =
        string_format("uploading the %s agent (%.1f MB)", machine, agent->file.span.size / 1e6);
    hooks->progress(line);
    return error_wrap(upload(settings, agent, found), "cannot upload the agent");
}

static char *start_script(const struct remote_settings *settings, uint64_t silence_ns,
                          const char *digest)
{
    bool starts_app = settings->app && !settings->no_start;
    OWNED_MEMORY char *options =
        string_format("--silence %.3f %s%s %s", (double)silence_ns / NS_PER_SECOND,
                      starts_app ? "--start-app=" : "", starts_app ? settings->app : "",
                      settings->prepare ? "--prepare" : "");
    if (settings->sudo)
        return string_format(sudo_start_script, options);
    if (!settings->app || settings->by_simpleperf)
        return string_format("exec \"$agent\" agent %s", options);
    OWNED_MEMORY char *copy = string_format("./.sonde/" AGENT_FILE_PREFIX "%s", digest);
    OWNED_MEMORY char *script = string_format(app_copy_script, digest, copy);
    OWNED_MEMORY char *quoted = shell_quote(script);
    return string_format(app_start_script, options, settings->app, quoted, copy);
}

static struct error *start_agent(struct connection *connection,
                                 const struct remote_settings *settings,
                                 const struct connection_hooks *hooks)
{
    struct client_settings client = {
        .address = &settings->address, .signals = hooks->signals, .say = hooks->say};
    TRY(client_open(&client, &connection->client));
    SCOPED(agent_file) struct agent_file agent = {0};
    TRY(bring_agent(connection->client, &client, hooks, &agent));
    uint64_t silence_ns = settings->silence_ns ? settings->silence_ns : DEFAULT_SILENCE_NS;
    OWNED_MEMORY char *script = start_script(settings, silence_ns, agent.digest);
    OWNED_MEMORY char *version = NULL;
    TRY(client_ask(connection->client, script, &version));
    if (strcmp(version, SONDE_VERSION) != 0)
        return error_new("the agent is of version %s, not " SONDE_VERSION "; run 'make agents'",
                         version);
    return link_create(client_read_fd(connection->client), client_write_fd(connection->client),
                       silence_ns, &connection->link);
}

struct error *connection_open(struct connection *connection, const struct remote_settings *settings,
                              const struct connection_hooks *hooks)
{
    return error_wrap(start_agent(connection, settings, hooks), "%s", settings->address.url);
}

struct error *connection_lost(struct connection *connection, struct error *cause)
{
    if (!cause)
        return NULL;
    struct error *error = client_failure(connection->client, cause->message);
    error_destroy(cause);
    return error_wrap(error, "the connection was lost");
}

void connection_abandon(struct connection *connection)
{
    link_destroy(MOVE(connection->link));
    client_destroy(MOVE(connection->client));
}

void connection_deinit(struct connection *connection)
{
    if (connection->link && !link_is_lost(connection->link)) {
        link_destroy(MOVE(connection->link));
        client_hang_up(connection->client);
    }
    connection_abandon(connection);
}
