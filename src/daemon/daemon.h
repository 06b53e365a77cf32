/* Several sessions on one thread, which share what is known of code, a directory and a pusher. */
#pragma once

#include "base/json.h"
#include "daemon/pusher.h"
#include "fleet/labels.h"

/** What it points to must outlive the daemon. */
struct daemon_settings {
    const char *socket_path, *directory;
    uint64_t max_disk_bytes; /* or SPOOL_NO_LIMIT */
    const char *push_url;    /* NULL to push nothing */
    bool pushes_lines;
    label_list labels; /* of what this run records */
    daemon_log *log;
};

struct daemon;

MUST_CHECK struct error *daemon_create(const struct daemon_settings *settings, struct daemon **out);
/** Carry out a request as if it had come through the socket, and add its results to @p reply. */
MUST_CHECK struct error *daemon_handle(struct daemon *daemon, json_t *request, json_t *reply);
/** Serve until @p stop_fd is readable, then finish every file. It fails if one could not be. */
MUST_CHECK struct error *daemon_run(struct daemon *daemon, int stop_fd);
void daemon_destroy(struct daemon *daemon);
DEFINE_OWNED(daemon)
