#include "daemon/daemon.h"

#include "base/clock.h"
#include "daemon/control.h"
#include "daemon/job.h"

enum {
    MAX_RUNNING = 32,
    MAX_JOBS = 64,
};

struct daemon {
    const struct daemon_settings *settings;
    struct code_registry registry;
    struct spool *spool;
    struct control *control;
    struct pusher pusher;
    VECTOR(struct job *) jobs; /* in the order of their starts, with those that ended */
    bool has_cached_state;
};

static size_t count_running(const struct daemon *daemon)
{
    size_t count = 0;
    vector_each (job, &daemon->jobs)
        count += (*job)->session != NULL;
    return count;
}

static struct job **find_job(struct daemon *daemon, json_t *request)
{
    const char *name = json_string_value(json_object_get(request, "name"));
    vector_each (job, &daemon->jobs)
        if (name && strcmp((*job)->name, name) == 0)
            return job;
    return NULL;
}

static void remove_job(struct daemon *daemon, struct job **job)
{
    job_destroy(*job);
    memmove(job, job + 1, (daemon->jobs.items + --daemon->jobs.count - job) * sizeof(struct job *));
}

static struct error *start_job(struct daemon *daemon, json_t *request, json_t *reply)
{
    struct job **earlier = find_job(daemon, request), *job;
    if (earlier && (*earlier)->session)
        return error_new("a session called %s is running", (*earlier)->name);
    if (count_running(daemon) == MAX_RUNNING)
        return error_new("a daemon is limited to %d sessions", MAX_RUNNING);
    daemon->has_cached_state = true;
    TRY(job_start(request, daemon->spool, &daemon->registry, &daemon->settings->labels, &job));
    if (!earlier && daemon->jobs.count == MAX_JOBS)
        for (earlier = daemon->jobs.items; (*earlier)->session;)
            earlier++;
    if (earlier)
        remove_job(daemon, earlier);
    vector_push(&daemon->jobs, job);
    daemon->settings->log("session %s started", job->name);

    json_t *notices = json_array();
    vector_each (notice, &job->plan.config.notices)
        json_array_append_new(notices, json_text(*notice));
    for (const char *note; (note = session_lasting_note(job->session, job->notes_logged));
         job->notes_logged++)
        json_array_append_new(notices, json_text(note));
    json_object_set_new(reply, "notices", notices);
    json_object_set_new(reply, "session", job_describe(job));
    return NULL;
}

static struct error *stop_job(struct daemon *daemon, json_t *request, json_t *reply)
{
    const char *name = json_string_value(json_object_get(request, "name"));
    struct job **job = find_job(daemon, request);
    if (!job)
        return name ? error_new("there is no session called %.100s", name)
                    : error_usage("the request has no name");
    job_end(*job, "it was stopped");
    json_object_set_new(reply, "session", job_describe(*job));
    remove_job(daemon, job);
    return NULL;
}

static json_t *describe_pushing(const struct daemon *daemon)
{
    const size_t *counts = daemon->spool->counts;
    if (!daemon->settings->push_url)
        return json_null();
    return json_pack("{so so so}", "waiting", json_count(counts[SPOOL_CLOSED]), "refused",
                     json_count(counts[SPOOL_REFUSED]), "error",
                     json_text(daemon->pusher.last_error));
}

static void list_jobs(const struct daemon *daemon, json_t *reply)
{
    const struct spool *spool = daemon->spool;
    json_t *jobs = json_array();
    vector_each (job, &daemon->jobs)
        json_array_append_new(jobs, job_describe(*job));
    json_object_set_new(reply, "sessions", jobs);
    json_object_set_new(reply, "disk",
                        json_pack("{so so so}", "bytes", json_count(spool->bytes), "limit",
                                  json_count(spool_limit(spool)), "dropped",
                                  json_count(spool->dropped)));
    json_object_set_new(reply, "push", describe_pushing(daemon));
}

struct error *daemon_handle(struct daemon *daemon, json_t *request, json_t *reply)
{
    const char *command = json_string_value(json_object_get(request, "command"));
    if (command && strcmp(command, "start") == 0)
        return start_job(daemon, request, reply);
    if (command && strcmp(command, "stop") == 0)
        return stop_job(daemon, request, reply);
    if (!command || strcmp(command, "list") != 0)
        return error_usage("the command is not one of start, stop, list");
    list_jobs(daemon, reply);
    return NULL;
}

static struct error *handle(void *daemon, json_t *request, json_t *reply)
{
    return daemon_handle(daemon, request, reply);
}

struct error *daemon_create(const struct daemon_settings *settings, struct daemon **out)
{
    OWNED(daemon) struct daemon *daemon = NEW(struct daemon);
    daemon->settings = settings;
    code_registry_init(&daemon->registry, NULL);
    TRY(spool_create(&(struct spool_settings){.directory = settings->directory,
                                              .max_bytes = settings->max_disk_bytes,
                                              .is_pushed = settings->push_url,
                                              .log = settings->log},
                     &daemon->spool));
    daemon->pusher = (struct pusher){.url = settings->push_url,
                                     .wants_lines = settings->pushes_lines,
                                     .spool = daemon->spool,
                                     .fd = -1};
    TRY(control_create(settings->socket_path, handle, daemon, &daemon->control));
    *out = MOVE(daemon);
    return NULL;
}

/* The registry is shared, so the shortest clear period holds for all. */
static void clear_if_due(struct daemon *daemon)
{
    struct session *sessions[MAX_RUNNING] = {0};
    size_t count = 0;
    bool is_due = false;
    vector_each (job, &daemon->jobs) {
        if (!(*job)->session)
            continue;
        sessions[count++] = (*job)->session;
        is_due |= session_wants_clearing((*job)->session);
    }
    if (is_due || (!count && daemon->has_cached_state))
        sessions_clear(sessions, count, &daemon->registry);
    daemon->has_cached_state = count;
}

static void trim_disk(struct daemon *daemon)
{
    uint64_t open_bytes = 0;
    vector_each (job, &daemon->jobs)
        open_bytes += (*job)->session ? session_bytes_written((*job)->session) : 0;
    spool_trim(daemon->spool, open_bytes);
}

static void step_jobs(struct daemon *daemon)
{
    size_t running = count_running(daemon);
    uint64_t max_bytes = spool_max_open_bytes(daemon->spool) / MAX(running, 1);
    vector_each (job, &daemon->jobs)
        if ((*job)->session)
            job_step(*job, max_bytes);
}

/* The stop descriptor comes first in @p polled, and the control's follow. */
static void wait_for_work(const struct daemon *daemon, int stop_fd, poll_list *polled)
{
    polled->count = 0;
    vector_push(polled, (struct pollfd){stop_fd, POLLIN});
    uint64_t due_ns = control_prepare(daemon->control, polled);
    vector_push(polled, (struct pollfd){daemon->pusher.fd, POLLIN});
    due_ns = MIN(due_ns, pusher_due_ns(&daemon->pusher));
    vector_each (job, &daemon->jobs) {
        uint64_t job_ns = job_due_ns(*job);
        due_ns = MIN(due_ns, job_ns);
        if ((*job)->session)
            vector_push(polled, (struct pollfd){session_fd((*job)->session), POLLIN});
    }
    poll(polled->items, polled->count, milliseconds_until(due_ns));
}

struct error *daemon_run(struct daemon *daemon, int stop_fd)
{
    OWNED_VECTOR poll_list polled = {0};
    do {
        clear_if_due(daemon);
        pusher_step(&daemon->pusher);
        trim_disk(daemon);
        wait_for_work(daemon, stop_fd, &polled);
        step_jobs(daemon);
        control_step(daemon->control, polled.items + 1);
    } while (!polled.items[0].revents);

    size_t failures = 0;
    vector_each (job, &daemon->jobs) {
        bool was_running = (*job)->session;
        job_end(*job, "the daemon was stopped");
        failures += was_running && (*job)->has_failed;
    }
    trim_disk(daemon);
    return failures ? error_new("%zu of the files could not be finished", failures) : NULL;
}

void daemon_destroy(struct daemon *daemon)
{
    if (!daemon)
        return;
    control_destroy(daemon->control);
    vector_each (job, &daemon->jobs)
        job_destroy(*job);
    vector_free(&daemon->jobs);
    pusher_deinit(&daemon->pusher);
    spool_destroy(daemon->spool);
    code_registry_deinit(&daemon->registry);
    free(daemon);
}
