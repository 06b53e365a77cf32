#include "daemon/job.h"

#include "base/clock.h"

#define DEFAULT_ROTATION_NS (60 * NS_PER_SECOND)

static struct error *read_seconds(json_t *value, const char *key, uint64_t *ns)
{
    double seconds = json_number_value(value);
    if (value && !(seconds >= 0.001 && seconds <= 1e9))
        return error_usage("%s is not a number of seconds from 0.001 up", key);
    if (value)
        *ns = seconds * NS_PER_SECOND;
    return NULL;
}

static struct error *read_count(json_t *value, const char *key, uint64_t *count)
{
    if (value && (!json_is_integer(value) || json_integer_value(value) < 0))
        return error_usage("%s is not a whole number", key);
    *count = json_integer_value(value);
    return NULL;
}

static struct error *read_pids(json_t *list, struct targets *targets)
{
    if (list && !json_array_size(list))
        return error_usage("pids is not a list of processes");
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_int_t pid = json_integer_value(json_array_get(list, i));
        if (pid <= 0 || pid > INT32_MAX)
            return error_usage("pids is not a list of processes");
        vector_push(&targets->pids, pid);
    }
    if (targets->pids.count && targets->cgroup)
        return error_usage("a cgroup and processes exclude each other");
    return NULL;
}

/* An unknown key is refused: a misspelt target would otherwise mean the whole machine. */
static struct error *read_request(struct job *job)
{
    const char *name, *config, *config_name = "config";
    json_t *ignored, *pids = NULL, *shard = NULL, *duration = NULL, *seconds = NULL, *bytes = NULL;
    int off_cpu = false;
    json_error_t fault;
    if (json_unpack_ex(job->request, &fault, JSON_STRICT,
                       "{s?o so ss ss s?s s?s s?o s?o s?o s?o s?o s?b}", "version", &ignored,
                       "command", &ignored, "name", &name, "config", &config, "config_name",
                       &config_name, "cgroup", &job->given.targets.cgroup, "pids", &pids, "shard",
                       &shard, "duration_seconds", &duration, "rotate_seconds", &seconds,
                       "rotate_bytes", &bytes, "off_cpu", &off_cpu) < 0)
        return error_usage("the request is malformed: %s", fault.text);
    TRY(spool_check_name(name));
    job->name = string_copy(name);
    job->given.off_cpu = off_cpu;
    if (job->given.targets.cgroup && !*job->given.targets.cgroup)
        return error_usage("the cgroup is empty");
    TRY(read_pids(pids, &job->given.targets));
    TRY(read_count(shard, "shard", &job->given.scope.shard_chosen));
    job->given.scope.is_shard_chosen = shard;
    TRY(read_seconds(duration, "duration_seconds", &job->given.duration_ns));
    TRY(read_count(bytes, "rotate_bytes", &job->rotation_bytes));
    job->rotation_ns = job->rotation_bytes ? 0 : DEFAULT_ROTATION_NS;
    TRY(read_seconds(seconds, "rotate_seconds", &job->rotation_ns));
    return trace_config_parse(&job->plan.config, config_name,
                              (struct span){(const uint8_t *)config, strlen(config)});
}

static void begin_file(struct job *job)
{
    job->files++;
    job->samples_before = session_summary(job->session)->samples;
    job->rotate_at_ns = job->rotation_ns ? monotonic_ns() + job->rotation_ns : UINT64_MAX;
}

struct error *job_start(json_t *request, struct spool *spool, struct code_registry *registry,
                        const label_list *labels, struct job **out)
{
    OWNED(job) struct job *job = NEW(struct job);
    job->spool = spool;
    job->request = json_incref(request);
    TRY(read_request(job));
    TRY(config_plan_make(&job->plan, &job->given));
    vector_each (source, &job->plan.sources)
        source->source.is_always_on = true;
    job->stem = spool_new_stem(spool, job->name);
    OWNED_MEMORY char *path = spool_path(spool, job->stem, SPOOL_OPEN);
    TRY(session_create(&(struct session_settings){.record = job->plan.sources.items,
                                                  .registry = registry,
                                                  .output = path,
                                                  .source_count = job->plan.sources.count},
                       &job->session));
    labels_store(session_profile(job->session), labels);
    TRY(session_start(job->session));
    begin_file(job);
    *out = MOVE(job);
    return NULL;
}

uint64_t job_due_ns(const struct job *job)
{
    if (!job->session)
        return UINT64_MAX;
    uint64_t due_ns = monotonic_ns() + session_timeout_ms(job->session) * NS_PER_MS;
    return MIN(due_ns, job->rotate_at_ns);
}

static void update_totals(struct job *job)
{
    job->samples = session_summary(job->session)->samples;
    job->lost = profile_lost_samples(session_profile(job->session));
    for (const char *note; (note = session_lasting_note(job->session, job->notes_logged));
         job->notes_logged++)
        job->spool->settings.log("session %s: %s", job->name, note);
}

/* It takes @p failure. */
static void finish(struct job *job, const char *why, struct error *failure)
{
    OWNED(error) struct error *first = failure;
    OWNED(error) struct error *last = session_finish(job->session, (struct stop_request){0});
    job->has_failed = first || last;
    job->ending = string_copy(first ? first->message : last ? last->message : why);
    update_totals(job);
    session_destroy(MOVE(job->session));
    spool_close(job->spool, job->stem);
    job->spool->settings.log("session %s %s: %s", job->name, job->has_failed ? "failed" : "ended",
                             job->ending);
}

void job_end(struct job *job, const char *why)
{
    if (job->session)
        finish(job, why, NULL);
}

static struct error *rotate(struct job *job)
{
    OWNED_MEMORY char *stem = spool_new_stem(job->spool, job->name);
    OWNED_MEMORY char *path = spool_path(job->spool, stem, SPOOL_OPEN);
    TRY(session_rotate(job->session, path));
    spool_close(job->spool, job->stem);
    free(job->stem);
    job->stem = MOVE(stem);
    begin_file(job);
    return NULL;
}

/* It takes a sample too: a new file may start out above a small limit. */
static bool is_full(const struct job *job, uint64_t max_bytes)
{
    uint64_t bytes = session_bytes_written(job->session);
    return session_summary(job->session)->samples > job->samples_before &&
           (bytes >= max_bytes || (job->rotation_bytes && bytes >= job->rotation_bytes));
}

void job_step(struct job *job, uint64_t max_bytes)
{
    static const char *const endings[] = {[SESSION_GOES_ON] = "",
                                          [SESSION_COMMAND_ENDED] = "",
                                          [SESSION_TIME_IS_UP] = "its time was up",
                                          [SESSION_TARGETS_ENDED] = "its targets ended",
                                          [SESSION_SOURCES_ENDED] =
                                              "max_daemon_memory_kb was passed"};
    struct error *failure = session_step(job->session);
    enum session_end end = session_end(job->session);
    if (!failure && end == SESSION_GOES_ON &&
        (is_full(job, max_bytes) || monotonic_ns() >= job->rotate_at_ns))
        failure = rotate(job);
    if (failure || end != SESSION_GOES_ON)
        finish(job, endings[end], failure);
    else
        update_totals(job);
}

static json_t *describe_shard(const struct job *job)
{
    vector_each (source, &job->plan.sources)
        if (source->scope.shard_count)
            return json_pack("{so so}", "count", json_count(source->scope.shard_count), "chosen",
                             json_count(source->scope.shard_chosen));
    return json_null();
}

json_t *job_describe(const struct job *job)
{
    OWNED_MEMORY char *path = job->session ? spool_path(job->spool, job->stem, SPOOL_OPEN) : NULL;
    const char *state = job->session ? "running" : job->has_failed ? "failed" : "ended";
    return json_pack("{ss ss so so so so so so}", "name", job->name, "state", state, "reason",
                     json_text(job->ending), "samples", json_count(job->samples), "lost",
                     json_count(job->lost), "files", json_count(job->files), "file",
                     json_text(path), "shard", describe_shard(job));
}

void job_destroy(struct job *job)
{
    if (!job)
        return;
    session_destroy(job->session);
    config_plan_deinit(&job->plan);
    targets_deinit(&job->given.targets);
    json_decref(job->request);
    free(job->name);
    free(job->ending);
    free(job->stem);
    free(job);
}
