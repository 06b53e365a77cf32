#include "report/diff_runs.h"

#include "base/clock.h"
#include "report/statistics.h"

#include <inttypes.h>
#include <math.h>

/* The part of a thread's or a machine's time from which more cost shows as less work done. */
#define SATURATION 0.75
/* Lost samples lower the cost, and so would hide a regression. */
#define MAX_LOSS 0.05
/* An outlier is so many robust standard deviations from the median run, and this part of it. */
#define OUTLIER_DEVIATIONS 4.0
#define OUTLIER_MIN_DISTANCE 0.1

enum { STATUS_TIMEOUT = 124, STATUS_NOT_RUN = 126 };
enum { OUTSIDE_COMMAND = 1, INSIDE_COMMAND };

enum ending {
    ENDING_NO_COMMAND, /* a stretch of time of something that ran anyway */
    ENDING_COMPLETE,
    ENDING_CUT_SHORT,
};

static uint64_t exit_status_of(const struct run_log *runs)
{
    return runs->exit_status ?: profile_number(runs->log.by_event.profile, "exit_status", 0);
}

static void start_run(struct run_log *runs, int32_t pid)
{
    if (runs->starts.count)
        runs->exit_status = exit_status_of(runs);
    size_t first_sample = runs->starts.count ? runs->log.samples.count : 0;
    vector_push(&runs->starts, (struct run_start){.first_sample = first_sample, .pid = pid});
    map_set(&runs->in_command, (uint32_t)pid, INSIDE_COMMAND);
}

/* Without marks, the command is the process that is first seen at its exec: others are forked. */
static void take_change(void *context, const struct change *change)
{
    struct run_log *runs = context;
    struct run_start *last =
        runs->starts.count ? &runs->starts.items[runs->starts.count - 1] : NULL;
    bool is_command = last && last->pid == change->pid;
    if (change->kind == CHANGE_RUN) {
        runs->has_run_markers = true;
        start_run(runs, change->pid);
    } else if (change->kind == CHANGE_FORK) {
        map_set(&runs->in_command, (uint32_t)change->pid,
                map_get(&runs->in_command, (uint32_t)change->parent_pid) ?: OUTSIDE_COMMAND);
    } else if (is_command && (change->kind == CHANGE_EXEC || change->kind == CHANGE_EXIT)) {
        last->has_exited = change->kind == CHANGE_EXIT;
    } else if (change->kind == CHANGE_EXEC && !runs->has_run_markers &&
               (!last || last->has_exited) && !map_get(&runs->in_command, (uint32_t)change->pid)) {
        start_run(runs, change->pid);
    }
}

static void take_sample(void *context, const struct sample *sample)
{
    struct run_log *runs = context;
    int32_t pid = runs->log.by_event.profile->threads.items[sample->thread].pid;
    runs->command_samples += map_get(&runs->in_command, (uint32_t)pid) == INSIDE_COMMAND;
    sample_log_add(&runs->log, sample);
}

struct sink run_log_sink(struct run_log *runs)
{
    return (struct sink){.context = runs, .sample = take_sample, .change = take_change};
}

void run_log_deinit(struct run_log *runs)
{
    sample_log_deinit(&runs->log);
    vector_free(&runs->starts);
    map_deinit(&runs->in_command);
}

static enum ending ending_of(const struct diff_input *input)
{
    const struct run_log *runs = input->runs;
    const struct profile *profile = diff_input_profile(input);
    const char *ended = profile_property(profile, "ended");
    if (input->is_time_range || !profile_property(profile, "command"))
        return ENDING_NO_COMMAND;
    bool is_complete = !profile->interrupted && exit_status_of(runs) != STATUS_TIMEOUT;
    if (ended && strcmp(ended, "command") == 0)
        return is_complete ? ENDING_COMPLETE : ENDING_CUT_SHORT;
    /* In `-p PID -- sleep 10`, the command only sets the time. */
    if (2 * runs->command_samples < runs->log.samples.count)
        return ENDING_NO_COMMAND;
    vector_each (start, &runs->starts)
        is_complete &= start->has_exited;
    return is_complete && !ended ? ENDING_COMPLETE : ENDING_CUT_SHORT;
}

/* The recorder's own times are better than the samples', as they include idle ends. */
static double recorded_seconds(const struct diff_input *input)
{
    const struct profile *profile = diff_input_profile(input);
    uint64_t start_ns = profile_number(profile, "start_ns", 0);
    uint64_t end_ns = profile_number(profile, "end_ns", 0);
    bool is_whole = !input->is_time_range && input->runs->starts.count <= 1;
    return is_whole && start_ns && end_ns > start_ns ? (double)(end_ns - start_ns) / NS_PER_SECOND
                                                     : 0;
}

static struct diff_run run_of(const struct diff_input *input, size_t first, size_t end)
{
    struct diff_run run = {.input = input,
                           .items = input->runs->log.samples.items + first,
                           .count = end - first,
                           .scale = 1};
    uint64_t first_ns = UINT64_MAX, last_ns = 0;
    bool is_summed = false;
    vector_each (sample, &run) {
        if (!measure_has(input->measure, sample->event))
            continue;
        weight_add(&run.total, sample->weight);
        first_ns = MIN(first_ns, sample->time_ns);
        last_ns = MAX(last_ns, sample->time_ns);
        is_summed |= sample->weight.samples > 1;
    }
    double span = last_ns > first_ns ? (double)(last_ns - first_ns) / NS_PER_SECOND : 0;
    /* Recordings that are joined with `cat` have the start and end of the last one. */
    if (first_ns && !is_summed)
        run.seconds = MAX(recorded_seconds(input), span);
    return run;
}

static void add_runs(struct diff_runs *runs, const struct diff_input *input)
{
    const struct run_log *log = input->runs;
    bool has_runs = log->has_run_markers || ending_of(input) == ENDING_COMPLETE;
    size_t count = has_runs ? MAX(log->starts.count, 1) : 1;
    for (size_t i = 0; i < count; i++) {
        size_t first = i ? log->starts.items[i].first_sample : 0;
        size_t end = i + 1 < count ? log->starts.items[i + 1].first_sample : log->log.samples.count;
        struct diff_run run = run_of(input, first, end);
        /* A run can be too short for a sample. That is a cost, but it is no rate. */
        if (run.total.samples || ending_of(input) == ENDING_COMPLETE)
            vector_push(&runs->kept, run);
    }
}

static bool is_saturated(const struct diff_run *run)
{
    const struct profile *profile = diff_input_profile(run->input);
    OWNED_VECTOR VECTOR(double) by_thread = {0};
    double busiest = 0, all = 0;
    vector_each (sample, run) {
        if (!measure_has(run->input->measure, sample->event))
            continue;
        uint64_t frequency = profile->events.items[sample->event].frequency;
        double seconds = frequency ? 1.0 / frequency : 0;
        if (run->input->measure->unit == UNIT_NANOSECONDS)
            seconds = (double)sample->weight.period / NS_PER_SECOND;
        double thread_seconds = *vector_at(&by_thread, sample->thread) += seconds;
        busiest = MAX(busiest, thread_seconds);
        all += seconds;
    }
    uint64_t cpus = profile_number(profile, "cpus", 0);
    return MAX(busiest, cpus ? all / cpus : 0) >= SATURATION * run->seconds;
}

static char *problem_of(const struct diff_input *input, const struct diff_input *other)
{
    const struct profile *profile = diff_input_profile(input);
    if (profile->damage)
        return string_copy(profile->damage);
    if (ending_of(input) == ENDING_CUT_SHORT && ending_of(other) == ENDING_COMPLETE)
        return string_format("the command ran to its end in %s, but not in %s", other->path,
                             input->path);
    uint64_t status = exit_status_of(input->runs);
    /* Some commands, such as linters, do all their work and then always exit with 1. */
    if (status && status != STATUS_TIMEOUT && ending_of(input) != ENDING_NO_COMMAND &&
        (status >= STATUS_NOT_RUN || status != exit_status_of(other->runs)))
        return string_format("the command in %s failed, with status %" PRIu64, input->path, status);
    double lost = profile_lost_samples(profile), all = lost + input->runs->log.samples.count;
    if (ending_of(input) == ENDING_COMPLETE && lost > MAX_LOSS * all)
        return string_format("%s lost %.0f%% of its samples", input->path, 100 * lost / all);
    return NULL;
}

/* One run that met a busy moment must neither move the mean nor widen the spread. */
static void drop_outliers(struct diff_runs *runs, enum diff_side side)
{
    OWNED_VECTOR VECTOR(double) costs = {0};
    vector_each (run, &runs->kept)
        if (run->input->side == side)
            vector_push(&costs, diff_run_cost(run, run->total));
    if (costs.count < DIFF_MIN_RUNS_FOR_SPREAD)
        return;
    struct inliers inliers = inliers_of(costs.items, costs.count, OUTLIER_DEVIATIONS);
    double radius = MAX(inliers.radius, OUTLIER_MIN_DISTANCE * inliers.median);
    size_t kept = 0;
    vector_each (run, &runs->kept)
        if (run->input->side != side || !inliers.median ||
            fabs(diff_run_cost(run, run->total) - inliers.median) <= radius)
            runs->kept.items[kept++] = *run;
    runs->outliers[side] = runs->kept.count - kept;
    runs->kept.count = kept;
}

void diff_runs_init(struct diff_runs *runs, const struct diff_input *inputs, size_t count,
                    bool is_same_work)
{
    *runs = (struct diff_runs){.has_one_event = true,
                               .has_exit_statuses = true,
                               .exit_status = exit_status_of(inputs->runs)};
    bool are_complete = true, have_seconds = true;
    for (const struct diff_input *input = inputs; input < inputs + count; input++) {
        add_runs(runs, input);
        /* What is live is an amount, however long it took to get there. */
        is_same_work |= input->measure->heap_kind > HEAP_ALLOC;
        are_complete &= ending_of(input) == ENDING_COMPLETE;
        runs->has_one_event &= measure_equals(input->measure, inputs->measure);
        runs->has_exit_statuses &=
            input->side == DIFF_BEFORE || profile_property(diff_input_profile(input), "ended");
        for (size_t other = 0; other < count && !runs->problem; other++)
            runs->problem = problem_of(input, &inputs[other]);
    }
    vector_each (run, &runs->kept)
        have_seconds &= run->seconds > 0;
    if (!runs->has_one_event || !(is_same_work || are_complete || have_seconds)) {
        runs->scale = SCALE_COUNT;
        return;
    }
    runs->scale = is_same_work || are_complete ? SCALE_RUN : SCALE_SECOND;
    if (runs->scale == SCALE_RUN && inputs->measure->heap_kind)
        runs->heap_interval = heap_interval_of(diff_input_profile(inputs));
    vector_each (run, &runs->kept) {
        if (runs->scale != SCALE_SECOND)
            break;
        run->scale = 1 / run->seconds;
        runs->is_saturated |= run->input->side == DIFF_BEFORE && is_saturated(run);
    }
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        drop_outliers(runs, side);
}

void diff_runs_deinit(struct diff_runs *runs)
{
    vector_free(&runs->kept);
    free(runs->problem);
}
