/* The runs in the inputs of a comparison, how they ended, and so on what scale they compare. */
#pragma once

#include "profile/names.h"
#include "report/diff_noise.h"
#include "report/sample_log.h"

struct run_start {
    size_t first_sample;
    int32_t pid; /* of the command */
    bool has_exited;
};

/** One input. Set the profile of `log.by_event`, and leave the rest zero. */
struct run_log {
    struct sample_log log;
    VECTOR(struct run_start) starts;
    bool has_run_markers;     /* the recorder marked its runs, so they need not be inferred */
    struct map in_command;    /* by pid, of the living: whether it descends from the command */
    uint64_t command_samples; /* of the command and its descendants */
    uint64_t exit_status;     /* the first that is not 0, of recordings joined with `cat` */
};

struct diff_input {
    const char *path;
    enum diff_side side;
    const struct run_log *runs;
    struct names *names;
    const struct measure *measure; /* it has samples */
    bool is_time_range;            /* a filter took only a part of its time */
    bool is_narrowed; /* a filter, other than of events, left out some of its samples */
    uint64_t unfiltered_samples;
};

struct diff_run {
    const struct diff_input *input;
    const struct logged_sample *items;
    size_t count;
    struct weight total; /* in the input's measure */
    double seconds;      /* 0 if unknown */
    double scale;        /* from the measure's cost to the unit of the comparison */
};

struct diff_runs {
    VECTOR(struct diff_run) kept; /* those before, and then those after */
    size_t outliers[DIFF_SIDES];  /* how many were left out */
    enum diff_scale scale;
    bool is_saturated;      /* per second, the whole cost had no room to grow */
    bool has_one_event;     /* else only proportions can be compared */
    bool has_exit_statuses; /* every input after would say if its command failed */
    uint64_t heap_interval; /* where bytes of the heap are compared as they are; otherwise 0 */
    uint64_t exit_status;   /* that all share, unless there is a problem */
    char *problem;          /* why no verdict would hold, or NULL */
};

struct sink run_log_sink(struct run_log *runs);
void run_log_deinit(struct run_log *runs);

/** @p inputs are in the order of their sides. With @p is_same_work, the scale is SCALE_RUN. */
void diff_runs_init(struct diff_runs *runs, const struct diff_input *inputs, size_t count,
                    bool is_same_work);
void diff_runs_deinit(struct diff_runs *runs);

static inline const struct profile *diff_input_profile(const struct diff_input *input)
{
    return input->runs->log.by_event.profile;
}

static inline double diff_run_cost(const struct diff_run *run, struct weight weight)
{
    return run->scale * measure_cost(run->input->measure, weight);
}
