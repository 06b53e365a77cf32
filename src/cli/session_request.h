/* The options that describe a session of the daemon, and the request that they make. */
#pragma once

#include "base/json.h"
#include "cli/options.h"

struct session_request {
    const char *name, *config_path, *cgroup;
    option_ids pids;
    uint64_t duration_ns, rotation_ns, rotation_bytes;
    bool off_cpu;
    uint64_t shard_after; /* the chosen shard plus one, or 0 */
};

/** For a group whose settings are a struct session_request. */
extern const struct option_spec session_request_options[];

/** Whether more is given than a name and a config. */
bool session_request_has_details(const struct session_request *request);
/** Read and check the config, and make the "start" request. */
MUST_CHECK struct error *session_request_make(const struct session_request *request, json_t **out);
void session_request_say_notices(json_t *reply);
void session_request_deinit(struct session_request *request);
