#include "export/html_encode.h"

#include "base/sort.h"
#include "export/html_facts.h"
#include "export/html_lines.h"
#include "export/html_spans.h"
#include "export/html_waits.h"
#include "runtime/runtimes.h"

#define MIN_BIN_NS 1000
/* Rounded costs are multiples of this part of the mean. */
#define ROUNDING_STEPS 32

enum data_section {
    NAMES,
    FUNCTIONS,
    PLACES,
    CLIMBS,
    NODES,
    STEPS,
    BINS,
    SPANS,
    SAMPLES,
    COSTS,
    SECTIONS
};

struct cell {
    uint64_t key; /* the lane and the node */
    uint32_t bin, span;
    uint64_t samples, cost;
};

typedef VECTOR(struct cell) cell_list;

struct function_key {
    uint32_t kind, value;
};

struct module_key {
    string_id path;
    uint32_t runtime;
};

struct encoder {
    struct html_data *data;
    const struct html_detail *detail;
    struct buffer sections[SECTIONS];
    uint32_t *positions; /* by node: its place in the depth-first order */
    uint32_t node_count;
    ROW_SET(struct function_key) functions;
    ROW_SET(struct module_key) modules;
    ROW_SET(uint32_t) places; /* steps */
    struct html_lines lines;
    uint64_t bin_ns;
};

static void put_names(const struct call_paths *paths, struct path_step step, struct buffer *out)
{
    call_paths_put_label(paths, step, out);
    buffer_put_text(out, "\n");
    if (step.kind == STEP_USER || step.kind == STEP_KERNEL) {
        const char *qualifier = names_qualifier(paths->names, step.value);
        OWNED_MEMORY char *whole =
            string_format(*qualifier ? "%s (%s)" : "%s%s",
                          names_plain_label(paths->names, step.value), qualifier);
        if (strcmp(whole, names_label(paths->names, step.value)) != 0)
            buffer_put_text(out, whole);
    }
    buffer_put_text(out, "\n");
}

static uint32_t function_of(struct encoder *encoder, struct path_step step)
{
    size_t known = encoder->functions.count;
    uint32_t id = row_set_intern(&encoder->functions,
                                 (struct function_key){.kind = step.kind, .value = step.value});
    if (id < known)
        return id;
    const struct call_paths *paths = &encoder->data->paths;
    put_names(paths, step, &encoder->sections[NAMES]);
    buffer_put_uleb(&encoder->sections[FUNCTIONS], step.kind);
    const struct origin *managed = call_paths_managed_origin(paths, step);
    struct module_key module = {.path = call_paths_module(paths, step),
                                .runtime = managed ? managed->runtime : 0};
    buffer_put_uleb(&encoder->sections[FUNCTIONS], row_set_intern(&encoder->modules, module));
    return id;
}

static uint32_t place_of(struct encoder *encoder, uint32_t step_id)
{
    size_t known = encoder->places.count;
    uint32_t id = row_set_intern(&encoder->places, step_id);
    if (id < known)
        return id;
    const struct call_paths *paths = &encoder->data->paths;
    struct path_step step = paths->steps.items[step_id];
    struct path_line line = step.line ? paths->lines.items[step.line - 1] : (struct path_line){0};
    struct buffer *out = &encoder->sections[PLACES];
    buffer_put_uleb(out, function_of(encoder, step) * 2ULL + step.is_inlined);
    buffer_put_uleb(out, step.line ? html_lines_add(&encoder->lines, line) : 0);
    buffer_put_uleb(out, line.number);
    return id;
}

static void encode_tree(struct encoder *encoder)
{
    const struct call_paths *paths = &encoder->data->paths;
    const struct path_node *nodes = paths->nodes.items;
    OWNED_MEMORY float *importance = html_data_importance(encoder->data);
    OWNED_MEMORY struct {
        uint32_t first_child, next_sibling;
    } *links = memory_new(paths->nodes.count, sizeof *links);
    for (uint32_t node = paths->nodes.count - 1; node; node--) {
        if (importance[node] > 0) {
            links[node].next_sibling = links[nodes[node].parent].first_child;
            links[nodes[node].parent].first_child = node;
        }
    }
    encoder->positions = memory_new(paths->nodes.count, sizeof *encoder->positions);
    encoder->node_count = 1;
    for (uint32_t node = links[0].first_child, climb = 0; node;) {
        encoder->positions[node] = encoder->node_count++;
        buffer_put_uleb(&encoder->sections[CLIMBS], climb);
        buffer_put_uleb(&encoder->sections[NODES], place_of(encoder, nodes[node].step));
        if (links[node].first_child) {
            node = links[node].first_child;
            climb = 0;
            continue;
        }
        for (climb = 1; node && !links[node].next_sibling; climb++)
            node = nodes[node].parent;
        node = links[node].next_sibling;
    }
}

static uint32_t bin_of(const struct encoder *encoder, uint64_t time_ns)
{
    uint64_t start_ns = encoder->data->start_ns;
    return (MAX(MIN(time_ns, encoder->data->end_ns), start_ns) - start_ns) / encoder->bin_ns;
}

/* By lane, then by node, then in the order of the log. */
static cell_list list_cells(const struct encoder *encoder)
{
    const struct html_data *data = encoder->data;
    cell_list cells = {0};
    vector_reserve(&cells, data->log->samples.count);
    for (size_t i = 0; i < data->log->samples.count; i++) {
        const struct logged_sample *sample = &data->log->samples.items[i];
        struct sample_slot slot = data->slots[i];
        struct interval interval = html_data_interval(data, sample);
        uint32_t bin = bin_of(encoder, interval.start_ns);
        vector_push(&cells,
                    (struct cell){.key = map_key(slot.lane, encoder->positions[slot.leaf]),
                                  .bin = bin,
                                  .span = bin_of(encoder, interval.end_ns) - bin,
                                  .samples = sample->weight.samples,
                                  .cost = html_data_cost(data, data->lanes.items[slot.lane].measure,
                                                         sample->weight)});
    }
    sort_by_leading_key(cells.items, cells.count, sizeof *cells.items);
    size_t count = 0;
    vector_each (cell, &cells) {
        struct cell *last = count ? &cells.items[count - 1] : NULL;
        if (last && last->key == cell->key && last->bin == cell->bin && last->span == cell->span) {
            last->samples += cell->samples;
            last->cost += cell->cost;
        } else {
            cells.items[count++] = *cell;
        }
    }
    cells.count = count;
    return cells;
}

static uint64_t quantum_of(const struct encoder *encoder, uint32_t measure)
{
    const struct html_data *data = encoder->data;
    struct weight total = data->measures.items[measure].total;
    uint64_t step = html_data_cost(data, measure, total) / total.samples / ROUNDING_STEPS;
    uint64_t quantum = MAX(data->quanta.items[measure], 1);
    return encoder->detail->rounds_costs ? MAX(quantum, step) : quantum;
}

/* The lanes, as JSON. */
static json_t *encode_cells(struct encoder *encoder)
{
    OWNED_VECTOR cell_list cells = list_cells(encoder);
    json_t *lanes = json_array();
    for (size_t first = 0, next = 0; first < cells.count; first = next) {
        uint32_t lane = cells.items[first].key >> 32, last_node = 0;
        struct lane_key key = encoder->data->lanes.items[lane];
        /* What rounding drops goes to the next cell, so no subtree is off by over a quantum. */
        uint64_t quantum = quantum_of(encoder, key.measure), remainder = quantum / 2;
        for (; next < cells.count && cells.items[next].key >> 32 == lane; next++) {
            const struct cell *cell = &cells.items[next];
            buffer_put_uleb(&encoder->sections[STEPS], (uint32_t)cell->key - last_node);
            buffer_put_uleb(&encoder->sections[BINS], cell->bin);
            buffer_put_uleb(&encoder->sections[SPANS], cell->span);
            buffer_put_uleb(&encoder->sections[SAMPLES], cell->samples);
            buffer_put_uleb(&encoder->sections[COSTS], (remainder + cell->cost) / quantum);
            remainder = (remainder + cell->cost) % quantum;
            last_node = cell->key;
        }
        json_array_append_new(lanes, json_pack("{si si so so}", "measure", key.measure, "thread",
                                               key.thread, "first", json_count(first), "end",
                                               json_count(next)));
    }
    return lanes;
}

static json_t *measures_json(const struct encoder *encoder)
{
    const struct html_data *data = encoder->data;
    json_t *list = json_array();
    for (uint32_t i = 0; i < data->measures.count; i++) {
        const struct measure *measure = &data->measures.items[i];
        bool has_periods = data->context->weight != WEIGHT_SAMPLES && measure->total.period;
        json_array_append_new(
            list, json_pack("{so ss si sb sb sb so}", "name", html_facts_text(measure->name),
                            "unit", unit_name(has_periods ? measure->unit : UNIT_COUNT), "heapKind",
                            measure->heap_kind, "isOffCpu", measure->has_off_cpu, "isPreempted",
                            measure->is_preempted, "isUnnamed", measure->is_unnamed, "quantum",
                            json_count(quantum_of(encoder, i))));
    }
    return list;
}

static json_t *threads_json(const struct html_data *data)
{
    const struct profile *profile = data->context->profile;
    json_t *list = json_array();
    vector_each (id, &data->last_names) {
        const struct thread *thread = &profile->threads.items[*id];
        json_array_append_new(
            list, json_pack("{si si so so}", "pid", thread->pid, "tid", thread->tid, "name",
                            html_facts_text(profile_text(profile, thread->comm)), "process",
                            html_facts_text(profile_text(profile, thread->process_name))));
    }
    return list;
}

/* For each: its bin, the most that the heap was since the last, the heap, and the RSS. */
static json_t *heap_levels_json(const struct encoder *encoder)
{
    json_t *list = json_array();
    vector_each (level, &encoder->data->context->profile->heap_levels.points)
        json_array_append_new(list, json_pack("[i o o o]", bin_of(encoder, level->time_ns),
                                              json_count(level->top_heap_bytes),
                                              json_count(level->heap_bytes),
                                              json_count(level->rss_bytes)));
    return list;
}

static json_t *facts_json(struct encoder *encoder, json_t *lanes)
{
    const struct html_data *data = encoder->data;
    const struct profile *profile = data->context->profile;
    json_t *modules = json_array(), *runtimes = json_array();
    vector_each (module, &encoder->modules) {
        json_array_append_new(modules, html_facts_text(profile_text(profile, module->path)));
        json_array_append_new(runtimes, json_string(runtime_get(module->runtime)->title ?: ""));
    }
    json_t *facts = html_facts(data->context);
    json_object_update_new(
        facts, json_pack("{so so so so so si si so so so}", "measures", measures_json(encoder),
                         "threads", threads_json(data), "lanes", lanes, "modules", modules,
                         "runtimes", runtimes, "nodeCount", encoder->node_count, "binCount",
                         bin_of(encoder, data->end_ns) + 1, "binNs", json_count(encoder->bin_ns),
                         "durationNs", json_count(data->end_ns - data->start_ns), "elidedSamples",
                         json_count(data->elided_samples)));
    json_object_update_new(facts,
                           json_pack("{si so sb}", "placeCount", (int)encoder->places.count,
                                     "files", html_lines_json(&encoder->lines, data->context),
                                     "hasCallersLines", data->has_callers_lines));
    json_object_set_new(facts, "spanKinds", html_spans(profile, data->start_ns));
    json_object_set_new(facts, "waits",
                        html_waits(data->waits, data->context->names, data->start_ns));
    json_object_set_new(facts, "heapLevels", heap_levels_json(encoder));
    return facts;
}

static void move_section(struct buffer *section, struct buffer *out)
{
    buffer_put_uleb(out, section->count);
    buffer_put(out, section->items, section->count);
    buffer_deinit(section);
}

void html_encode(struct html_data *data, const struct html_detail *detail, struct buffer *out)
{
    html_data_reduce(data, detail);
    struct encoder encoder = {.data = data, .detail = detail};
    encoder.bin_ns = MAX((data->end_ns - data->start_ns) / detail->max_bins + 1, MIN_BIN_NS);
    encode_tree(&encoder);
    struct buffer facts = {0};
    json_put(facts_json(&encoder, encode_cells(&encoder)), &facts);
    move_section(&facts, out);
    for (enum data_section section = 0; section < SECTIONS; section++)
        move_section(&encoder.sections[section], out);
    free(encoder.positions);
    row_set_free(&encoder.functions);
    row_set_free(&encoder.modules);
    row_set_free(&encoder.places);
    html_lines_deinit(&encoder.lines);
}
