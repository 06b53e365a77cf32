#include "perf/catalog.h"

#include "base/text.h"
#include "perf/event_fit.h"
#include "perf/event_names.h"
#include "perf/pmu.h"
#include "perf/tracefs.h"

#include <fnmatch.h>

enum { TRIAL_PERIOD = 1000000 };

struct search {
    struct catalog *catalog;
    const char *wanted;
};

static bool is_wanted(const struct search *search, const char *name)
{
    return name && fnmatch(search->wanted, name, FNM_CASEFOLD) == 0;
}

static bool succeeds(struct catalog *catalog, struct error *error)
{
    if (error && !catalog->obstacle) {
        catalog->obstacle = error;
        return false;
    }
    return !error_discard(error);
}

/* Fills in all of @p entry but its name. */
static bool try_event(struct catalog *catalog, const struct event_spec *event,
                      struct catalog_entry *entry)
{
    struct event_spec trial = *event;
    trial.name = string_copy(event->name);
    trial.attr.sample_period = TRIAL_PERIOD;
    entry->can_sample = !error_discard(event_fit(&trial));
    trial.attr.sample_period = 0;
    bool opens = entry->can_sample || succeeds(catalog, event_fit(&trial));
    entry->is_user_only = trial.attr.exclude_kernel;
    entry->is_whole_cpus = trial.is_whole_cpus;
    free(trial.name);
    return opens;
}

/* Through the parser, so that what is listed is what -e takes, and hybrid CPUs give several. */
static void add_if_it_opens(struct search *search, const char *name, const char *alias)
{
    SCOPED(event_list) struct event_list events = {0};
    if (!succeeds(search->catalog, event_list_parse(&events, name)))
        return;
    vector_each (event, &events) {
        struct catalog_entry entry = {.alias = alias};
        if ((is_wanted(search, name) || is_wanted(search, alias) ||
             is_wanted(search, event->name)) &&
            try_event(search->catalog, event, &entry)) {
            entry.name = MOVE(event->name);
            vector_push(&search->catalog->entries, entry);
        }
    }
}

static void add_generic(struct search *search, uint32_t type)
{
    SCOPED(event_list) struct event_list all = {0};
    event_names_list(&all);
    vector_each (event, &all) {
        if (event->attr.type == type)
            add_if_it_opens(search, event->name, event_name_alias(event->name));
    }
}

static void add_alias(void *context, const struct pmu *pmu, const char *alias)
{
    OWNED_MEMORY char *name = string_format("%s/%s/", pmu->name, alias);
    if (is_wanted(context, name))
        add_if_it_opens(context, name, NULL);
}

static void add_aliases(struct search *search)
{
    SCOPED(pmus) struct pmus pmus;
    pmus_init(&pmus, PMU_DIRECTORY);
    vector_each (pmu, &pmus)
        pmu_each_alias(pmu, add_alias, search);
}

/*
 * Closing a tracepoint waits for an RCU grace period, so trying thousands would take minutes. The
 * kernel has one rule for system calls and one for the rest, so one of each speaks for all.
 */
static void add_tracepoints(struct search *search)
{
    OWNED_MEMORY char *root = NULL;
    if (!succeeds(search->catalog, tracefs_find(&root)))
        return;
    SCOPED(event_list) struct event_list all = {0};
    tracefs_match(root, "*", "*", &all);
    struct verdict {
        bool is_known, opens;
        struct catalog_entry entry;
    } verdicts[2] = {0};
    vector_each (event, &all) {
        /* These are the tracer's own record types. */
        if (text_starts_with(event->name, "ftrace:") || !is_wanted(search, event->name))
            continue;
        struct verdict *verdict = &verdicts[text_starts_with(event->name, "syscalls:")];
        if (!verdict->is_known)
            verdict->opens = try_event(search->catalog, event, &verdict->entry);
        verdict->is_known = true;
        if (!verdict->opens)
            continue;
        verdict->entry.name = MOVE(event->name);
        vector_push(&search->catalog->entries, verdict->entry);
    }
}

void catalog_init(struct catalog *catalog, enum event_kind kind, const char *wanted)
{
    static const uint32_t generic_types[] = {[EVENTS_HARDWARE] = PERF_TYPE_HARDWARE,
                                             [EVENTS_SOFTWARE] = PERF_TYPE_SOFTWARE,
                                             [EVENTS_CACHE] = PERF_TYPE_HW_CACHE};
    *catalog = (struct catalog){0};
    struct search search = {.catalog = catalog, .wanted = wanted};
    if (kind == EVENTS_PMU)
        add_aliases(&search);
    else if (kind == EVENTS_TRACEPOINT)
        add_tracepoints(&search);
    else
        add_generic(&search, generic_types[kind]);
}

void catalog_deinit(struct catalog *catalog)
{
    vector_each (entry, &catalog->entries)
        free(entry->name);
    vector_free(&catalog->entries);
    error_destroy(catalog->obstacle);
}
