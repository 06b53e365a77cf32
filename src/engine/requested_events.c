#include "engine/requested_events.h"

#include "base/text.h"
#include "perf/event_fit.h"
#include "perf/tracefs.h"
#include "profile/profile.h"
#include "unwind/arch_table.h"

#include <errno.h>
#include <time.h>

static struct error *fit_sampled(const struct record_settings *settings, struct event_spec *event)
{
    TRY(sampling_ask_for_samples(settings, &event->attr));
    OWNED(error) struct error *error = event_fit(event);
    bool is_clock_nmi_safe =
        settings->clock == CLOCK_MONOTONIC || settings->clock == CLOCK_MONOTONIC_RAW;
    if (!error || error->code != EINVAL || is_clock_nmi_safe)
        return MOVE(error);
    event->attr.clockid = CLOCK_MONOTONIC;
    TRY(event_fit(event));
    return error_new("%s cannot be stamped with this clock: use --clockid monotonic or "
                     "monotonic_raw",
                     event->name);
}

/* Last, as most tracepoints give their fields only with privilege. */
static void ask_for_fields(struct sampling *sampling, struct event_spec *event)
{
    struct event_spec asking = *event;
    asking.attr.sample_type |= PERF_SAMPLE_RAW;
    asking.has_modifiers = true;
    if (!error_discard(event_fit(&asking))) {
        event->attr = asking.attr;
        event->format = tracefs_read_format(event->name);
    } else {
        vector_push(
            &sampling->notices,
            string_format("the samples of %s have no fields; for those, run as root", event->name));
    }
}

/* False if this kernel cannot, as before Linux 6.12 where the events are inherited. */
static bool let_leader_read_group(const struct record_settings *settings, struct event_spec *leader)
{
    struct perf_event_attr before = leader->attr;
    leader->attr.sample_type |= PERF_SAMPLE_READ;
    leader->attr.read_format |= PERF_FORMAT_GROUP;
    leader->attr.inherit = !targets_are_cpus(&settings->targets) && !settings->targets.no_inherit;
    if (!error_discard(event_fit(leader)))
        return true;
    leader->attr = before;
    return false;
}

/* Fit the events from @p first on, and give them their roles. */
static struct error *fit_new(const struct record_settings *settings, struct sampling *sampling,
                             size_t first, bool only_leaders_sample)
{
    bool leader_reads = false;
    for (size_t at = first, leader = first; at < sampling->events.count; at++) {
        struct event_spec *event = &sampling->events.items[at];
        if (event->is_follower && leader_reads) {
            if (at - leader > SAMPLE_MAX_COUNTERS)
                return error_usage("a leader can read at most %d followers", SAMPLE_MAX_COUNTERS);
            sampling_ask_for_records(settings, &event->attr);
            event->attr.sample_period = event->attr.freq = 0;
            TRY(event_fit(event));
            vector_push(&sampling->roles, ROLE_FOLLOWER);
            continue;
        }
        TRY(fit_sampled(settings, event));
        if (event->attr.type == PERF_TYPE_TRACEPOINT && !settings->source.is_always_on &&
            !settings->source.only_counts)
            ask_for_fields(sampling, event);
        vector_push(&sampling->roles, ROLE_SAMPLED);
        if (event->is_follower || !only_leaders_sample)
            continue;
        leader = at;
        leader_reads = let_leader_read_group(settings, event);
        if (!leader_reads)
            vector_push(
                &sampling->notices,
                string_format("each event in the group of %s is sampled by itself: :S needs "
                              "Linux 6.12, or else --no-inherit or -a",
                              event->name));
    }
    return NULL;
}

static struct error *add_parsed(const struct record_settings *settings, struct sampling *sampling,
                                const char *names, bool only_leaders_sample)
{
    size_t first = sampling->events.count;
    TRY(event_list_parse(&sampling->events, names));
    return fit_new(settings, sampling, first, only_leaders_sample);
}

/* The S among the modifiers of a group, as in "{a,b}:uS". It is about sampling, not the events. */
static char *find_leader_modifier(char *names)
{
    for (char *end = names; (end = strstr(end, "}:")); end++) {
        char *letter = memchr(end, 'S', strcspn(end, ","));
        if (letter)
            return letter;
    }
    return NULL;
}

static struct error *add_named(const struct record_settings *settings, struct sampling *sampling,
                               const char *names)
{
    OWNED_MEMORY char *copy = string_copy(names);
    char *rest = copy;
    for (char *letter; rest && (letter = find_leader_modifier(rest));) {
        char *before = rest, *group = memrchr(rest, '{', letter - rest);
        if (!group || (group > before && group[-1] != ','))
            break;
        rest = letter;
        strsep(&rest, ",");
        memmove(letter, letter + 1, strlen(letter));
        if (!*letter && letter[-1] == ':')
            letter[-1] = 0;
        if (group > before) {
            group[-1] = 0;
            TRY(add_parsed(settings, sampling, before, false));
        }
        TRY(add_parsed(settings, sampling, group, true));
    }
    return rest ? add_parsed(settings, sampling, rest, false) : NULL;
}

static struct error *add_sampled_probe(const struct record_settings *settings,
                                       struct sampling *sampling, const char *name)
{
    size_t first = sampling->events.count;
    TRY(probes_add_event(&sampling->probes, name, &sampling->events));
    for (size_t at = first; at < sampling->events.count; at++) {
        struct perf_event_attr *attr = &sampling->events.items[at].attr;
        attr->sample_period = MAX(settings->period, 1);
        TRY(sampling_ask_for_samples(settings, attr));
        if (sampling->events.items[at].format && sampling->events.items[at].format->fields.count) {
            attr->sample_type |= PERF_SAMPLE_REGS_USER;
            attr->sample_regs_user =
                arch_of_process(arch_native_machine(), false)->perf_register_mask;
        }
        vector_push(&sampling->roles, ROLE_SAMPLED);
    }
    return error_wrap(probes_fit(&sampling->events, first), "-e %s", name);
}

/* Where the item of a list of events ends. Groups and a function's parameters have commas too. */
static size_t item_length(const char *names)
{
    size_t length = 0;
    for (int depth = 0; names[length] && (depth > 0 || names[length] != ','); length++)
        depth += (strchr("{(", names[length]) != NULL) - (strchr("})", names[length]) != NULL);
    return length;
}

/* A probe is looked for in the targets, of which the parser of events knows nothing. */
static struct error *add_with_probes(const struct record_settings *settings,
                                     struct sampling *sampling, const char *names)
{
    OWNED_MEMORY char *copy = string_copy(names);
    char *others = copy;
    for (char *item = copy, *next; item; item = next) {
        char *end = item + item_length(item);
        next = *end ? end + 1 : NULL;
        if (!text_starts_with(item, UPROBE_PREFIX) && !text_starts_with(item, USDT_PREFIX))
            continue;
        *end = 0;
        if (item > others) {
            item[-1] = 0;
            TRY(add_named(settings, sampling, others));
        }
        TRY(add_sampled_probe(settings, sampling, item));
        others = next;
    }
    return others ? add_named(settings, sampling, others) : NULL;
}

static struct error *add_span(const struct record_settings *settings, struct sampling *sampling,
                              const char *function)
{
    size_t first = sampling->events.count;
    TRY(probes_add_span(&sampling->probes, function, &sampling->events));
    for (size_t at = first; at < sampling->events.count; at++) {
        struct perf_event_attr *attr = &sampling->events.items[at].attr;
        sampling_ask_for_records(settings, attr);
        call_timer_ask(attr);
        attr->sample_period = 1;
        vector_push(&sampling->roles, ROLE_TIMING);
    }
    return probes_fit(&sampling->events, first);
}

struct error *requested_events_add_spans(const struct record_settings *settings,
                                         struct sampling *sampling)
{
    vector_each (function, &settings->spans)
        TRY(error_wrap(add_span(settings, sampling, *function), "--span %s", *function));
    return NULL;
}

/* The kernel cannot keep a probe's breakpoints within a cgroup. */
struct error *requested_events_confine_probes(const struct record_settings *settings,
                                              struct sampling *sampling)
{
    if (!sampling->probes.pmu_type)
        return NULL;
    if (!targets_are_cpus(&settings->targets) && !settings->targets.no_inherit)
        return probes_make_inheritable(&sampling->probes, &sampling->events);
    if (settings->targets.cgroup)
        vector_push(&sampling->notices,
                    string_copy("the probes also slow processes outside the cgroup that run the "
                                "same file; with -p they do not"));
    return NULL;
}

struct error *requested_events_add(const struct record_settings *settings,
                                   struct sampling *sampling, const struct event_request *request)
{
    size_t first = sampling->events.count;
    TRY(add_with_probes(settings, sampling, request->names));
    if (!request->filter)
        return NULL;
    return error_wrap(event_list_filter(&sampling->events, first, request->filter), "--filter");
}

/* Blocked time can only be added to another time. */
struct error *requested_events_add_default(const struct record_settings *settings,
                                           struct sampling *sampling)
{
    if (!settings->off_cpu && !sampling->needs_clock &&
        !error_discard(add_named(settings, sampling, "cycles")))
        return NULL;
    event_list_deinit(&sampling->events);
    sampling->roles.count = 0;
    return add_named(settings, sampling, "cpu-clock");
}
