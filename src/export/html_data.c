#include "export/html_data.h"

#include "profile/time_windows.h"

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

uint64_t html_data_cost(const struct html_data *data, uint32_t measure, struct weight weight)
{
    return data->context->weight == WEIGHT_SAMPLES
               ? weight.samples
               : measure_cost(&data->measures.items[measure], weight);
}

struct interval html_data_interval(const struct html_data *data, const struct logged_sample *sample)
{
    const struct event *event = &data->context->profile->events.items[sample->event];
    uint64_t time_ns = sample->time_ns, period = sample->weight.period;
    if (!sample_has_time(sample->time_ns))
        return (struct interval){.start_ns = 0, .end_ns = UINT64_MAX};
    if (!(event->flags & EVENT_OFF_CPU))
        return (struct interval){.start_ns = time_ns, .end_ns = time_ns};
    if (event->flags & EVENT_STAMPED_AT_START)
        return (struct interval){.start_ns = time_ns,
                                 .end_ns = time_ns + MIN(period, UINT64_MAX - time_ns)};
    return (struct interval){.start_ns = time_ns - MIN(period, time_ns), .end_ns = time_ns};
}

static uint32_t lane_of(struct html_data *data, const struct logged_sample *sample)
{
    uint32_t measure = 0;
    while (!measure_has(&data->measures.items[measure], sample->event))
        measure++;
    const struct thread *thread = &data->context->profile->threads.items[sample->thread];
    /* Without ids, only their names tell threads apart. */
    struct thread_key key = {.pid = thread->pid,
                             .tid = thread->tid > 0 ? thread->tid : -(int32_t)sample->thread};
    struct lane_key lane = {.measure = measure, .thread = row_set_intern(&data->threads, key)};
    *vector_at(&data->last_names, lane.thread) = sample->thread;
    uint64_t *quantum = vector_at(&data->quanta, measure);
    *quantum = common_divisor(html_data_cost(data, measure, sample->weight), *quantum);
    return row_set_intern(&data->lanes, lane);
}

struct html_data *html_data_create(const struct export_context *context,
                                   const struct sample_log *log, const struct wait_log *waits)
{
    struct html_data *data = NEW(struct html_data);
    *data = (struct html_data){.context = context,
                               .log = log,
                               .waits = waits,
                               .measures = tally_measures(&log->by_event, false)};
    call_paths_init(&data->paths, context->profile, context->names);
    data->paths.by_line = data->has_callers_lines = true;
    data->slots = memory_new(log->samples.count, sizeof *data->slots);
    data->start_ns = UINT64_MAX;
    for (size_t i = 0; i < log->samples.count; i++) {
        const struct logged_sample *sample = &log->samples.items[i];
        data->slots[i].lane = lane_of(data, sample);
        data->slots[i].leaf = call_paths_leaf(&data->paths, sample->stack, sample->stop);
        if (!sample_has_time(sample->time_ns))
            continue;
        struct interval interval = html_data_interval(data, sample);
        data->start_ns = MIN(data->start_ns, interval.start_ns);
        data->end_ns = MAX(data->end_ns, interval.end_ns);
    }
    data->start_ns = MIN(data->start_ns, data->end_ns);
    return data;
}

void html_data_destroy(struct html_data *data)
{
    if (!data)
        return;
    measures_deinit(&data->measures);
    call_paths_deinit(&data->paths);
    row_set_free(&data->threads);
    vector_free(&data->last_names);
    row_set_free(&data->lanes);
    vector_free(&data->quanta);
    free(data->slots);
    free(data);
}

/* Nodes that differ only in the lines of their callers become one. */
static void drop_callers_lines(struct html_data *data)
{
    struct call_paths old = data->paths, *paths = &data->paths;
    call_paths_init(paths, old.profile, old.names);
    paths->lines = old.lines;
    old.lines = (__typeof__(old.lines)){0};
    OWNED_MEMORY uint32_t *merged = memory_new(old.nodes.count, sizeof *merged);
    for (uint32_t node = 1; node < old.nodes.count; node++) {
        struct path_step step = old.steps.items[old.nodes.items[node].step];
        step.line = 0;
        merged[node] = call_paths_child(paths, merged[old.nodes.items[node].parent], step);
    }
    for (size_t i = 0; i < data->log->samples.count; i++) {
        struct path_node leaf = old.nodes.items[data->slots[i].leaf];
        data->slots[i].leaf =
            call_paths_child(paths, merged[leaf.parent], old.steps.items[leaf.step]);
    }
    call_paths_deinit(&old);
    data->has_callers_lines = false;
}

float *html_data_importance(const struct html_data *data)
{
    size_t count = data->paths.nodes.count;
    float *importance = memory_new(count, sizeof *importance);
    for (size_t i = 0; i < data->log->samples.count; i++) {
        uint32_t measure = data->lanes.items[data->slots[i].lane].measure;
        importance[data->slots[i].leaf] +=
            (html_data_cost(data, measure, data->log->samples.items[i].weight) + 0.5) /
            (html_data_cost(data, measure, data->measures.items[measure].total) + 1.0);
    }
    for (size_t node = count - 1; node; node--)
        importance[data->paths.nodes.items[node].parent] += importance[node];
    return importance;
}

/* The importance that @p max_nodes nodes exceed, at most. */
static float importance_bar(const float *importance, size_t count, size_t max_nodes)
{
    for (float bar = 0;; bar = bar ? bar * 1.5F : 1e-8F) {
        size_t above = 0;
        for (size_t node = 0; node < count; node++)
            above += importance[node] > bar;
        if (above <= max_nodes)
            return bar;
    }
}

/* A rare stack keeps its leaf, its markers, and the outer frames that it shares with many others.
 */
static void elide_rare_callers(struct html_data *data, size_t max_nodes)
{
    struct call_paths *paths = &data->paths;
    OWNED_MEMORY float *importance = html_data_importance(data);
    float bar = importance_bar(importance, paths->nodes.count, max_nodes);
    data->elided_samples = 0;
    for (size_t i = 0; i < data->log->samples.count; i++) {
        struct path_node leaf = paths->nodes.items[data->slots[i].leaf];
        uint32_t kept = leaf.parent;
        while (kept && importance[kept] <= bar &&
               paths->steps.items[paths->nodes.items[kept].step].kind != STEP_MARKER)
            kept = paths->nodes.items[kept].parent;
        uint32_t parent = leaf.parent;
        if (kept != parent) {
            parent = call_paths_child(paths, kept, (struct path_step){.kind = STEP_ELIDED});
            data->slots[i].leaf = call_paths_child(paths, parent, paths->steps.items[leaf.step]);
        }
        if (parent && paths->steps.items[paths->nodes.items[parent].step].kind == STEP_ELIDED)
            data->elided_samples += data->log->samples.items[i].weight.samples;
    }
}

void html_data_reduce(struct html_data *data, const struct html_detail *detail)
{
    if (data->has_callers_lines && data->paths.lines.count &&
        (!detail->keeps_callers_lines || data->paths.nodes.count > detail->max_nodes / 2))
        drop_callers_lines(data);
    elide_rare_callers(data, detail->max_nodes);
}
