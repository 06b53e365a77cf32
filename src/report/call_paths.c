#include "report/call_paths.h"

void call_paths_init(struct call_paths *paths, const struct profile *profile, struct names *names)
{
    *paths = (struct call_paths){.profile = profile, .names = names};
    (void)row_set_intern(&paths->nodes, (struct path_node){.step = UINT32_MAX});
}

void call_paths_deinit(struct call_paths *paths)
{
    row_set_free(&paths->lines);
    row_set_free(&paths->steps);
    row_set_free(&paths->nodes);
    for (enum stop stop = 0; stop < STOP_COUNT; stop++)
        vector_free(&paths->node_by_stack[stop]);
    vector_free(&paths->unnamed);
}

uint32_t call_paths_child(struct call_paths *paths, uint32_t parent, struct path_step step)
{
    struct path_node node = {.parent = parent, .step = row_set_intern(&paths->steps, step)};
    return row_set_intern(&paths->nodes, node);
}

static uint32_t line_of(struct call_paths *paths, const struct location *location)
{
    if (!paths->by_line || !location->file || !location->line)
        return 0;
    struct path_line line = {.file = location->file, .number = location->line};
    return row_set_intern(&paths->lines, line) + 1;
}

static uint32_t descend(struct call_paths *paths, uint32_t node, frame_id frame)
{
    const struct locations *locations = names_of(paths->names, frame);
    bool is_kernel = profile_frame_kind(paths->profile, frame) == FRAME_KERNEL;
    for (size_t i = locations->count; i--;)
        node = call_paths_child(paths, node,
                                (struct path_step){.kind = is_kernel ? STEP_KERNEL : STEP_USER,
                                                   .value = locations->items[i].routine,
                                                   .is_inlined = locations->items[i].is_inlined,
                                                   .line = line_of(paths, &locations->items[i])});
    return node;
}

static uint32_t node_of_markers(struct call_paths *paths, struct markers markers)
{
    uint32_t node = 0;
    for (size_t i = 0; i < markers.count; i++)
        node = call_paths_child(paths, node,
                                (struct path_step){.kind = STEP_MARKER, .value = markers.items[i]});
    return node;
}

uint32_t call_paths_leaf(struct call_paths *paths, stack_id stack, enum stop stop)
{
    struct markers markers = markers_of(stack, stop);
    __auto_type known = &paths->node_by_stack[markers.count ? stop : STOP_ROOT];
    (void)vector_at(known, stack);
    for (; stack && !known->items[stack]; stack = paths->profile->stacks.items[stack].caller)
        vector_push(&paths->unnamed, stack);

    uint32_t node = stack ? known->items[stack] : node_of_markers(paths, markers);
    while (paths->unnamed.count) {
        stack = paths->unnamed.items[--paths->unnamed.count];
        node = descend(paths, node, paths->profile->stacks.items[stack].frame);
        known->items[stack] = node;
    }
    return node;
}

void call_paths_put_label(const struct call_paths *paths, struct path_step step, struct buffer *out)
{
    if (step.kind == STEP_MARKER)
        marker_put_label(step.value, out);
    else if (step.kind == STEP_ELIDED)
        buffer_put_text(out, "[rare callers]");
    else
        buffer_put_text(out, names_label(paths->names, step.value));
}

string_id call_paths_module(const struct call_paths *paths, struct path_step step)
{
    bool is_code = step.kind == STEP_USER || step.kind == STEP_KERNEL;
    return is_code ? names_routine(paths->names, step.value)->module : 0;
}

const struct origin *call_paths_managed_origin(const struct call_paths *paths,
                                               struct path_step step)
{
    if (step.kind != STEP_USER || !names_runtime(paths->names, step.value))
        return NULL;
    return names_origin(paths->names, step.value);
}
