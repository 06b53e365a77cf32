/* One of the daemon's sessions, with its name, its config and its series of files. */
#pragma once

#include "base/json.h"
#include "config/plan.h"
#include "daemon/spool.h"
#include "fleet/labels.h"
#include "session/session.h"

struct job {
    char *name;
    struct spool *spool;
    struct session *session; /* NULL once it has ended */
    char *ending;            /* why it has */
    bool has_failed;

    json_t *request;              /* it holds the strings of `given` */
    struct record_settings given; /* the target, the duration and the shard */
    struct config_plan plan;
    uint64_t rotation_ns, rotation_bytes; /* 0 for no limit */

    char *stem; /* of the open file */
    uint64_t rotate_at_ns, files, samples, lost;
    uint64_t samples_before; /* those of earlier files */
    size_t notes_logged;
};

/** Start a session as a "start" request describes it. Each of its files holds @p labels. */
MUST_CHECK struct error *job_start(json_t *request, struct spool *spool,
                                   struct code_registry *registry, const label_list *labels,
                                   struct job **out);
/** The monotonic time at which job_step() is due, even if its session has no work. */
uint64_t job_due_ns(const struct job *job);
/** Record, rotate, and end if it is time. A file is also closed once it has @p max_bytes. */
void job_step(struct job *job, uint64_t max_bytes);
/** Finish its file, unless it has ended already. */
void job_end(struct job *job, const char *why);
/** As "list" gives it. */
json_t *job_describe(const struct job *job);
void job_destroy(struct job *job);
DEFINE_OWNED(job)
