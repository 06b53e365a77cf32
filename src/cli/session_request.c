#include "cli/session_request.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/config_options.h"
#include "daemon/spool.h"

static struct error *parse_shard(const char *text, void *target)
{
    uint64_t shard;
    TRY(option_number(text, &shard));
    *(uint64_t *)target = MIN(shard, INT32_MAX) + 1;
    return NULL;
}

#define AT(field) offsetof(struct session_request, field)

const struct option_spec session_request_options[] = {
    {"config", 0, "FILE", option_text, AT(config_path), "the session's Perfetto config"},
    {"name", 0, "NAME", option_text, AT(name), "the session's name, which starts its files' names"},
    {"process", 'p', "PID,...", option_id_list, AT(pids), "these processes, not the whole machine"},
    {"cgroup", 'G', "PATH", option_text_once, AT(cgroup), "this cgroup, not the whole machine"},
    {"off-cpu", 0, NULL, option_flag, AT(off_cpu), "also the time for which threads are blocked"},
    {"shard", 0, "K", parse_shard, AT(shard_after), "the shard (drawn at random)"},
    {"duration", 0, "SECONDS", option_seconds, AT(duration_ns), "in place of the config's"},
    {"rotate", 0, "SECONDS", option_seconds, AT(rotation_ns),
     "begin a new file so often (60, unless a size is given)"},
    {"rotate-size", 0, "SIZE", option_bytes, AT(rotation_bytes), "begin a new file at this size"},
    {0},
};

bool session_request_has_details(const struct session_request *request)
{
    return request->cgroup || request->pids.count || request->duration_ns || request->rotation_ns ||
           request->rotation_bytes || request->shard_after || request->off_cpu;
}

static void set_seconds(json_t *request, const char *key, uint64_t ns)
{
    if (ns)
        json_object_set_new(request, key, json_real((double)ns / NS_PER_SECOND));
}

static void set_target(json_t *out, const struct session_request *request)
{
    if (request->cgroup) {
        /* The daemon has another working directory. */
        OWNED_MEMORY char *members = string_format("%s/cgroup.procs", request->cgroup);
        OWNED_MEMORY char *path = access(members, F_OK) ? NULL : realpath(request->cgroup, NULL);
        json_object_set_new(out, "cgroup", json_text(path ? path : request->cgroup));
    }
    json_auto_t *pids = json_array();
    vector_each (pid, &request->pids)
        json_array_append_new(pids, json_integer(*pid));
    if (request->pids.count)
        json_object_set(out, "pids", pids);
}

struct error *session_request_make(const struct session_request *request, json_t **out)
{
    if (!request->config_path || !request->name)
        return error_usage("a session needs --config FILE and --name NAME");
    TRY(spool_check_name(request->name));
    SCOPED(buffer) struct buffer text = {0};
    TRY(config_read(request->config_path, &text));
    /* Here too, as bytes that JSON cannot carry would not reach the daemon's checks. */
    const char *file = config_name(request->config_path);
    SCOPED(trace_config) struct trace_config config = {0};
    TRY(trace_config_parse(&config, file, buffer_span(&text)));

    *out = json_pack("{ss ss so so}", "command", "start", "name", request->name, "config",
                     json_text(buffer_text(&text)), "config_name", json_text(file));
    set_target(*out, request);
    if (request->off_cpu)
        json_object_set_new(*out, "off_cpu", json_true());
    if (request->shard_after)
        json_object_set_new(*out, "shard", json_count(request->shard_after - 1));
    set_seconds(*out, "duration_seconds", request->duration_ns);
    set_seconds(*out, "rotate_seconds", request->rotation_ns);
    if (request->rotation_bytes)
        json_object_set_new(*out, "rotate_bytes", json_count(request->rotation_bytes));
    return NULL;
}

void session_request_say_notices(json_t *reply)
{
    json_t *notices = json_object_get(reply, "notices");
    for (size_t i = 0; i < json_array_size(notices); i++)
        if (json_is_string(json_array_get(notices, i)))
            cli_say("%s", json_string_value(json_array_get(notices, i)));
}

void session_request_deinit(struct session_request *request)
{
    vector_free(&request->pids);
}
