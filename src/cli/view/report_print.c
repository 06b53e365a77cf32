#include "cli/view/report_print.h"

#include "base/json.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/view/heap_print.h"
#include "cli/view/trust.h"
#include "cli/view/wait_print.h"
#include "profile/fields.h"
#include "report/near_miss.h"

#include <inttypes.h>

enum { WIDEST_COLUMN = 40, DEEPEST_INDENT = 60 };

static const char *const titles[KEY_FIELD] = {"Symbol",  "Module",       "Thread", "Process",
                                              "Command", "Command line", "Line"};

static const char *title_of(const struct flat_settings *settings, enum flat_key key)
{
    return key < KEY_FIELD ? titles[key] : settings->field_names[key - KEY_FIELD];
}

static char *field_text(const struct tally *tally, const struct flat_row *row, size_t index)
{
    const struct sample_field *field = tally_field(tally, &row->owner, index);
    SCOPED(buffer) struct buffer text = {0};
    if (field)
        field_put_value(tally->profile, field, &text);
    return string_copy(field ? buffer_text(&text) : "-");
}

static const char *module_name(const struct profile *profile, string_id path)
{
    const char *text = profile_text(profile, path);
    const char *member = strstr(text, "!/");
    if (!member)
        return path ? text_file_name(text) : "[unknown]";
    const char *slash = memrchr(text, '/', member - text);
    return slash ? slash + 1 : text;
}

/* Where no column has the function, it follows its line. */
static char *line_text(const struct profile *profile, const struct flat_row *row, bool has_label)
{
    if (!row->line)
        return string_copy(has_label ? row->label : "-");
    return string_format("%s:%" PRIu32 "%s%s", text_file_name(profile_text(profile, row->file)),
                         row->line, has_label && *row->label ? "  " : "",
                         has_label ? row->label : "");
}

static char *cell_text(const struct tally *tally, const struct flat_settings *settings,
                       const struct flat_row *row, enum flat_key key)
{
    const struct profile *profile = tally->profile;
    switch (key) {
    case KEY_SYMBOL:
        return string_copy(row->label);
    case KEY_MODULE:
        return string_copy(module_name(profile, row->module));
    case KEY_THREAD:
        return string_format("%d %s", row->owner.tid, profile_text(profile, row->owner.comm));
    case KEY_PROCESS:
        return string_format("%d %s", row->owner.pid,
                             profile_text(profile, row->owner.process_name));
    case KEY_COMM:
        return string_copy(profile_text(profile, row->owner.comm));
    case KEY_CMDLINE:
        return string_copy(profile_text(profile, row->owner.cmdline));
    case KEY_LINE:
        return line_text(profile, row, !flat_has_key(settings, KEY_SYMBOL));
    default:
        return field_text(tally, row, key - KEY_FIELD);
    }
}

void report_print_table(const struct tally *tally, const struct measure *measure,
                        struct names *names, const struct flat_settings *settings)
{
    OWNED_VECTOR flat_rows rows = flat_build(tally, measure, names, settings);
    int widths[KEY_COUNT] = {0};
    for (size_t i = 0; i + 1 < settings->key_count; i++) {
        widths[i] = strlen(title_of(settings, settings->keys[i]));
        vector_each (row, &rows) {
            OWNED_MEMORY char *text = cell_text(tally, settings, row, settings->keys[i]);
            widths[i] = MAX(widths[i], (int)MIN(strlen(text), WIDEST_COLUMN));
        }
    }
    bool is_heap = measure->heap_kind;
    printf("%7s %7s %8s", "Self", "Total", is_heap ? HEAP_COLUMN_TITLES : "Samples");
    for (size_t i = 0; i < settings->key_count; i++)
        printf("  %-*s", widths[i], title_of(settings, settings->keys[i]));
    putchar('\n');
    vector_each (row, &rows) {
        printf("%6.2f%% %6.2f%% ", weight_percent(row->self, measure->total),
               weight_percent(row->total, measure->total));
        if (is_heap)
            heap_print_columns(settings->by_total ? row->total : row->self);
        else
            printf("%8" PRIu64, row->self.samples);
        for (size_t i = 0; i < settings->key_count; i++) {
            OWNED_MEMORY char *text = cell_text(tally, settings, row, settings->keys[i]);
            fputs("  ", stdout);
            print_clean(text, widths[i], stdout);
        }
        putchar('\n');
    }
}

static json_t *row_json(const struct tally *tally, const struct measure *measure,
                        struct names *names, const struct flat_row *row)
{
    const struct profile *profile = tally->profile;
    struct routine routine =
        row->routine ? *names_routine(names, row->routine) : (struct routine){0};
    json_t *json = json_pack("{so so so so so so so}", "symbol",
                             json_text(profile_text(profile, routine.name)), "module",
                             json_text(profile_text(profile, row->module)), "self",
                             json_count(row->self.samples), "total", json_count(row->total.samples),
                             "self_period", json_count(row->self.period), "total_period",
                             json_count(row->total.period), "event", json_text(measure->name));
    if (measure->heap_kind)
        heap_add_json_keys(json, row->self, row->total);
    if (row->routine && *names_qualifier(names, row->routine))
        json_object_set_new(json, "qualifier", json_text(names_qualifier(names, row->routine)));
    if (routine.start)
        json_object_set_new(json, "address", json_sprintf("0x%" PRIx64, routine.start));
    if (row->owner.pid && (tally->split & SPLIT_PID))
        json_object_set_new(json, "pid", json_integer(row->owner.pid));
    if (row->owner.tid && (tally->split & SPLIT_TID))
        json_object_set_new(json, "tid", json_integer(row->owner.tid));
    if (row->owner.comm)
        json_object_set_new(json, "comm", json_text(profile_text(profile, row->owner.comm)));
    if (row->owner.process_name)
        json_object_set_new(json, "process",
                            json_text(profile_text(profile, row->owner.process_name)));
    if (row->owner.cmdline)
        json_object_set_new(json, "cmdline", json_text(profile_text(profile, row->owner.cmdline)));
    json_t *fields = tally->split & SPLIT_FIELDS ? json_object() : NULL;
    for (size_t i = 0; i < MAX_SPLIT_FIELDS; i++)
        if (row->owner.fields[i])
            json_object_set_new(fields, tally->field_names[i],
                                field_json(profile, tally_field(tally, &row->owner, i)));
    if (fields)
        json_object_set_new(json, "fields", fields);
    return json;
}

struct ranked_row {
    uint64_t samples;
    size_t position;
    json_t *json;
};

static int compare_ranks(const void *left, const void *right)
{
    const struct ranked_row *a = left, *b = right;
    return a->samples != b->samples ? COMPARE(b->samples, a->samples)
                                    : COMPARE(a->position, b->position);
}

/* Rows are in samples here, so they go by samples and not by period. */
void report_print_json(const struct tally *tally, const struct measures *measures,
                       struct names *names, const struct flat_settings *settings)
{
    OWNED_VECTOR VECTOR(struct ranked_row) ranked = {0};
    vector_each (measure, measures) {
        OWNED_VECTOR flat_rows rows = flat_build(tally, measure, names, settings);
        vector_each (row, &rows) {
            json_t *json = row_json(tally, measure, names, row);
            if (flat_has_key(settings, KEY_LINE)) {
                json_object_set_new(json, "file",
                                    json_text(profile_text(tally->profile, row->file)));
                json_object_set_new(json, "line",
                                    row->line ? json_integer(row->line) : json_null());
            }
            vector_push(&ranked,
                        (struct ranked_row){.samples = settings->by_total ? row->total.samples
                                                                          : row->self.samples,
                                            .position = ranked.count,
                                            .json = json});
        }
    }
    vector_sort(&ranked, compare_ranks);
    json_t *rows = json_array();
    vector_each (row, &ranked)
        json_array_append_new(rows, row->json);
    json_t *report = json_pack("{so}", "rows", rows);
    vector_each (measure, measures)
        if (measure_is_blocked_time(measure))
            json_object_set_new(report, "wait_sites",
                                wait_sites_json(tally, measure, names, settings));
    json_write_line(report, stdout);
}

static bool is_slight(const struct tree *tree, uint32_t node, const struct measure *measure,
                      double min_percent)
{
    return weight_percent(tree->nodes.items[node].total, measure->total) < min_percent;
}

/* The next node that is not slight. */
static uint32_t next_shown(const struct tree *tree, uint32_t node, const struct measure *measure,
                           double min_percent, size_t *depth)
{
    node = tree_next(tree, node, false, depth);
    while (node && is_slight(tree, node, measure, min_percent))
        node = tree_next(tree, node, true, depth);
    return node;
}

/* In an inverted tree a stack ends at its root, which is nobody's own time. */
static struct weight own_weight(const struct tree *tree, uint32_t node,
                                const struct tree_settings *settings)
{
    return settings->inverted ? (struct weight){0} : tree->nodes.items[node].self;
}

void report_print_tree(const struct tally *tally, const struct measure *measure,
                       struct names *names, const struct tree_settings *settings,
                       double min_percent)
{
    SCOPED(tree) struct tree tree = {0};
    tree_init(&tree, tally, measure, names, settings);
    if (settings->focus && !tree.nodes.items[0].first_child) {
        OWNED_MEMORY char *hint = near_miss_of_function(settings->focus, names);
        cli_say("no function in the samples of %s matches '%s'%s", measure->name, settings->focus,
                hint);
        return;
    }
    SCOPED(buffer) struct buffer label = {0};
    printf("%7s %7s  %s\n", "Total", settings->inverted ? "" : "Self",
           settings->inverted ? "Function, then its callers" : "Function, then its callees");
    size_t depth = 0;
    for (uint32_t id = 0; (id = next_shown(&tree, id, measure, min_percent, &depth));
         label.count = 0) {
        const struct node *node = &tree.nodes.items[id];
        printf("%6.2f%% ", weight_percent(node->total, measure->total));
        if (own_weight(&tree, id, settings).samples)
            printf("%6.2f%%  ", weight_percent(node->self, measure->total));
        else
            printf("%9s", "");
        printf("%*s", (int)MIN(depth - 1, DEEPEST_INDENT), "");
        if (depth - 1 > DEEPEST_INDENT)
            printf("(%zu) ", depth);
        tree_put_label(&tree, id, tally, names, &label);
        printf("%s%s\n", buffer_text(&label), node->is_inlined ? " (inlined)" : "");
    }
}

void report_print_tree_json(const struct tally *tally, const struct measures *measures,
                            struct names *names, const struct tree_settings *settings,
                            double min_percent)
{
    /* Here the key `stop` is the marker, and scripts look for it on the root of cut stacks. */
    struct tree_settings by_stop = *settings;
    by_stop.omits_cut_marker = true;
    json_t *rows = json_array();
    vector_each (measure, measures) {
        SCOPED(tree) struct tree tree = {0};
        tree_init(&tree, tally, measure, names, &by_stop);
        size_t depth = 0;
        for (uint32_t id = 0; (id = next_shown(&tree, id, measure, min_percent, &depth));) {
            const struct node_key *key = &tree.keys.items[id];
            struct flat_row row = {.self = own_weight(&tree, id, settings),
                                   .total = tree.nodes.items[id].total};
            if (key->kind == NODE_ROUTINE) {
                row.routine = key->value;
                row.module = names_routine(names, key->value)->module;
            } else if (key->kind == NODE_OWNER) {
                row.owner = tally->owners.items[key->value];
            }
            json_t *json = row_json(tally, measure, names, &row);
            json_object_set_new(json, "depth", json_count(depth - 1));
            if (key->kind == NODE_MARKER)
                json_object_set_new(json, "stop", json_string(stop_name(key->value)));
            json_array_append_new(rows, json);
        }
    }
    json_write_line(json_pack("{so}", "rows", rows), stdout);
}
