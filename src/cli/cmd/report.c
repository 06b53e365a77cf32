#include "base/clock.h"
#include "base/text.h"
#include "cli/browser.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/page_options.h"
#include "cli/reading.h"
#include "cli/view/heap_print.h"
#include "cli/view/report_print.h"
#include "cli/view/spread_print.h"
#include "cli/view/trust.h"
#include "cli/view/wait_print.h"
#include "report/remedy.h"

#include <ctype.h>
#include <inttypes.h>

#define MIN_TREE_PERCENT 0.5
#define MIN_CAUSE_PERCENT 5
#define FIELD_PREFIX "field:"

enum { TERMINAL_ROWS = 40 };

struct report_options {
    struct reading reading;
    struct flat_settings flat;
    struct tree_settings tree;
    enum spread_across across;
    bool is_tree, json, shows_all, opens, with_arguments;
    struct page_options page;
    bool unused; /* for the flags with which perf does what Sonde always does */
};

static const struct {
    const char *name;
    enum flat_key key;
} sort_keys[] = {{"symbol", KEY_SYMBOL},   {"module", KEY_MODULE}, {"thread", KEY_THREAD},
                 {"process", KEY_PROCESS}, {"comm", KEY_COMM},     {"cmdline", KEY_CMDLINE},
                 {"line", KEY_LINE},       {"srcline", KEY_LINE},  {"sym", KEY_SYMBOL},
                 {"dso", KEY_MODULE},      {"tid", KEY_THREAD},    {"pid", KEY_PROCESS},
                 {"overhead", KEY_COUNT}};

/* Whether the samples have such a field shows only when they are read. */
static struct error *add_field_key(struct flat_settings *flat, const char *name)
{
    size_t index = 0;
    while (index < MAX_SPLIT_FIELDS && flat->field_names[index])
        index++;
    if (index == MAX_SPLIT_FIELDS)
        return error_usage("rows can go by %d fields at most", MAX_SPLIT_FIELDS);
    flat->field_names[index] = string_copy(name);
    flat->keys[flat->key_count++] = KEY_FIELD + index;
    return NULL;
}

static struct error *add_sort_key(struct flat_settings *flat, const char *name)
{
    size_t index;
    if (text_starts_with(name, FIELD_PREFIX))
        return add_field_key(flat, name + strlen(FIELD_PREFIX));
    if (error_discard(option_choose(name, CHOICES(sort_keys), &index)))
        return add_field_key(flat, name);
    if (sort_keys[index].key == KEY_COUNT)
        flat->by_total = false;
    else if (!flat_has_key(flat, sort_keys[index].key))
        flat->keys[flat->key_count++] = sort_keys[index].key;
    return NULL;
}

static struct error *check_field_keys(const struct tally *tally, const struct error *failure)
{
    for (size_t i = 0; i < MAX_SPLIT_FIELDS && tally->field_names[i]; i++) {
        bool is_there = false;
        vector_each (owner, &tally->owners)
            is_there |= owner->fields[i] != 0;
        if (is_there)
            continue;
        size_t index;
        OWNED(error)
        struct error *unknown = option_choose(tally->field_names[i], CHOICES(sort_keys), &index);
        return error_usage("--sort: %s%sno sample has a field '%s'%s%s",
                           unknown ? unknown->message : "", unknown ? ", and " : "",
                           tally->field_names[i], failure ? ": " : "",
                           failure ? failure->message : "");
    }
    return NULL;
}

static struct error *parse_sort(const char *text, void *flat)
{
    OWNED_MEMORY char *copy = string_copy(text);
    for (char *rest = copy, *name; (name = strsep(&rest, ","));)
        TRY(add_sort_key(flat, name));
    return NULL;
}

static struct error *parse_callers(const char *text, void *target)
{
    struct tree_settings *tree = target;
    tree->inverted = true;
    return option_text_once(text, &tree->focus);
}

static const char *const across_names[] = {"thread", "process", "rank"};

static struct error *parse_across(const char *text, void *target)
{
    size_t index;
    TRY(option_choose(text, CHOICES(across_names), &index));
    *(enum spread_across *)target = ACROSS_THREADS + index;
    return NULL;
}

#define AT(field) offsetof(struct report_options, field)

static const struct option_spec specs[] = {
    {"sort", 's', "KEY,...", parse_sort, AT(flat),
     "rows by symbol, line, module, thread, process, comm, cmdline or a field (module,symbol)",
     CHOICES(sort_keys), .section = SECTION_LAYOUT},
    {"across", 0, "WHAT", parse_across, AT(across),
     "each function's least, mean and most in a thread, process or rank", CHOICES(across_names)},
    {"children", 0, NULL, option_flag, AT(flat.by_total), "order rows by total, not by self"},
    {"no-children", 0, NULL, option_flag_off, AT(flat.by_total)},
    {"tree", 'g', NULL, option_flag, AT(is_tree),
     "show the call tree, from the roots to their callees"},
    {"inverted", 'G', NULL, option_flag, AT(tree.inverted),
     "show it from the leaves to their callers"},
    {"callees", 0, "SYMBOL", option_text_once, AT(tree.focus),
     "show the tree of what one function calls"},
    {"callers", 0, "SYMBOL", parse_callers, AT(tree), "show the tree of what calls one function"},
    {"limit", 0, "ROWS", option_positive, AT(flat.max_rows),
     "show the heaviest ROWS rows (of a table on a terminal 40, else all)"},
    {"all", 0, NULL, option_flag, AT(shows_all), "show every row, on a terminal too"},
    {"stdio", 0, NULL, option_flag, AT(shows_all)},
    {"percent-limit", 0, "PERCENT", option_percent, AT(flat.min_percent),
     "leave out what is smaller (0.5 in a tree)"},
    {"show-nr-samples", 'n', NULL, option_flag, AT(unused)},
    {"force", 'f', NULL, option_flag, AT(unused)},
    {"json", 0, NULL, option_flag, AT(json), "print one JSON object", .section = SECTION_OPTIONS},
    {"open", 0, NULL, option_flag, AT(opens), "show the interactive report in the browser"},
    {"with-arguments", 0, NULL, option_flag, AT(with_arguments),
     "with --open: keep the command's arguments in the page"},
    PAGE_OPTIONS(AT(page)),
    {0},
};

/* False unless @p word is one of those that may follow perf's -g, as in "graph,0.5,caller". */
static bool take_graph_word(struct report_options *options, const char *word)
{
    if (strcmp(word, "none") == 0)
        options->is_tree = false;
    else if (strcmp(word, "callee") == 0)
        options->tree.inverted = true;
    else if (strcmp(word, "caller") != 0 && strcmp(word, "graph") != 0)
        return text_to_double(word, &options->flat.min_percent);
    return true;
}

/* Such a value of -g comes as an operand. A file of that name wins. */
static void take_graph_mode(struct report_options *options, struct operands *files)
{
    if (!options->is_tree || !files->count || !isalpha((unsigned char)*files->items[0]) ||
        access(files->items[0], F_OK) == 0)
        return;
    struct report_options changed = *options;
    OWNED_MEMORY char *copy = string_copy(files->items[0]);
    for (char *rest = copy, *word; (word = strsep(&rest, ","));)
        if (!take_graph_word(&changed, word))
            return;
    *options = changed;
    *files = (struct operands){.items = files->items + 1, .count = files->count - 1};
}

static void apply_defaults(struct report_options *options)
{
    struct flat_settings *flat = &options->flat;
    options->is_tree |= options->tree.inverted || options->tree.focus;
    options->tree.shows_owners = flat_split(flat);
    if (!flat->key_count)
        *flat = (struct flat_settings){.keys = {KEY_MODULE, KEY_SYMBOL},
                                       .key_count = 2,
                                       .has_default_keys = true,
                                       .by_total = flat->by_total,
                                       .max_rows = flat->max_rows,
                                       .min_percent = flat->min_percent};
    options->tree.max_rows = flat->max_rows;
    /* Such a tree has another root than the stacks have, and its depth counts from there. */
    uint64_t *max_depth = &options->reading.filter_settings.shape.max_depth;
    if ((options->tree.inverted || options->tree.focus) && !options->opens) {
        options->tree.max_depth = *max_depth;
        *max_depth = 0;
    }
    bool is_for_people = !options->json && !options->shows_all;
    if (flat->min_percent < 0 && is_for_people && options->is_tree && !flat->max_rows)
        flat->min_percent = MIN_TREE_PERCENT;
    if (flat->min_percent < 0 && is_for_people && !flat->max_rows && isatty(STDOUT_FILENO))
        flat->max_rows = TERMINAL_ROWS;
}

/* Code without names has a remedy of its own, and the kernel's lines are seldom wanted. */
static void say_if_lines_lack(const struct tally *tally, struct names *names)
{
    const struct profile *profile = tally->profile;
    uint64_t all = 0, without = 0;
    for (size_t i = 0; i < tally->weights.count; i++) {
        frame_id leaf = profile->stacks.items[tally->keys.items[i].stack].frame;
        const struct location *location = names_of(names, leaf)->items;
        all += tally->weights.items[i].samples;
        if (!location->line && names_routine(names, location->routine)->name &&
            profile_module(profile, leaf)->kind == BINARY_FILE)
            without += tally->weights.items[i].samples;
    }
    fflush(stdout);
    if (without > all / 2)
        cli_say("most samples are in code without source lines: %s", remedy_for_lines());
}

static void print_text(const struct reading *reading, const struct tally *tally,
                       const struct measures *measures, const struct report_options *options)
{
    OWNED_MEMORY char *headline = trust_headline(&reading->summary);
    printf("%" PRIu64 " sample%s; %s\n", reading->summary.samples,
           text_plural(reading->summary.samples), headline);
    struct hidden_code code =
        hidden_code_find(&reading->profile, &reading->summary, reading->names);
    trust_print_causes(&reading->profile, &reading->summary, &code, MIN_CAUSE_PERCENT, stdout);
    vector_each (measure, measures) {
        putchar('\n');
        print_clean(measure->name, 0, stdout);
        if (measure->unit == UNIT_COUNT) /* a double would round a large one */
            printf(": %" PRIu64, measure->total.period);
        else
            printf(": %s", unit_format(measure->unit, measure->total.period).text);
        if (measure->heap_kind)
            heap_print_total(measure->total);
        printf(" in %" PRIu64 " sample%s\n", measure->total.samples,
               text_plural(measure->total.samples));
        if (!options->across)
            spread_print_hint(tally, measure);
        if (options->across)
            spread_print_table(tally, measure, reading->names, options->across, &options->flat);
        else if (options->is_tree)
            report_print_tree(tally, measure, reading->names, &options->tree,
                              options->flat.min_percent);
        else if (measure_is_blocked_time(measure) && options->flat.has_default_keys &&
                 !options->flat.by_total)
            wait_print_sites(tally, measure, reading->names, &options->flat);
        else
            report_print_table(tally, measure, reading->names, &options->flat);
    }
    if (flat_has_key(&options->flat, KEY_LINE))
        say_if_lines_lack(tally, reading->names);
}

static void report_options_init(void *settings)
{
    *(struct report_options *)settings = (struct report_options){.flat.min_percent = -1};
}

static void report_options_deinit(void *settings)
{
    struct report_options *options = settings;
    reading_deinit(&options->reading);
    for (size_t i = 0; i < MAX_SPLIT_FIELDS; i++)
        free((char *)options->flat.field_names[i]);
    page_options_deinit(&options->page);
}

static struct error *check_report(struct call *call)
{
    struct report_options *options = call->settings;
    if (options->opens && options->json)
        return error_usage("--open and --json exclude each other");
    if (options->with_arguments && !options->opens)
        return error_usage("--with-arguments needs --open");
    take_graph_mode(options, &call->operands);
    bool has_keys = options->flat.key_count;
    apply_defaults(options);
    if (options->across && (has_keys || options->is_tree || options->opens))
        return error_usage("--across excludes --sort, trees and --open");
    if (options->is_tree && flat_has_key(&options->flat, KEY_LINE))
        return error_usage("a tree goes by functions: --sort line is for the table");
    return page_options_check(&options->page, call, options->opens ? NULL : "--open");
}

static struct error *run_report(struct call *call)
{
    struct report_options *options = call->settings;
    struct reading *reading = &options->reading;
    reading->name_settings.no_lines = !options->opens && !flat_has_key(&options->flat, KEY_LINE);
    reading->name_settings.is_for_people = !options->json;
    reading_init(reading, &call->operands);
    if (options->opens) {
        struct export_context context = {.with_arguments = options->with_arguments};
        page_options_apply(&options->page, reading, &context);
        return browser_show_report(reading, &context);
    }

    SCOPED(tally)
    struct tally tally = {.profile = &reading->profile,
                          .split = options->across ? spread_split(options->across)
                                                   : flat_split(&options->flat),
                          .field_names = options->flat.field_names};
    struct sink sink = tally_sink(&tally);
    OWNED(error) struct error *failure = reading_run(reading, &sink);
    TRY(check_field_keys(&tally, failure) ?: MOVE(failure));
    SCOPED(measures)
    struct measures measures = tally_measures(&tally, reading_joins_time(reading));
    if (!options->json)
        print_text(reading, &tally, &measures, options);
    else if (options->across)
        spread_print_json(&tally, &measures, reading->names, options->across, &options->flat);
    else if (options->is_tree)
        report_print_tree_json(&tally, &measures, reading->names, &options->tree,
                               options->flat.min_percent);
    else
        report_print_json(&tally, &measures, reading->names, &options->flat);
    return reading_finish(reading);
}

COMMAND({
    .name = "report",
    .summary = "show where the samples fell, as a table or a tree",
    .synopsis = "report [OPTIONS] [FILE...]",
    .examples = {{"report", "the hottest functions in sonde.data"},
                 {"report --only-module app --hide 'std::*' -s line", "by line of your own code"},
                 {"report --callers malloc --limit 20", "who calls a function"}},
    .groups = {{reading_input_options, AT(reading)}, {specs}, {reading_options, AT(reading)}},
    .max_operands = ANY_OPERANDS,
    .settings_size = sizeof(struct report_options),
    .init = report_options_init,
    .deinit = report_options_deinit,
    .check = check_report,
    .run = run_report,
});
