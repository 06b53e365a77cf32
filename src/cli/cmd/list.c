#include "base/json.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "perf/catalog.h"

enum { NAME_WIDTH = 40 };

static const struct {
    const char *name, *short_name, *title;
} kinds[EVENT_KIND_COUNT] = {
    [EVENTS_HARDWARE] = {.name = "hardware", .short_name = "hw", .title = "Hardware events"},
    [EVENTS_SOFTWARE] = {.name = "software", .short_name = "sw", .title = "Software events"},
    [EVENTS_CACHE] = {.name = "cache", .short_name = "hwcache", .title = "Cache events"},
    [EVENTS_PMU] = {.name = "pmu", .short_name = "raw", .title = "PMU events"},
    [EVENTS_TRACEPOINT] = {.name = "tracepoint",
                           .short_name = "tracepoints",
                           .title = "Tracepoints"},
};

struct list_command {
    bool as_json;
    unsigned kinds; /* a bit for each; none for all */
    const char *pattern;
};

static struct error *select_by(const char *word, struct list_command *command)
{
    for (size_t kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        if (strcmp(word, kinds[kind].name) == 0 || strcmp(word, kinds[kind].short_name) == 0) {
            command->kinds |= 1U << kind;
            return NULL;
        }
    }
    if (command->pattern)
        return error_usage("'%s' and '%s' are both patterns: give one", command->pattern, word);
    command->pattern = word;
    return NULL;
}

static void print_entry(const struct catalog_entry *entry)
{
    SCOPED(buffer) struct buffer notes = {0};
    if (entry->alias)
        buffer_put_format(&notes, ", also %s", entry->alias);
    if (entry->is_user_only)
        buffer_put_text(&notes, ", user space only");
    if (entry->is_whole_cpus)
        buffer_put_text(&notes, ", needs -a");
    if (!entry->can_sample)
        buffer_put_text(&notes, ", for stat only");
    OWNED_MEMORY char *name = text_clean(entry->name, TEXT_FOR_TERMINAL);
    if (notes.count)
        printf("  %-*s %s\n", NAME_WIDTH, name, buffer_text(&notes) + strlen(", "));
    else
        printf("  %s\n", name);
}

static void print_catalog(const struct catalog *catalog, enum event_kind kind)
{
    if (!catalog->entries.count && !catalog->obstacle)
        return;
    printf("%s:\n", kinds[kind].title);
    vector_each (entry, &catalog->entries)
        print_entry(entry);
    if (!catalog->entries.count) {
        OWNED_MEMORY char *reason = text_clean(catalog->obstacle->message, TEXT_FOR_TERMINAL);
        printf("  none (%s)\n", reason);
    }
}

static void add_json(const struct catalog *catalog, enum event_kind kind, json_t *result)
{
    vector_each (entry, &catalog->entries)
        json_array_append_new(json_object_get(result, "events"),
                              json_pack("{so ss so sb sb sb}", "name", json_text(entry->name),
                                        "kind", kinds[kind].name, "alias", json_text(entry->alias),
                                        "can_sample", entry->can_sample, "user_only",
                                        entry->is_user_only, "system_wide_only",
                                        entry->is_whole_cpus));
    if (!catalog->entries.count && catalog->obstacle)
        json_object_set_new(json_object_get(result, "missing"), kinds[kind].name,
                            json_text(catalog->obstacle->message));
}

static const struct option_spec specs[] = {
    {"json", 'j', NULL, option_flag, offsetof(struct list_command, as_json), "print JSON"},
    {0},
};

static const struct remote_support remote = {0};

static struct error *check_list(struct call *call)
{
    for (char **word = call->operands.items; *word; word++)
        TRY(select_by(*word, call->settings));
    return NULL;
}

static struct error *run_list(struct call *call)
{
    const struct list_command *command = call->settings;
    const char *pattern = command->pattern ? command->pattern : "*";
    OWNED_MEMORY char *wanted = string_format(strpbrk(pattern, "*?[") ? "%s" : "*%s*", pattern);

    json_t *result = command->as_json ? json_pack("{s[] s{}}", "events", "missing") : NULL;
    size_t found = 0;
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        if (command->kinds && !(command->kinds >> kind & 1))
            continue;
        SCOPED(catalog) struct catalog catalog;
        catalog_init(&catalog, kind, wanted);
        found += catalog.entries.count;
        if (command->as_json)
            add_json(&catalog, kind, result);
        else
            print_catalog(&catalog, kind);
    }
    if (command->as_json)
        json_write_line(result, stdout);
    else if (!found && command->pattern)
        cli_say("no event that opens here matches '%s'", pattern);
    return NULL;
}

COMMAND({
    .name = "list",
    .summary = "show the events that this machine can open",
    .synopsis = "list [--json] [hw|sw|cache|pmu|tracepoint]... [PATTERN]",
    .examples = {{"list hw sw", "the usual events"}, {"list 'sched:*wake*'", "some tracepoints"}},
    .groups = {{specs}},
    .max_operands = ANY_OPERANDS,
    .remote = &remote,
    .settings_size = sizeof(struct list_command),
    .check = check_list,
    .run = run_list,
});
