#include "report/diff.h"

#include "base/clock.h"
#include "report/diff_match.h"
#include "report/diff_unsampled.h"
#include "report/diff_weigh.h"

#include <math.h>
#include <stdio.h>

/** A node of the tree that all runs share. A function is the id of its name. */
struct shared_node {
    uint32_t parent;
    string_id function;
};

struct cell_key {
    uint32_t node, block;
};

/** One run, added up by the node at which a stack ends and by block of time. */
struct cells {
    ROW_SET(struct cell_key) keys;
    VECTOR(struct moments) moments;
    struct series whole;
};

struct builder {
    struct diff *diff;
    struct diff_builds builds;
    struct strings functions;
    VECTOR(string_id) modules; /* by function, in the diff's texts */
    ROW_SET(struct shared_node) nodes;
    VECTOR(double) widths;         /* by node */
    VECTOR(uint32_t) path_by_node; /* one more than its place in the diff's paths, or 0 */
    size_t run_count;
    struct cells *cells; /* by run */
    /* Each function's or path's runs in turn: */
    struct observation *whole, *selves, *totals, *paths;
};

static void moments_add(struct moments *sum, struct moments more)
{
    sum->sum += more.sum;
    sum->squares += more.squares;
}

static string_id function_of(struct builder *builder, const struct call_paths *paths,
                             struct path_step step)
{
    SCOPED(buffer) struct buffer name = {0};
    diff_put_name(&builder->builds, paths, step, &name);
    string_id function = strings_intern(&builder->functions, buffer_text(&name));
    *vector_at(&builder->modules, function) = strings_intern(
        &builder->diff->texts, profile_text(paths->profile, call_paths_module(paths, step)));
    return function;
}

/* Blocks hold equal numbers of samples. Without times, the order means nothing: there is one. */
static void gather(struct builder *builder, const struct diff_run *run, struct cells *cells)
{
    SCOPED(call_paths) struct call_paths paths;
    call_paths_init(&paths, diff_input_profile(run->input), run->input->names);
    OWNED_VECTOR VECTOR(string_id) by_step = {0};
    OWNED_VECTOR VECTOR(uint32_t) by_node = {0};
    vector_push(&by_node, 0);
    uint64_t seen = 0;
    vector_each (sample, run) {
        if (!measure_has(run->input->measure, sample->event))
            continue;
        uint32_t leaf = call_paths_leaf(&paths, sample->stack, sample->stop);
        while (by_step.count < paths.steps.count)
            vector_push(&by_step, function_of(builder, &paths, paths.steps.items[by_step.count]));
        while (by_node.count < paths.nodes.count) {
            struct path_node node = paths.nodes.items[by_node.count];
            struct shared_node shared = {.parent = by_node.items[node.parent],
                                         .function = by_step.items[node.step]};
            uint32_t id = row_set_intern(&builder->nodes, shared);
            vector_push(&by_node, id);
        }
        double progress = sample->time_ns ? (double)seen / run->total.samples : 0;
        struct cell_key key = {.node = by_node.items[leaf],
                               .block = MIN(progress * DIFF_BLOCKS, DIFF_BLOCKS - 1)};
        double cost = diff_run_cost(run, sample->weight);
        struct moments moments = {.sum = cost, .squares = cost * cost / sample->weight.samples};
        if (builder->diff->heap_interval)
            moments.squares = sample->weight.variance;
        moments_add(vector_at(&cells->moments, row_set_intern(&cells->keys, key)), moments);
        moments_add(&cells->whole.blocks[key.block], moments);
        builder->diff->has_times &= sample->time_ns != 0;
        seen += sample->weight.samples;
    }
}

static void add_widths(struct builder *builder, const struct diff_run *run,
                       const struct cells *cells)
{
    double whole = (double)DIFF_SIDES * builder->diff->sides[run->input->side].runs *
                   diff_run_cost(run, run->total);
    for (size_t i = 0; whole > 0 && i < cells->keys.count; i++)
        *vector_at(&builder->widths, cells->keys.items[i].node) +=
            cells->moments.items[i].sum / whole;
}

struct branch {
    uint32_t parent, node;
    double width;
    size_t depth;
};

static int compare_branches(const void *left, const void *right)
{
    const struct branch *a = left, *b = right;
    if (a->parent != b->parent)
        return COMPARE(a->parent, b->parent);
    return a->width != b->width ? COMPARE(b->width, a->width) : COMPARE(a->node, b->node);
}

static const char *keep_name(struct builder *builder, const char *name)
{
    return strings_get(&builder->diff->texts, strings_intern(&builder->diff->texts, name));
}

static void list_paths(struct builder *builder)
{
    const struct shared_node *nodes = builder->nodes.items;
    (void)vector_at(&builder->widths, builder->nodes.count - 1);
    double *widths = builder->widths.items;
    OWNED_VECTOR VECTOR(struct branch) branches = {0};
    OWNED_VECTOR VECTOR(struct branch) pending = {0};
    for (uint32_t node = builder->nodes.count - 1; node; node--) {
        widths[nodes[node].parent] += widths[node];
        if (widths[node] >= builder->diff->settings.min_width)
            vector_push(
                &branches,
                (struct branch){.parent = nodes[node].parent, .node = node, .width = widths[node]});
    }
    vector_sort(&branches, compare_branches);
    vector_push(&pending, (struct branch){.width = 1});
    while (pending.count) {
        struct branch at = pending.items[--pending.count];
        const char *name = strings_get(&builder->functions, nodes[at.node].function);
        vector_push(&builder->diff->paths,
                    (struct diff_path){.name = at.node ? keep_name(builder, name) : "all",
                                       .depth = at.depth,
                                       .width = at.width});
        builder->path_by_node.items[at.node] = builder->diff->paths.count;
        /* The widest child is pushed last, to come first. */
        for (size_t i = vector_rank(&branches, parent, at.node);
             i && branches.items[i - 1].parent == at.node; i--) {
            branches.items[i - 1].depth = at.depth + 1;
            vector_push(&pending, branches.items[i - 1]);
        }
    }
}

/** What a function or a path has of one run. */
struct portion {
    struct series series;
    double in_reference[REFERENCES];
};

static void portion_add(struct portion *portion, uint32_t block, struct moments moments,
                        unsigned references)
{
    moments_add(&portion->series.blocks[block], moments);
    for (enum reference reference = 0; reference < REFERENCES; reference++)
        portion->in_reference[reference] += references >> reference & 1 ? moments.sum : 0;
}

static struct observation observe_part(const struct builder *builder, size_t run,
                                       const struct series *part)
{
    uint64_t interval = builder->diff->heap_interval;
    return interval ? observation_of_heap(part, interval)
                    : observation_of(part, &builder->cells[run].whole);
}

static void observe(const struct builder *builder, size_t run, const struct portion *portions,
                    size_t count, struct observation *observations)
{
    for (size_t i = 0; i < count; i++) {
        struct observation *at = &observations[i * builder->run_count + run];
        *at = observe_part(builder, run, &portions[i].series);
        memcpy(at->in_reference, portions[i].in_reference, sizeof at->in_reference);
    }
}

static void observe_selves(struct builder *builder, size_t run)
{
    const struct cells *cells = &builder->cells[run];
    size_t functions = strings_count(&builder->functions);
    OWNED_MEMORY struct portion *selves = memory_new(functions, sizeof *selves);
    for (size_t i = 0; i < cells->keys.count; i++) {
        struct cell_key key = cells->keys.items[i];
        string_id function = builder->nodes.items[key.node].function;
        moments_add(&selves[function].series.blocks[key.block], cells->moments.items[i]);
    }
    observe(builder, run, selves, functions, builder->selves);
    builder->whole[run] = observe_part(builder, run, &cells->whole);
}

static void observe_totals(struct builder *builder, size_t run, const uint8_t *members)
{
    const struct cells *cells = &builder->cells[run];
    const struct shared_node *nodes = builder->nodes.items;
    size_t functions = strings_count(&builder->functions), path_count = builder->diff->paths.count;
    OWNED_MEMORY struct portion *totals = memory_new(functions, sizeof *totals);
    OWNED_MEMORY struct portion *paths = memory_new(path_count + 1, sizeof *paths);
    OWNED_MEMORY size_t *last_counted = memory_new(functions, sizeof *last_counted);
    for (size_t i = 0; i < cells->keys.count; i++) {
        struct cell_key key = cells->keys.items[i];
        struct moments moments = cells->moments.items[i];
        unsigned references = members[nodes[key.node].function];
        portion_add(&paths[builder->path_by_node.items[0]], key.block, moments, references);
        for (uint32_t node = key.node; node; node = nodes[node].parent) {
            portion_add(&paths[builder->path_by_node.items[node]], key.block, moments, references);
            /* A recursive function counts once in a sample's total. */
            if (last_counted[nodes[node].function] != i + 1)
                portion_add(&totals[nodes[node].function], key.block, moments, references);
            last_counted[nodes[node].function] = i + 1;
        }
    }
    observe(builder, run, totals, functions, builder->totals);
    observe(builder, run, paths + 1, path_count, builder->paths);
}

static int compare_rows(const void *left, const void *right)
{
    const struct diff_row *a = left, *b = right;
    const struct change_estimate *first = &a->growth.estimate, *second = &b->growth.estimate;
    if (first->is_significant != second->is_significant)
        return COMPARE(second->is_significant, first->is_significant);
    int order = COMPARE(fabs(second->after - second->before), fabs(first->after - first->before));
    return order ? order : strcmp(a->name, b->name);
}

static void list_rows(struct builder *builder, const struct weigher *weigher)
{
    struct diff *diff = builder->diff;
    size_t functions = strings_count(&builder->functions);
    const struct observation *family = diff->settings.by_total ? builder->totals : builder->selves;
    double risk_rate = weigher_risk_rate(weigher, family, functions);
    for (string_id id = 1; id < functions; id++) {
        const struct observation *part = family + id * builder->run_count;
        double share = noise_mean_share(&weigher->model, part), risk = risk_rate * share;
        vector_push(&diff->rows,
                    (struct diff_row){
                        .name = keep_name(builder, strings_get(&builder->functions, id)),
                        .symbol_length = diff_symbol_length(&builder->builds,
                                                            strings_get(&builder->functions, id)),
                        .module = strings_get(&diff->texts, builder->modules.items[id]),
                        .measured = diff->settings.is_absolute
                                        ? estimate_cost(&weigher->model, part, risk)
                                        : estimate_share(&weigher->model, part, risk),
                        .growth = weigher_growth(weigher, part, risk),
                    });
    }
    vector_sort(&diff->rows, compare_rows);
}

static void weigh_paths(struct builder *builder, const struct weigher *weigher)
{
    struct diff *diff = builder->diff;
    double risk_rate = weigher_risk_rate(weigher, builder->paths, diff->paths.count);
    for (size_t i = 0; i < diff->paths.count; i++) {
        const struct observation *part = builder->paths + i * builder->run_count;
        diff->paths.items[i].growth =
            weigher_growth(weigher, part, risk_rate * noise_mean_share(&weigher->model, part));
    }
}

static struct observation *new_observations(const struct builder *builder, size_t count)
{
    return memory_new(count, builder->run_count * sizeof(struct observation));
}

static void weigh(struct builder *builder)
{
    struct diff *diff = builder->diff;
    size_t functions = strings_count(&builder->functions);
    builder->whole = new_observations(builder, 1);
    builder->selves = new_observations(builder, functions);
    for (size_t run = 0; run < builder->run_count; run++)
        observe_selves(builder, run);
    SCOPED(weigher) struct weigher weigher;
    weigher_init(&weigher, diff, builder->whole, builder->selves, functions);
    if (diff->settings.by_total || diff->paths.count) {
        builder->totals = new_observations(builder, functions);
        builder->paths = new_observations(builder, diff->paths.count);
        for (size_t run = 0; run < builder->run_count; run++)
            observe_totals(builder, run, weigher.references.members);
    }
    weigher_summarise(&weigher, builder->selves, functions, diff);
    list_rows(builder, &weigher);
    weigh_paths(builder, &weigher);
}

static void builder_deinit(struct builder *builder)
{
    diff_builds_deinit(&builder->builds);
    strings_deinit(&builder->functions);
    vector_free(&builder->modules);
    row_set_free(&builder->nodes);
    vector_free(&builder->widths);
    vector_free(&builder->path_by_node);
    for (size_t run = 0; run < builder->run_count; run++) {
        row_set_free(&builder->cells[run].keys);
        vector_free(&builder->cells[run].moments);
    }
    free(builder->cells);
    free(builder->whole);
    free(builder->selves);
    free(builder->totals);
    free(builder->paths);
}

static void survey(struct builder *builder, const struct diff_runs *runs)
{
    struct diff *diff = builder->diff;
    const struct measure *first = runs->kept.items[0].input->measure;
    diff->event = keep_name(builder, first->name);
    diff->unit = first->total.period ? first->unit : UNIT_COUNT;
    diff->problem = runs->problem ? keep_name(builder, runs->problem) : NULL;
    vector_each (run, &runs->kept) {
        const struct diff_input *input = run->input;
        if (run == runs->kept.items || input != run[-1].input)
            diff_builds_add(&builder->builds, diff_input_profile(input), input->names);
        diff->sides[input->side].runs++;
        diff->sides[input->side].samples += run->total.samples;
        diff->sides[input->side].cost += measure_cost(input->measure, run->total);
    }
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        diff->sides[side].cost /= diff->sides[side].runs;
        diff->sides[side].outliers = runs->outliers[side];
    }
}

void diff_init(struct diff *diff, const struct diff_runs *runs,
               const struct diff_settings *settings)
{
    *diff = (struct diff){.settings = *settings,
                          .scale = runs->scale,
                          .is_saturated = runs->is_saturated,
                          .has_one_event = runs->has_one_event,
                          .heap_interval = runs->heap_interval,
                          .has_times = true};
    SCOPED(builder)
    struct builder builder = {.diff = diff,
                              .run_count = runs->kept.count,
                              .cells = memory_new(runs->kept.count, sizeof(struct cells))};
    survey(&builder, runs);
    (void)row_set_intern(&builder.nodes, (struct shared_node){.parent = UINT32_MAX});
    for (size_t i = 0; i < runs->kept.count; i++) {
        gather(&builder, &runs->kept.items[i], &builder.cells[i]);
        add_widths(&builder, &runs->kept.items[i], &builder.cells[i]);
    }
    (void)vector_at(&builder.path_by_node, builder.nodes.count - 1);
    if (settings->min_width > 0)
        list_paths(&builder);
    weigh(&builder);
    diff->unsampled = diff_unsampled(diff, runs);
}

void diff_deinit(struct diff *diff)
{
    vector_free(&diff->rows);
    vector_free(&diff->paths);
    strings_deinit(&diff->texts);
}

double diff_points(const struct diff *diff, double cost)
{
    return diff->whole.estimate.before > 0 ? 100 * cost / diff->whole.estimate.before : 0;
}

const char *growth_verdict(const struct growth *growth)
{
    if (growth->estimate.is_significant)
        return growth->estimate.after > growth->estimate.before ? "grew" : "shrank";
    return growth->possible > 0 ? "unclear" : "noise";
}

struct diff_texts diff_texts_of(const struct diff *diff, const struct change_estimate *change)
{
    const char *level = "%.2f%%", *difference = "%+.2f";
    double scale = diff_points(diff, 1);
    if (diff->settings.is_absolute) {
        bool is_time = diff->unit == UNIT_NANOSECONDS;
        level = is_time ? "%.1f ms" : diff->unit == UNIT_BYTES ? "%.0f B" : "%.0f";
        difference = is_time ? "%+.1f" : "%+.0f";
        scale = is_time ? 1.0 / NS_PER_MS : 1;
    }
    struct diff_texts texts;
    snprintf(texts.before, sizeof texts.before, level, scale * change->before);
    snprintf(texts.after, sizeof texts.after, level, scale * change->after);
    snprintf(texts.change, sizeof texts.change, difference,
             scale * (change->after - change->before));
    snprintf(texts.low, sizeof texts.low, difference, scale * change->low);
    snprintf(texts.high, sizeof texts.high, difference, scale * change->high);
    return texts;
}
