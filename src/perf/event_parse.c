/*
 *   list   = item {"," item}
 *   item   = event | "{" event {"," event} "}" [":" modifiers]
 *   event  = name [":" modifiers] | group (":" | "/") name [":" modifiers]
 *          | (pmu | type number | name) "/" terms "/" [[":"] modifiers]
 */
#include "base/spelling.h"
#include "base/text.h"
#include "perf/event_names.h"
#include "perf/pmu.h"
#include "perf/tracefs.h"

enum { MAX_PRECISE = 3 };

struct parser {
    const char *at;
    const struct event_sources *sources;
    struct pmus pmus;
    bool has_pmus;
};

static void parser_deinit(struct parser *parser)
{
    pmus_deinit(&parser->pmus);
}

/* Read on demand, since software events and tracepoints need none. */
static const struct pmus *known_pmus(struct parser *parser)
{
    if (!parser->has_pmus)
        pmus_init(&parser->pmus, parser->sources->pmus ? parser->sources->pmus : PMU_DIRECTORY);
    parser->has_pmus = true;
    return &parser->pmus;
}

static bool take(struct parser *parser, char wanted)
{
    bool is_there = *parser->at == wanted;
    parser->at += is_there;
    return is_there;
}

static char *take_until(struct parser *parser, const char *stops)
{
    size_t length = strcspn(parser->at, stops);
    parser->at += length;
    return memory_checked(strndup(parser->at - length, length));
}

static struct error *apply_modifiers(struct event_spec *event, const char *letters)
{
    size_t known = strspn(letters, EVENT_MODIFIERS);
    if (letters[known])
        return error_usage("'%s' is not made of the modifiers %s", letters, EVENT_MODIFIERS);
    struct perf_event_attr *attr = &event->attr;
    if (strpbrk(letters, "ukh") && !event->has_modifiers) {
        attr->exclude_user = attr->exclude_kernel = attr->exclude_hv = true;
        event->has_modifiers = true;
    }
    if (strpbrk(letters, "GH") && !attr->exclude_guest && !attr->exclude_host)
        attr->exclude_guest = attr->exclude_host = true;
    attr->exclude_user &= !strchr(letters, 'u');
    attr->exclude_kernel &= !strchr(letters, 'k');
    attr->exclude_hv &= !strchr(letters, 'h');
    attr->exclude_guest &= !strchr(letters, 'G');
    attr->exclude_host &= !strchr(letters, 'H');
    attr->exclude_idle |= strchr(letters, 'I') != NULL;
    attr->pinned |= strchr(letters, 'D') != NULL;
    attr->exclusive |= strchr(letters, 'e') != NULL;
    for (const char *letter = letters; (letter = strchr(letter, 'p')); letter++) {
        if (attr->precise_ip == MAX_PRECISE)
            return error_usage("the modifier p goes up to ppp");
        attr->precise_ip++;
    }
    if (strchr(letters, 'P')) {
        attr->precise_ip = MAX_PRECISE;
        event->wants_max_precise = true;
    }
    event_add_to_name(event, letters);
    return NULL;
}

static struct error *parse_modifiers(struct parser *parser, struct event_list *events)
{
    bool has_colon = take(parser, ':');
    OWNED_MEMORY char *letters = take_until(parser, ",{} ");
    if (!*letters)
        return has_colon ? error_usage("a modifier must follow the colon") : NULL;
    vector_each (event, events)
        TRY(apply_modifiers(event, letters));
    return NULL;
}

static void consider_events(struct spelling *spelling, const struct event_list *events)
{
    vector_each (event, events) {
        spelling_consider(spelling, event->name);
        spelling_consider(spelling, event_name_alias(event->name) ?: "");
    }
}

static void consider_alias(void *spelling, const struct pmu *pmu __attribute__((unused)),
                           const char *alias)
{
    spelling_consider(spelling, alias);
}

static struct error *refuse_event(struct parser *parser, const char *name)
{
    SCOPED(spelling) struct spelling spelling = {.typed = name};
    SCOPED(event_list) struct event_list known = {0};
    event_names_list(&known);
    consider_events(&spelling, &known);
    const struct pmus *pmus = known_pmus(parser);
    vector_each (pmu, pmus)
        pmu_each_alias(pmu, consider_alias, &spelling);
    OWNED_MEMORY char *hint = spelling_hint(&spelling, "");
    return error_usage("unknown event '%s'; %s'sonde list' shows this machine's events", name,
                       hint);
}

/* Either part may be the mistyped one. */
static struct error *refuse_tracepoint(const char *tracefs, const char *group, const char *name)
{
    OWNED_MEMORY char *typed = string_format("%s:%s", group, name);
    SCOPED(spelling) struct spelling spelling = {.typed = typed};
    SCOPED(event_list) struct event_list known = {0};
    tracefs_match(tracefs, group, "*", &known);
    tracefs_match(tracefs, "*", name, &known);
    consider_events(&spelling, &known);
    OWNED_MEMORY char *hint = spelling_hint(&spelling, "");
    return error_usage("unknown tracepoint '%s'; %s'sonde list tracepoint' shows them all", typed,
                       hint);
}

static struct error *add_tracepoints(struct parser *parser, const char *group, const char *name,
                                     struct event_list *events)
{
    OWNED_MEMORY char *mounted = NULL;
    if (!parser->sources->tracefs)
        TRY(error_wrap(tracefs_find(&mounted), "cannot look up the tracepoint %s:%s", group, name));
    const char *tracefs = mounted ?: parser->sources->tracefs;
    tracefs_match(tracefs, group, name, events);
    return events->count ? NULL : refuse_tracepoint(tracefs, group, name);
}

static struct error *add_pmu_event(const struct pmu *pmu, const char *terms,
                                   struct event_list *events)
{
    vector_push(events, (struct event_spec){.name = string_format("%s/%s/", pmu->name, terms),
                                            .attr = {.type = pmu->type}});
    struct event_spec *event = &events->items[events->count - 1];
    TRY(error_wrap(pmu_apply_terms(pmu, terms, event), "%s/%s/", pmu->name, terms));
    pmu_bind(pmu, event);
    return NULL;
}

/* simpleperf calls Arm's inst_retired raw-inst-retired. */
static char *alias_of(const struct pmu *pmu, const char *name)
{
    if (pmu_has_alias(pmu, name))
        return string_copy(name);
    if (!pmu->is_core || !text_starts_with(name, "raw-"))
        return NULL;
    OWNED_MEMORY char *alias = string_copy(name + strlen("raw-"));
    for (char *dash = alias; (dash = strchr(dash, '-'));)
        *dash = '_';
    return pmu_has_alias(pmu, alias) ? MOVE(alias) : NULL;
}

/* A generic name, or an alias of any PMU. It adds nothing if there is neither. */
static struct error *add_named(struct parser *parser, const char *name, struct event_list *events)
{
    struct perf_event_attr attr = {0};
    if (event_name_find(name, &attr)) {
        vector_push(events, (struct event_spec){.name = string_copy(name), .attr = attr});
        return NULL;
    }
    const struct pmus *pmus = known_pmus(parser);
    vector_each (pmu, pmus) {
        OWNED_MEMORY char *alias = alias_of(pmu, name);
        if (alias)
            TRY(add_pmu_event(pmu, alias, events));
    }
    if (events->count == 1) {
        free(events->items[0].name);
        events->items[0].name = string_copy(name);
    }
    return NULL;
}

static bool is_pmu(struct parser *parser, const char *name)
{
    const struct pmus *pmus = known_pmus(parser);
    vector_each (pmu, pmus) {
        if (pmu_is_called(pmu, name))
            return true;
    }
    return false;
}

static struct error *add_with_terms(struct parser *parser, const char *head, const char *terms,
                                    struct event_list *events)
{
    const struct pmus *pmus = known_pmus(parser);
    vector_each (pmu, pmus) {
        if (pmu_is_called(pmu, head))
            TRY(add_pmu_event(pmu, terms, events));
    }
    if (events->count)
        return NULL;
    uint64_t type;
    if (text_to_uint(head, &type) && type <= UINT32_MAX)
        vector_push(events, (struct event_spec){.name = string_format("%s/%s/", head, terms),
                                                .attr = {.type = type}});
    else
        TRY(add_named(parser, head, events));
    if (!events->count)
        return error_usage("this machine has no PMU called '%s'; see 'sonde list'", head);
    vector_each (event, events)
        TRY(error_wrap(pmu_apply_terms(NULL, terms, event), "%s/%s/", head, terms));
    return NULL;
}

/* After "head/". `power/cpu_idle,msr/tsc/` starts with a tracepoint, and `cpu/inv,edge/` does not.
 */
static bool terms_follow(struct parser *parser, const char *head)
{
    struct parser ahead = {.at = parser->at};
    OWNED_MEMORY char *word = take_until(&ahead, "/=,:{} ");
    if (*ahead.at == '/' || *ahead.at == '=')
        return true;
    if (*ahead.at != ',' || !strchr(ahead.at, '/') || !is_pmu(parser, head))
        return false;
    SCOPED(event_list) struct event_list tracepoints = {0};
    return error_discard(add_tracepoints(parser, head, word, &tracepoints));
}

static struct error *parse_after_slash(struct parser *parser, const char *head,
                                       struct event_list *events)
{
    bool has_terms = terms_follow(parser, head);
    OWNED_MEMORY char *body = take_until(parser, has_terms ? "/" : ",:{} ");
    if (!has_terms)
        return add_tracepoints(parser, head, body, events);
    if (!take(parser, '/'))
        return error_usage("the terms of '%s/%s' need a closing slash", head, body);
    return add_with_terms(parser, head, body, events);
}

/* `cycles:u` has modifiers. `cycels:u` is a slip of the hand, and `sched:sched_switch` neither. */
static struct error *parse_after_name(struct parser *parser, const char *head,
                                      struct event_list *events)
{
    struct parser ahead = {.at = parser->at};
    OWNED_MEMORY char *word = take(&ahead, ':') ? take_until(&ahead, ",:{} ") : string_copy("");
    TRY(add_named(parser, head, events));
    if (events->count)
        return NULL;
    if (strcmp(head, "uprobe") == 0 || strcmp(head, "usdt") == 0)
        return error_usage(
            "%s: events are sampled by 'sonde record' and 'sonde top', outside any group", head);
    if (strcmp(head, "mem") == 0)
        return error_usage("Sonde has no breakpoint events (mem:); record them with perf, whose "
                           "perf.data it reads");
    if (!word[strspn(word, EVENT_MODIFIERS)])
        return refuse_event(parser, head);
    parser->at = ahead.at;
    return add_tracepoints(parser, head, word, events);
}

static void move_events(struct event_list *to, struct event_list *from)
{
    vector_each (event, from)
        vector_push(to, *event);
    vector_free(from);
}

static struct error *parse_event(struct parser *parser, struct event_list *out)
{
    SCOPED(event_list) struct event_list events = {0};
    parser->at += strspn(parser->at, " ");
    OWNED_MEMORY char *head = take_until(parser, "/:,{} ");
    if (!*head)
        return *parser->at ? error_usage("an event's name is missing before '%s'", parser->at)
                           : error_usage("an event's name is missing");
    TRY(take(parser, '/') ? parse_after_slash(parser, head, &events)
                          : parse_after_name(parser, head, &events));
    TRY(parse_modifiers(parser, &events));
    parser->at += strspn(parser->at, " ");
    move_events(out, &events);
    return NULL;
}

static bool needs_a_core_pmu(const struct event_spec *event)
{
    return !event->cpus &&
           (event_is_generic_hardware(&event->attr) || event->attr.type == PERF_TYPE_RAW);
}

static bool is_bound_to(const struct event_spec *event, const struct pmu *pmu)
{
    return event->cpus && pmu->cpus && !event->is_whole_cpus &&
           memcmp(event->cpus, pmu->cpus, sizeof *pmu->cpus) == 0;
}

static void add_copy_for(const struct pmu *pmu, const struct event_spec *event,
                         struct event_list *out)
{
    struct event_spec copy = *event;
    copy.cpus = NULL;
    int length = event_name_length(event->name);
    copy.name = event->cpus ? string_copy(event->name)
                            : string_format("%s/%.*s/%s", pmu->name, length, event->name,
                                            event->name + length + (event->name[length] == ':'));
    pmu_bind(pmu, &copy);
    vector_push(out, copy);
}

/* The kernel gives pinned and exclusive to a group through its leader. */
static void make_group(struct event_list *list, size_t leader)
{
    for (size_t i = leader + 1; i < list->count; i++) {
        struct event_spec *event = &list->items[i];
        event->is_follower = true;
        list->items[leader].attr.pinned |= event->attr.pinned;
        list->items[leader].attr.exclusive |= event->attr.exclusive;
        event->attr.pinned = event->attr.exclusive = false;
    }
}

static bool group_uses(const struct event_list *members, const struct pmu *pmu)
{
    vector_each (event, members) {
        if (pmu->is_core && (needs_a_core_pmu(event) || is_bound_to(event, pmu)))
            return true;
    }
    return false;
}

/* No group can span two kinds of core, so each kind gets its own, with every unbound member. */
static bool add_hybrid_groups(struct parser *parser, const struct event_list *members,
                              struct event_list *out)
{
    bool may_use_core = false;
    vector_each (event, members) {
        if (event->is_whole_cpus)
            return false;
        may_use_core |= event->cpus || needs_a_core_pmu(event);
    }
    if (!may_use_core || !known_pmus(parser)->is_hybrid)
        return false;
    vector_each (pmu, &parser->pmus) {
        if (!group_uses(members, pmu))
            continue;
        size_t leader = out->count;
        vector_each (event, members) {
            if (!event->cpus || is_bound_to(event, pmu))
                add_copy_for(pmu, event, out);
        }
        make_group(out, leader);
    }
    return true;
}

static struct error *parse_item(struct parser *parser, struct event_list *out)
{
    SCOPED(event_list) struct event_list members = {0};
    parser->at += strspn(parser->at, " ");
    bool is_group = take(parser, '{');
    do
        TRY(parse_event(parser, &members));
    while (is_group && take(parser, ','));
    if (is_group && !take(parser, '}'))
        return error_usage("a group of events needs a closing brace");
    if (is_group && *parser->at == ':')
        TRY(parse_modifiers(parser, &members));

    size_t leader = out->count;
    if ((is_group || members.count == 1) && add_hybrid_groups(parser, &members, out))
        return NULL;
    move_events(out, &members);
    if (is_group)
        make_group(out, leader);
    return NULL;
}

struct error *event_list_parse_from(struct event_list *list, const char *text,
                                    const struct event_sources *sources)
{
    SCOPED(parser) struct parser parser = {.at = text, .sources = sources};
    SCOPED(event_list) struct event_list events = {0};
    do
        TRY(parse_item(&parser, &events));
    while (take(&parser, ','));
    if (*parser.at)
        return error_usage("a comma is missing before '%s'", parser.at);
    move_events(list, &events);
    return NULL;
}

struct error *event_list_parse(struct event_list *list, const char *text)
{
    return event_list_parse_from(list, text, &(struct event_sources){0});
}
