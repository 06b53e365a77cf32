/* The far end of --remote. Its standard input and output are the link; nobody calls it by hand. */
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/remote_options.h"
#include "os/launch.h"
#include "remote/agents.h"
#include "remote/files.h"
#include "remote/prepare.h"
#include "remote/supervisor.h"

#include <fcntl.h>

struct agent_command {
    uint64_t silence_ns, request_fd, report_fd;
    const char *app_to_start;
    bool prepare, digest;
};

#define AT(field) offsetof(struct agent_command, field)

static const struct option_spec specs[] = {
    {"digest", 0, NULL, option_flag, AT(digest), "print the digest of this program's file"},
    {"prepare", 0, NULL, option_flag, AT(prepare), "relax the limits on profiling meanwhile"},
    {"silence", 0, "SECONDS", option_seconds, AT(silence_ns), "when to give up on the host"},
    {"start-app", 0, "PACKAGE", option_text, AT(app_to_start), "start it if it does not run"},
    {"request-fd", 0, "FD", option_positive, AT(request_fd), "to the outer agent's starter"},
    {"report-fd", 0, "FD", option_positive, AT(report_fd), "from that starter"},
    {0},
};

static struct error *print_digest(void)
{
    SCOPED(agent_file) struct agent_file own = {0};
    TRY(agent_file_own(&own));
    puts(own.digest);
    return NULL;
}

static struct error *open_starter(const struct agent_command *command, struct app_starter *starter)
{
    if (!command->request_fd)
        return command->app_to_start ? app_starter_init(starter, command->app_to_start) : NULL;
    *starter = (struct app_starter){command->request_fd, command->report_fd};
    fcntl(starter->request_fd, F_SETFD, FD_CLOEXEC);
    fcntl(starter->report_fd, F_SETFD, FD_CLOEXEC);
    return NULL;
}

/* Under run-as the agent that has the link is another user's, who may not undo --prepare. */
static struct error *wait_for_inner_agent(char **words, const struct app_starter *starter,
                                          int *status)
{
    OWNED_VECTOR VECTOR(char *) argv = {0};
    while (*words)
        vector_push(&argv, *words++);
    OWNED_MEMORY char *request = string_format("--request-fd=%d", starter->request_fd);
    OWNED_MEMORY char *report = string_format("--report-fd=%d", starter->report_fd);
    if (starter->request_fd >= 0) {
        fcntl(starter->request_fd, F_SETFD, 0);
        fcntl(starter->report_fd, F_SETFD, 0);
        vector_push(&argv, request);
        vector_push(&argv, report);
    }
    vector_push(&argv, NULL);
    OWNED(launch) struct launch *launch = NULL;
    TRY(launch_create(&(struct launch_settings){.argv = argv.items}, &launch));
    TRY(launch_release(launch));
    while (!launch_has_ended(launch))
        poll(&(struct pollfd){launch_fd(launch), POLLIN}, 1, -1);
    *status = launch_status(launch);
    return NULL;
}

/* Nothing that the agent starts may inherit the link. */
static struct error *take_link_fds(int fds[2])
{
    OWNED_FD int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
        if ((fds[fd] = fcntl(fd, F_DUPFD_CLOEXEC, 3)) < 0 || dup2(nothing, fd) < 0)
            return error_errno("cannot take over the connection");
    return NULL;
}

/* Until the host hangs up, which is the one way in which a session ends well. */
static void serve(struct link *link, int signals, struct app_starter *starter,
                  struct preparation **preparation)
{
    while (!signals_take(signals).signal &&
           !error_discard(link_wait(link, &(struct pollfd){signals, POLLIN}, 1, -1))) {
        for (struct message message; link_next(link, &message);) {
            if (message.type == MESSAGE_DESCRIBE || message.type == MESSAGE_FETCH) {
                files_serve(link, &message);
            } else if (message.type == MESSAGE_RUN) {
                int status = 0;
                OWNED(error)
                struct error *error = supervise(link, signals, starter, message.bytes, &status);
                preparation_destroy(MOVE(*preparation));
                link_send_done(link, status, error);
            }
        }
    }
}

static void agent_command_init(void *settings)
{
    *(struct agent_command *)settings = (struct agent_command){.silence_ns = DEFAULT_SILENCE_NS};
}

static struct error *run_agent(struct call *call)
{
    const struct agent_command *command = call->settings;
    const struct operands *inner = &call->operands;
    if (command->digest)
        return print_digest();
    if (isatty(STDOUT_FILENO))
        return error_usage("the agent is started by --remote, and needs a connection without a "
                           "terminal");
    int fds[2] = {-1, -1};
    if (!inner->count)
        TRY(take_link_fds(fds));
    OWNED_FD int signals = -1;
    TRY(signals_watch(&signals));
    agents_prune();
    OWNED(preparation) struct preparation *preparation = NULL;
    if (command->prepare)
        TRY(preparation_create(remote_hooks(signals, true).say, &preparation));
    SCOPED(app_starter) struct app_starter starter = {-1, -1};
    TRY(open_starter(command, &starter));
    if (inner->count)
        return wait_for_inner_agent(inner->items, &starter, &call->status);

    dprintf(fds[STDOUT_FILENO], "\n" ANSWER_PREFIX SONDE_VERSION "\n");
    OWNED(link) struct link *link = NULL;
    TRY(link_create(fds[STDIN_FILENO], fds[STDOUT_FILENO], command->silence_ns, &link));
    serve(link, signals, &starter, &preparation);
    return NULL;
}

COMMAND({
    .name = "agent",
    .synopsis = "agent [OPTIONS] [-- INNER AGENT...]",
    .groups = {{specs}},
    .takes_command = true,
    .settings_size = sizeof(struct agent_command),
    .init = agent_command_init,
    .run = run_agent,
});
