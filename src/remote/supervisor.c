#include "remote/supervisor.h"

#include "base/file.h"
#include "os/launch.h"
#include "remote/pipe_feed.h"
#include "remote/remote_job.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

enum { APP_RECHECK_MS = 10, STATUS_SIGNALLED = 128 };
enum stream_id {
    STREAM_RESULT,
    STREAM_READY,
    STREAM_STDOUT,
    STREAM_STDERR,
    STREAM_ACKS,
    STREAM_COUNT
};

/* On a slow link a talkative command has to wait long before the recording does. */
static const struct {
    enum message_type type;
    size_t max_backlog;
} stream_kinds[STREAM_COUNT] = {
    [STREAM_RESULT] = {.type = MESSAGE_RESULT, .max_backlog = 16 << 20},
    [STREAM_READY] = {.type = MESSAGE_READY, .max_backlog = SIZE_MAX},
    [STREAM_STDOUT] = {.type = MESSAGE_STDOUT, .max_backlog = 256 << 10},
    [STREAM_STDERR] = {.type = MESSAGE_STDERR, .max_backlog = 256 << 10},
    [STREAM_ACKS] = {.type = MESSAGE_ACKS, .max_backlog = SIZE_MAX}};

/*
 * A file of the host's. The child opens it through our /proc, so its command inherits nothing.
 * It is a pipe, as Android's SELinux policy does not let a memfd be opened in that way.
 */
struct stand_in {
    int fd;
    char *path;
    const char *name;
};

struct supervisor {
    struct link *link;
    int signals;
    struct app_starter *starter;
    struct remote_job job;
    struct launch *launch;
    int stop_signal;
    int streams[STREAM_COUNT];
    struct stand_in result, config, control, acks;
    struct pipe_feed input, config_text, commands;
    char *simpleperf_path; /* its output, which must be a file; NULL if the child is a Sonde */
    uint8_t *block;
};

static void stand_in_init(struct stand_in *file, int fd, const char *name)
{
    *file = (struct stand_in){
        .fd = fd, .path = string_format("/proc/%d/fd/%d", getpid(), fd), .name = name};
}

static void stand_in_deinit(struct stand_in *file)
{
    if (file->path)
        close(file->fd);
    free(file->path);
}

static void supervisor_deinit(struct supervisor *supervisor)
{
    launch_destroy(supervisor->launch);
    for (size_t i = 0; i < STREAM_COUNT; i++)
        fd_cleanup(&supervisor->streams[i]);
    pipe_feed_deinit(&supervisor->input);
    pipe_feed_deinit(&supervisor->config_text);
    pipe_feed_deinit(&supervisor->commands);
    stand_in_deinit(&supervisor->control);
    stand_in_deinit(&supervisor->acks);
    stand_in_deinit(&supervisor->result);
    stand_in_deinit(&supervisor->config);
    remote_job_deinit(&supervisor->job);
    if (supervisor->simpleperf_path)
        unlink(supervisor->simpleperf_path);
    free(supervisor->simpleperf_path);
    free(supervisor->block);
}

static void stop(struct supervisor *supervisor, int number)
{
    supervisor->stop_signal = number;
    if (supervisor->launch && !launch_has_ended(supervisor->launch))
        kill(launch_pid(supervisor->launch), number);
}

static void obey(struct supervisor *supervisor, const struct message *message)
{
    int byte = message->bytes.size ? message->bytes.bytes[0] : 0;
    if (message->type == MESSAGE_STOP) {
        /* A child that is still starting would lose a signal that it inherits as ignored. */
        bool takes_interrupt = !signals_ignores(supervisor->job.signals, SIGINT);
        stop(supervisor, byte == SIGINT && takes_interrupt ? SIGINT : SIGTERM);
    } else if (message->type == MESSAGE_SIGNAL && supervisor->launch) {
        launch_signal_group(supervisor->launch, byte);
    } else if (message->type == MESSAGE_CLOSE) {
        fd_cleanup(&supervisor->streams[byte == MESSAGE_STDOUT ? STREAM_STDOUT : STREAM_STDERR]);
    } else if (message->type == MESSAGE_COMMANDS) {
        buffer_put(&supervisor->commands.unwritten, message->bytes.bytes, message->bytes.size);
    } else if (message->type == MESSAGE_INPUT) {
        buffer_put(&supervisor->input.unwritten, message->bytes.bytes, message->bytes.size);
        supervisor->input.has_ended = !message->bytes.size;
    }
}

static struct error *take_requests(struct supervisor *supervisor)
{
    for (struct message message; link_next(supervisor->link, &message);)
        obey(supervisor, &message);
    int number = signals_take(supervisor->signals).signal;
    if (number == SIGHUP)
        return error_new("the agent was hung up on");
    if (number)
        stop(supervisor, number);
    return NULL;
}

static struct error *wait_for_app(struct supervisor *supervisor, char **pids)
{
    const char *app = supervisor->job.app;
    for (bool is_said = false; !(*pids = app_find_pids(app, !supervisor->simpleperf_path));
         is_said = true) {
        if (!is_said) {
            OWNED_MEMORY char *notice = string_format("waiting for %s to start", app);
            link_send(supervisor->link, MESSAGE_NOTICE, notice, strlen(notice));
            app_starter_request(supervisor->starter);
        }
        TRY(take_requests(supervisor));
        if (supervisor->stop_signal)
            return error_new("stopped before %s had started", app);
        struct pollfd reported = {supervisor->starter->report_fd, POLLIN};
        TRY(link_wait(supervisor->link, &reported, 1, APP_RECHECK_MS));
        OWNED_MEMORY char *report =
            reported.revents ? app_starter_read_report(supervisor->starter) : NULL;
        if (report)
            link_send(supervisor->link, MESSAGE_NOTICE, report, strlen(report));
    }
    return NULL;
}

/* Our end, which does not block, goes to @p ours. Returns the child's, or -1. */
static int make_pipe(int *ours, bool do_we_write)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *ours = ends[do_we_write];
    fcntl(*ours, F_SETFL, O_NONBLOCK);
    return ends[!do_we_write];
}

static struct error *make_stand_ins(struct supervisor *supervisor)
{
    const struct remote_job *job = &supervisor->job;
    if (*job->result_name && !supervisor->simpleperf_path) {
        int fd = make_pipe(&supervisor->streams[STREAM_RESULT], false);
        if (fd < 0)
            return error_errno("cannot make a pipe");
        stand_in_init(&supervisor->result, fd, job->result_name);
    }
    if (*job->config_name) {
        struct pipe_feed *text = &supervisor->config_text;
        int fd = make_pipe(&text->fd, true);
        if (fd < 0)
            return error_errno("cannot make a pipe");
        stand_in_init(&supervisor->config, fd, job->config_name);
        buffer_put_text(&text->unwritten, job->config);
        text->has_ended = true;
    }
    if (job->takes_commands) {
        stand_in_init(&supervisor->control, make_pipe(&supervisor->commands.fd, true), NULL);
        stand_in_init(&supervisor->acks, make_pipe(&supervisor->streams[STREAM_ACKS], false), NULL);
        if (supervisor->control.fd < 0 || supervisor->acks.fd < 0)
            return error_errno("cannot make a pipe");
    }
    return NULL;
}

/* A launch inherits descriptors 0 to 2, so they are the pipes for a moment. */
static struct error *launch_on_pipes(struct supervisor *supervisor, char *const *argv)
{
    OWNED_FD int input = make_pipe(&supervisor->input.fd, true);
    OWNED_FD int output = make_pipe(&supervisor->streams[STREAM_STDOUT], false);
    OWNED_FD int errors = make_pipe(&supervisor->streams[STREAM_STDERR], false);
    if (input < 0 || output < 0 || errors < 0)
        return error_errno("cannot make a pipe");
    int theirs[] = {input, output, errors}, ours[ARRAY_COUNT(theirs)];
    for (size_t fd = 0; fd < ARRAY_COUNT(theirs); fd++) {
        ours[fd] = fcntl(fd, F_DUPFD_CLOEXEC, ARRAY_COUNT(theirs));
        dup2(theirs[fd], fd);
    }
    struct error *error =
        launch_create(&(struct launch_settings){.argv = argv, .signals = &supervisor->job.signals},
                      &supervisor->launch);
    for (size_t fd = 0; fd < ARRAY_COUNT(theirs); fd++) {
        dup2(ours[fd], fd);
        close(ours[fd]);
    }
    return error ? error : launch_release(supervisor->launch);
}

static struct error *start_child(struct supervisor *supervisor)
{
    const struct remote_job *job = &supervisor->job;
    OWNED_MEMORY char *pids = NULL, *own = realpath("/proc/self/exe", NULL);
    if (strcmp(job->command, SIMPLEPERF_JOB) == 0) {
        if (!own)
            return error_errno("cannot find the agent's directory");
        supervisor->simpleperf_path =
            string_format("%.*s/perf-%d.data", (int)(strrchr(own, '/') - own), own, getpid());
    }
    if (*job->app)
        TRY(wait_for_app(supervisor, &pids));
    TRY(make_stand_ins(supervisor));
    OWNED_FD int ready = -1;
    if (job->wants_readiness) {
        ready = make_pipe(&supervisor->streams[STREAM_READY], false);
        if (fcntl(ready, F_SETFD, 0) < 0)
            return error_errno("cannot make a pipe");
    }
    OWNED_MEMORY char *ready_text = ready < 0 ? NULL : string_format("%d", ready);
    OWNED_MEMORY char *control =
        job->takes_commands
            ? string_format("fifo:%s,%s", supervisor->control.path, supervisor->acks.path)
            : NULL;
    const char *const for_sonde[][2] = {{own ? own : "/proc/self/exe", job->command},
                                        {"-o", supervisor->result.path},
                                        {"--config", supervisor->config.path},
                                        {"--ready-fd", ready_text},
                                        {"--control", control},
                                        {"-p", pids},
                                        {"--follow-app", pids ? job->app : NULL}};
    const char *const for_simpleperf[ARRAY_COUNT(for_sonde)][2] = {
        {"simpleperf", "record"},
        {"--app", job->app},
        {"-o", supervisor->simpleperf_path},
        {"--start_profiling_fd", ready_text}};
    OWNED_VECTOR VECTOR(const char *) argv = {0};
    for (size_t i = 0; i < ARRAY_COUNT(for_sonde); i++) {
        const char *const *added = supervisor->simpleperf_path ? for_simpleperf[i] : for_sonde[i];
        if (!added[1])
            continue;
        vector_push(&argv, added[0]);
        vector_push(&argv, added[1]);
    }
    vector_each (word, &job->words)
        vector_push(&argv, *word);
    vector_push(&argv, NULL);
    return launch_on_pipes(supervisor, (char *const *)argv.items);
}

/* The child writes a message at once, and a read takes the whole pipe, so no path is ever split. */
static void rename_stand_in(const struct stand_in *file, struct buffer *text)
{
    if (file->path)
        remote_job_replace_name(text, file->path, file->name);
}

/* False if the pipe is now empty. */
static bool forward(struct supervisor *supervisor, enum stream_id id)
{
    ssize_t got = read(supervisor->streams[id], supervisor->block, LINK_BLOCK);
    if (!got)
        fd_cleanup(&supervisor->streams[id]);
    if (got <= 0)
        return false;
    SCOPED(buffer) struct buffer bytes = {0};
    buffer_put(&bytes, supervisor->block, got);
    if (id == STREAM_STDERR) {
        rename_stand_in(&supervisor->result, &bytes);
        rename_stand_in(&supervisor->config, &bytes);
    }
    link_send(supervisor->link, stream_kinds[id].type, bytes.items, bytes.count);
    return got == LINK_BLOCK;
}

static struct error *step(struct supervisor *supervisor)
{
    TRY(take_requests(supervisor));
    if (pipe_feed_write(&supervisor->input))
        link_send(supervisor->link, MESSAGE_INPUT_TAKEN, NULL, 0);
    pipe_feed_write(&supervisor->config_text);
    pipe_feed_write(&supervisor->commands);
    struct pollfd fds[STREAM_COUNT + 5] = {[STREAM_COUNT] = {supervisor->signals, POLLIN},
                                           {launch_fd(supervisor->launch), POLLIN},
                                           pipe_feed_pollfd(&supervisor->input),
                                           pipe_feed_pollfd(&supervisor->config_text),
                                           pipe_feed_pollfd(&supervisor->commands)};
    size_t backlog = link_backlog(supervisor->link);
    for (size_t id = 0; id < STREAM_COUNT; id++)
        fds[id] = (struct pollfd){
            backlog < stream_kinds[id].max_backlog ? supervisor->streams[id] : -1, POLLIN};
    /* A stop may have reaped the child, which leaves nothing to wake us. */
    TRY(link_wait(supervisor->link, fds, ARRAY_COUNT(fds),
                  launch_has_ended(supervisor->launch) ? 0 : -1));
    /* A file has its header when the start is announced, and a snapshot is whole at its ack. */
    bool announces = fds[STREAM_READY].revents || fds[STREAM_ACKS].revents;
    while (announces && forward(supervisor, STREAM_RESULT))
        continue;
    for (size_t id = 0; id < STREAM_COUNT; id++)
        if (fds[id].revents)
            forward(supervisor, id);
    return NULL;
}

static struct error *send_simpleperf_file(struct supervisor *supervisor)
{
    OWNED_FD int fd = open(supervisor->simpleperf_path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno("cannot open what simpleperf has recorded");
    for (;;) {
        bool has_room = link_backlog(supervisor->link) < stream_kinds[STREAM_RESULT].max_backlog;
        ssize_t got = has_room ? read(fd, supervisor->block, LINK_BLOCK) : 0;
        if (has_room && got <= 0)
            return got ? error_errno("cannot read what simpleperf has recorded") : NULL;
        if (got)
            link_send(supervisor->link, MESSAGE_RESULT, supervisor->block, got);
        TRY(link_wait(supervisor->link, NULL, 0, has_room ? 0 : -1));
    }
}

struct error *supervise(struct link *link, int signals, struct app_starter *starter,
                        struct span request, int *status)
{
    OWNED_MEMORY uint8_t *kept = memory_copy(request.bytes, request.size);
    SCOPED(supervisor)
    struct supervisor supervisor = {.link = link,
                                    .signals = signals,
                                    .starter = starter,
                                    .streams = {-1, -1, -1, -1, -1},
                                    .input.fd = -1,
                                    .config_text.fd = -1,
                                    .commands.fd = -1,
                                    .block = memory_new(LINK_BLOCK, 1)};
    if (!remote_job_decode(&supervisor.job, (struct span){kept, request.size}))
        return error_new("the agent was sent a damaged request");
    TRY(start_child(&supervisor));
    OWNED(error) struct error *error = NULL;
    while (!error && !launch_has_ended(supervisor.launch))
        error = step(&supervisor);
    *status = launch_status(supervisor.launch);
    /* A child that was killed could not end what it had started. */
    if (error || *status > STATUS_SIGNALLED)
        launch_end(supervisor.launch, (struct stop_request){0});
    /* A daemon that the command left behind may hold a pipe open, so there is no waiting. */
    for (size_t id = 0; id < STREAM_COUNT; id++)
        for (int blocks = 0; blocks < 8 && forward(&supervisor, id); blocks++)
            continue;
    if (!error && !*status && supervisor.simpleperf_path)
        return send_simpleperf_file(&supervisor);
    return MOVE(error);
}
