#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/reading.h"
#include "cli/view/trust.h"
#include "os/proc.h"
#include "profile/parallel.h"
#include "report/tally.h"

enum { DEEPEST_INDENT = 30 };

struct ps_command {
    struct reading reading;
    double min_percent;
    bool json;
};

/* By the ids of the tree. Row 0 is above the roots. */
struct ps_row {
    struct weight self, total; /* of the first measure; the latter with the descendants */
    uint64_t samples;          /* of all measures */
    string_id name;
    uint32_t parent, depth;
    id_list children;
};

struct ps_table {
    const struct process_tree *tree;
    const struct measure *measure; /* NULL without samples */
    VECTOR(struct ps_row) rows;
    id_list order; /* depth first */
};

#define AT(field) offsetof(struct ps_command, field)

static const struct option_spec specs[] = {
    {"percent-limit", 0, "PERCENT", option_percent, AT(min_percent),
     "leave out what is smaller, with its descendants"},
    {"json", 0, NULL, option_flag, AT(json), "print one JSON object"},
    {0},
};

static void ps_table_deinit(struct ps_table *table)
{
    vector_each (row, &table->rows)
        vector_free(&row->children);
    vector_free(&table->rows);
    vector_free(&table->order);
}

static void add_costs(struct ps_table *table, const struct tally *tally)
{
    for (size_t i = 0; i < tally->keys.count; i++) {
        const struct tally_key *key = &tally->keys.items[i];
        const struct owner *owner = &tally->owners.items[key->owner];
        struct ps_row *row = &table->rows.items[owner->process];
        row->samples += tally->weights.items[i].samples;
        if (parallel_rank_of(profile_text(tally->profile, row->name)) < 0)
            row->name = owner->process_name;
        if (measure_has(table->measure, key->event))
            weight_add(&row->self, tally->weights.items[i]);
    }
}

/* Parents are taken one by one, and never one that would close a circle. */
static void link_rows(struct ps_table *table)
{
    struct ps_row *rows = table->rows.items;
    for (uint32_t id = 1; id < table->rows.count; id++) {
        uint32_t parent = process_tree_parent(table->tree, id), above = parent;
        while (above && above != id)
            above = rows[above].parent;
        rows[id].parent = above ? 0 : parent;
        vector_push(&rows[rows[id].parent].children, id);
    }
    for (uint32_t id = 1; id < table->rows.count; id++)
        for (uint32_t above = id; above && rows[id].self.samples; above = rows[above].parent)
            weight_add(&rows[above].total, rows[id].self);
}

static int compare_lighter_first(const void *left, const void *right, void *context)
{
    const struct ps_row *rows = context;
    int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    return weight_compare(rows[b].total, rows[a].total) ?: COMPARE(b, a);
}

static double percent_of(const struct ps_table *table, struct weight part)
{
    return table->measure ? weight_percent(part, table->measure->total) : 0;
}

static void order_rows(struct ps_table *table, double min_percent)
{
    OWNED_VECTOR id_list pending = {0};
    vector_push(&pending, 0);
    while (pending.count) {
        int32_t id = pending.items[--pending.count];
        struct ps_row *row = &table->rows.items[id];
        if (id && percent_of(table, row->total) < min_percent)
            continue;
        if (id)
            vector_push(&table->order, id);
        if (row->children.count)
            qsort_r(row->children.items, row->children.count, sizeof id, compare_lighter_first,
                    table->rows.items);
        vector_each (child, &row->children) {
            table->rows.items[*child].depth = id ? row->depth + 1 : 0;
            vector_push(&pending, *child);
        }
    }
}

static const char *cmdline_of(const struct ps_table *table, int32_t id)
{
    const struct process_tree *tree = table->tree;
    return profile_text(tree->profile,
                        tree->titles.items[tree->processes.items[id].last_title].text);
}

static void print_json(const struct ps_table *table)
{
    json_t *rows = json_array();
    vector_each (id, &table->order) {
        const struct ps_row *row = &table->rows.items[*id];
        const struct tree_process *process = &table->tree->processes.items[*id];
        OWNED_MEMORY char *cmdline = text_clean(cmdline_of(table, *id), TEXT_FOR_DATA);
        json_array_append_new(
            rows,
            json_pack("{si so ss so so so so si}", "pid", process->pid, "parent",
                      process->parent_pid > 0 ? json_integer(process->parent_pid) : json_null(),
                      "cmdline", cmdline, "samples", json_count(row->samples), "process",
                      json_text(profile_text(table->tree->profile, row->name)), "self_period",
                      json_count(row->self.period), "total_period", json_count(row->total.period),
                      "depth", (int)row->depth));
    }
    json_write_line(json_pack("{so so}", "rows", rows, "event",
                              json_text(table->measure ? table->measure->name : NULL)),
                    stdout);
}

static void print_text(const struct ps_table *table)
{
    const struct measure *measure = table->measure;
    printf("%7s %7s ", "Total", "Self");
    OWNED_MEMORY char *event = text_clean(measure ? measure->name : "", TEXT_FOR_TERMINAL);
    int width = MAX((int)strlen(event), 12);
    printf("%*s %8s  Command line\n", width, event, "PID");
    vector_each (id, &table->order) {
        const struct ps_row *row = &table->rows.items[*id];
        printf("%6.2f%% %6.2f%% %*s %8d  %*s", percent_of(table, row->total),
               percent_of(table, row->self), width,
               measure ? unit_format(measure->unit, row->self.period).text : "",
               table->tree->processes.items[*id].pid, 2 * (int)MIN(row->depth, DEEPEST_INDENT), "");
        int32_t rank = parallel_rank_of(profile_text(table->tree->profile, row->name));
        if (rank >= 0)
            printf("[rank %d] ", rank);
        print_clean(cmdline_of(table, *id), 0, stdout);
        putchar('\n');
    }
}

static struct error *run_ps(struct call *call)
{
    struct ps_command *command = call->settings;
    struct reading *reading = &command->reading;
    reading->name_settings.no_lines = true;
    reading_init(reading, &call->operands);
    SCOPED(tally)
    struct tally tally = {.profile = &reading->profile,
                          .split = SPLIT_TREE_PROCESS | SPLIT_PROCESS_NAME};
    struct sink sink = tally_sink(&tally);
    TRY(reading_run(reading, &sink));
    SCOPED(measures) struct measures measures = tally_measures(&tally, reading_joins_time(reading));
    SCOPED(ps_table) struct ps_table table = {.tree = &tally.processes, .measure = measures.items};
    (void)vector_at(&table.rows, MAX(tally.processes.processes.count, 1) - 1);
    add_costs(&table, &tally);
    link_rows(&table);
    order_rows(&table, command->min_percent);
    if (command->json)
        print_json(&table);
    else
        print_text(&table);
    return reading_finish(reading);
}

static void ps_command_deinit(void *settings)
{
    reading_deinit(&((struct ps_command *)settings)->reading);
}

COMMAND({
    .name = "ps",
    .summary = "show the processes as a tree, with their command lines and cost",
    .synopsis = "ps [OPTIONS] [FILE...]",
    .examples = {{"ps", "the processes in sonde.data"},
                 {"ps --json build.data", "of another recording, for a program to read"}},
    .groups = {{reading_input_options, AT(reading)}, {specs}, {reading_options, AT(reading)}},
    .max_operands = ANY_OPERANDS,
    .settings_size = sizeof(struct ps_command),
    .deinit = ps_command_deinit,
    .run = run_ps,
});
