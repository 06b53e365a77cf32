#include "report/diff.h"

#include "base/clock.h"
#include "report/diff_match.h"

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
    struct comparison *selves, *totals, *paths;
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
    call_paths_init(&paths, run->profile, run->names);
    OWNED_VECTOR VECTOR(string_id) by_step = {0};
    OWNED_VECTOR VECTOR(uint32_t) by_node = {0};
    vector_push(&by_node, 0);
    uint64_t seen = 0;
    vector_each (sample, &run->log->samples) {
        if (!measure_has(run->measure, sample->event))
            continue;
        uint32_t leaf = call_paths_leaf(&paths, sample->stack, sample->stop);
        while (by_step.count < paths.steps.count)
            vector_push(&by_step, function_of(builder, &paths, paths.steps.items[by_step.count]));
        while (by_node.count < paths.nodes.count) {
            struct path_node node = paths.nodes.items[by_node.count];
            struct shared_node shared = {by_node.items[node.parent], by_step.items[node.step]};
            uint32_t id = row_set_intern(&builder->nodes, shared);
            vector_push(&by_node, id);
        }
        double progress = sample->time_ns ? (double)seen / run->measure->total.samples : 0;
        struct cell_key key = {by_node.items[leaf], MIN(progress * DIFF_BLOCKS, DIFF_BLOCKS - 1)};
        double cost = measure_cost(run->measure, sample->weight);
        struct moments moments = {cost, cost * cost / sample->weight.samples};
        moments_add(vector_at(&cells->moments, row_set_intern(&cells->keys, key)), moments);
        moments_add(&cells->whole.blocks[key.block], moments);
        builder->diff->has_times &= sample->time_ns != 0;
        seen += sample->weight.samples;
    }
}

static void add_widths(struct builder *builder, const struct diff_run *run,
                       const struct cells *cells)
{
    double whole = (double)DIFF_SIDES * builder->diff->sides[run->side].runs *
                   measure_cost(run->measure, run->measure->total);
    for (size_t i = 0; i < cells->keys.count; i++)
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
        if (widths[node] >= builder->diff->settings.least_width)
            vector_push(&branches, (struct branch){nodes[node].parent, node, widths[node]});
    }
    vector_sort(&branches, compare_branches);
    vector_push(&pending, (struct branch){.width = 1});
    while (pending.count) {
        struct branch at = pending.items[--pending.count];
        const char *name = strings_get(&builder->functions, nodes[at.node].function);
        vector_push(
            &builder->diff->paths,
            (struct diff_path){at.node ? keep_name(builder, name) : "all", at.depth, at.width});
        builder->path_by_node.items[at.node] = builder->diff->paths.count;
        /* The widest child is pushed last, to come first. */
        for (size_t i = vector_rank(&branches, parent, at.node);
             i && branches.items[i - 1].parent == at.node; i--) {
            branches.items[i - 1].depth = at.depth + 1;
            vector_push(&pending, branches.items[i - 1]);
        }
    }
}

static void add_evidence(struct comparison *comparisons, const struct series *series, size_t count,
                         const struct diff_run *run, const struct series *whole, bool is_absolute)
{
    for (size_t i = 0; i < count; i++)
        evidence_add_run(&comparisons[i].sides[run->side], &series[i], whole, is_absolute);
}

static void weigh_run(struct builder *builder, const struct diff_run *run,
                      const struct cells *cells)
{
    const struct shared_node *nodes = builder->nodes.items;
    size_t functions = strings_count(&builder->functions), path_count = builder->diff->paths.count;
    OWNED_MEMORY struct series *selves = memory_new(functions, sizeof *selves);
    OWNED_MEMORY struct series *totals = memory_new(functions, sizeof *totals);
    OWNED_MEMORY struct series *paths = memory_new(path_count + 1, sizeof *paths);
    OWNED_MEMORY size_t *last_counted = memory_new(functions, sizeof *last_counted);
    for (size_t i = 0; i < cells->keys.count; i++) {
        struct cell_key key = cells->keys.items[i];
        struct moments moments = cells->moments.items[i];
        moments_add(&selves[nodes[key.node].function].blocks[key.block], moments);
        for (uint32_t node = key.node; node; node = nodes[node].parent) {
            moments_add(&paths[builder->path_by_node.items[node]].blocks[key.block], moments);
            /* A recursive function counts once in a sample's total. */
            if (last_counted[nodes[node].function] != i + 1)
                moments_add(&totals[nodes[node].function].blocks[key.block], moments);
            last_counted[nodes[node].function] = i + 1;
        }
    }
    if (path_count)
        paths[1] = cells->whole;
    bool is_absolute = builder->diff->settings.is_absolute;
    add_evidence(builder->selves, selves, functions, run, &cells->whole, is_absolute);
    add_evidence(builder->totals, totals, functions, run, &cells->whole, is_absolute);
    add_evidence(builder->paths, paths + 1, path_count, run, &cells->whole, is_absolute);
}

/*
 * Testing thousands at once must not find changes by luck. The risk is divided among them by
 * their shares, so that a long tail of rare functions does not blunt the test of the large ones.
 * The result is the risk for a share of 1.
 */
static double risk_rate(const struct diff *diff, const struct comparison *family, size_t count)
{
    double shares = 0;
    for (size_t i = 0; i < count; i++)
        shares += comparison_share(&family[i]);
    return (1 - diff->settings.confidence) / MAX(shares, 1);
}

static struct change_estimate estimate(const struct diff *diff, const struct comparison *comparison,
                                       double rate)
{
    struct change_estimate change =
        comparison_estimate(comparison, diff->noise, rate * comparison_share(comparison));
    if (!diff->settings.is_absolute) {
        change.low = MAX(change.low, -1);
        change.high = MIN(change.high, 1);
    }
    return change;
}

static int compare_rows(const void *left, const void *right, void *diff)
{
    const struct change_estimate *a = diff_row_change(diff, left);
    const struct change_estimate *b = diff_row_change(diff, right);
    if (a->is_significant != b->is_significant)
        return COMPARE(b->is_significant, a->is_significant);
    int order = COMPARE(fabs(b->after - b->before), fabs(a->after - a->before));
    return order ? order
                 : strcmp(((const struct diff_row *)left)->name,
                          ((const struct diff_row *)right)->name);
}

static void conclude(struct builder *builder)
{
    struct diff *diff = builder->diff;
    size_t functions = strings_count(&builder->functions);
    double scatter = comparisons_scatter(builder->selves, functions);
    diff->noise = MAX(diff->settings.noise, scatter);
    double self_rate = risk_rate(diff, builder->selves, functions);
    double total_rate = risk_rate(diff, builder->totals, functions);
    for (string_id id = 1; id < functions; id++)
        vector_push(&diff->rows,
                    (struct diff_row){keep_name(builder, strings_get(&builder->functions, id)),
                                      strings_get(&diff->texts, builder->modules.items[id]),
                                      estimate(diff, &builder->selves[id], self_rate),
                                      estimate(diff, &builder->totals[id], total_rate)});
    qsort_r(diff->rows.items, diff->rows.count, sizeof *diff->rows.items, compare_rows, diff);
    double path_rate = risk_rate(diff, builder->paths, diff->paths.count);
    for (size_t i = 0; i < diff->paths.count; i++)
        diff->paths.items[i].total = estimate(diff, &builder->paths[i], path_rate);
}

static void builder_deinit(struct builder *builder)
{
    diff_builds_deinit(&builder->builds);
    strings_deinit(&builder->functions);
    vector_free(&builder->modules);
    row_set_free(&builder->nodes);
    vector_free(&builder->widths);
    vector_free(&builder->path_by_node);
    free(builder->selves);
    free(builder->totals);
    free(builder->paths);
}

static void survey(struct builder *builder, const struct diff_run *runs, size_t run_count)
{
    struct diff *diff = builder->diff;
    diff->event = keep_name(builder, runs->measure->name);
    diff->counts_time = runs->measure->counts_time && runs->measure->total.period;
    for (const struct diff_run *run = runs; run < runs + run_count; run++) {
        diff_builds_add(&builder->builds, run->profile);
        diff->sides[run->side].runs++;
        diff->sides[run->side].samples += run->measure->total.samples;
        diff->sides[run->side].cost += measure_cost(run->measure, run->measure->total);
    }
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        diff->sides[side].cost /= diff->sides[side].runs;
}

void diff_init(struct diff *diff, const struct diff_run *runs, size_t run_count,
               const struct diff_settings *settings)
{
    *diff = (struct diff){*settings, .has_times = true};
    SCOPED(builder) struct builder builder = {diff};
    survey(&builder, runs, run_count);
    (void)row_set_intern(&builder.nodes, (struct shared_node){.parent = UINT32_MAX});
    OWNED_MEMORY struct cells *cells = memory_new(run_count, sizeof *cells);
    for (size_t i = 0; i < run_count; i++) {
        gather(&builder, &runs[i], &cells[i]);
        add_widths(&builder, &runs[i], &cells[i]);
    }
    (void)vector_at(&builder.path_by_node, builder.nodes.count - 1);
    if (settings->least_width > 0)
        list_paths(&builder);

    builder.selves = memory_new(strings_count(&builder.functions), sizeof *builder.selves);
    builder.totals = memory_new(strings_count(&builder.functions), sizeof *builder.totals);
    builder.paths = memory_new(diff->paths.count, sizeof *builder.paths);
    for (size_t i = 0; i < run_count; i++) {
        weigh_run(&builder, &runs[i], &cells[i]);
        row_set_free(&cells[i].keys);
        vector_free(&cells[i].moments);
    }
    conclude(&builder);
}

void diff_deinit(struct diff *diff)
{
    vector_free(&diff->rows);
    vector_free(&diff->paths);
    strings_deinit(&diff->texts);
}

const struct change_estimate *diff_row_change(const struct diff *diff, const struct diff_row *row)
{
    return diff->settings.by_total ? &row->total : &row->self;
}

bool diff_row_grew(const struct diff *diff, const struct diff_row *row, double points)
{
    const struct change_estimate *change = diff_row_change(diff, row);
    double whole = diff->settings.is_absolute ? diff->sides[DIFF_BEFORE].cost : 1;
    /* 0.6 less 0.5 is not more than 10 points, whichever way the doubles round. */
    return change->is_significant && 100 * (change->after - change->before) / whole > points + 1e-9;
}

struct diff_texts diff_texts_of(const struct diff *diff, const struct change_estimate *change)
{
    const char *level = "%.2f%%", *difference = "%+.2f";
    double scale = 100;
    if (diff->settings.is_absolute) {
        level = diff->counts_time ? "%.1f ms" : "%.0f";
        difference = diff->counts_time ? "%+.1f" : "%+.0f";
        scale = diff->counts_time ? 1.0 / NS_PER_MS : 1;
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
