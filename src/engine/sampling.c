#include "engine/sampling.h"

#include "base/clock.h"
#include "base/text.h"
#include "engine/full_copies.h"
#include "engine/resting_clock.h"
#include "perf/build_id_probe.h"
#include "perf/event_fit.h"
#include "perf/ring.h"
#include "perf/tracefs.h"
#include "profile/profile.h"
#include "runtime/go_targets.h"
#include "unwind/arch_table.h"

#include <errno.h>
#include <time.h>

enum {
    MAX_FAULTS_PER_SECOND = 400 * 1000,
    MAX_PROBE_HITS_PER_SECOND = 500 * 1000,
    USUAL_SAMPLE_BYTES = 256 /* but for its copy */
};

void sampling_deinit(struct sampling *sampling)
{
    event_list_deinit(&sampling->events);
    vector_free(&sampling->roles);
    map_deinit(&sampling->twins);
    probes_deinit(&sampling->probes);
    vector_each (notice, &sampling->notices)
        free(*notice);
    vector_free(&sampling->notices);
}

size_t sampling_stack_bytes(const struct record_settings *settings)
{
    return settings->stack_bytes ? settings->stack_bytes : LARGEST_STACK_COPY;
}

bool sampling_completes_stacks(const struct record_settings *settings)
{
    return settings->call_graph == CALL_GRAPH_COPY && !settings->no_join &&
           !settings->source.no_user_frames && !settings->source.is_always_on;
}

bool sampling_is_of_cpu_time(const struct record_settings *settings)
{
    static const char *const names[] = {"cpu-clock", "cpu-clock:u", "task-clock", "task-clock:u"};
    for (size_t i = 0; settings->events.count == 1 && i < ARRAY_COUNT(names); i++)
        if (strcmp(settings->events.items[0].names, names[i]) == 0)
            return true;
    return !settings->events.count;
}

static bool counts_faults(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
                                                attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN);
}

static uint64_t peak_rate(const struct perf_event_attr *attr)
{
    if (attr->freq)
        return attr->sample_freq;
    bool is_clock = attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_CPU_CLOCK ||
                                                         attr->config == PERF_COUNT_SW_TASK_CLOCK);
    uint64_t events = is_clock ? NS_PER_SECOND : counts_faults(attr) ? MAX_FAULTS_PER_SECOND : 0;
    return events / MAX(attr->sample_period, 1);
}

uint64_t sampling_peak_bytes(const struct sampling *sampling)
{
    uint64_t bytes = 0;
    for (size_t index = 0; index < sampling->roles.count; index++) {
        const struct perf_event_attr *attr = &sampling->events.items[index].attr;
        bool is_probe = sampling->events.items[index].is_probe;
        if (sampling->roles.items[index] == ROLE_SAMPLED || is_probe)
            bytes += (is_probe ? MAX_PROBE_HITS_PER_SECOND : MIN(peak_rate(attr), NS_PER_SECOND)) *
                     (USUAL_SAMPLE_BYTES + attr->sample_stack_user);
    }
    return bytes;
}

static void ask_for_records(const struct record_settings *settings, struct perf_event_attr *attr)
{
    attr->sample_type = RING_SAMPLE_FIELDS;
    attr->sample_id_all = true;
    attr->read_format = PERF_FORMAT_LOST;
    attr->use_clockid = true;
    attr->clockid = settings->clock;
}

/* The event's own terms come first. A tracepoint is sampled at every hit unless a rate is given. */
static void choose_rate(const struct record_settings *settings, struct perf_event_attr *attr)
{
    if (attr->sample_period)
        return;
    attr->freq = settings->frequency || (!settings->period && attr->type != PERF_TYPE_TRACEPOINT &&
                                         attr->type != PERF_TYPE_BREAKPOINT);
    if (attr->freq)
        attr->sample_freq = settings->frequency ? settings->frequency : DEFAULT_FREQUENCY;
    else
        attr->sample_period = MAX(settings->period, 1);
}

static struct error *ask_for_samples(const struct record_settings *settings,
                                     struct perf_event_attr *attr)
{
    ask_for_records(settings, attr);
    choose_rate(settings, attr);
    /* With this field, a software event ignores a fixed period and samples every occurrence. */
    if (attr->freq || attr->sample_period == 1)
        attr->sample_type |= PERF_SAMPLE_PERIOD;
    if (settings->call_graph != CALL_GRAPH_NONE)
        attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
    attr->exclude_callchain_kernel = settings->source.no_kernel_frames;
    attr->exclude_callchain_user = settings->source.no_user_frames;
    const struct arch *arch = arch_of_process(arch_native_machine(), false);
    /* The chain skips the caller of a function without a frame record, which only this holds. */
    if (settings->call_graph == CALL_GRAPH_CHAIN && arch == &arch_aarch64 &&
        !attr->exclude_callchain_user) {
        attr->sample_type |= PERF_SAMPLE_REGS_USER;
        attr->sample_regs_user = UINT64_C(1) << arch->lr;
    }
    if (settings->call_graph != CALL_GRAPH_COPY)
        return NULL;
    if (!arch)
        return error_new("there is no unwinder for this architecture: use --call-graph fp");
    attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr->exclude_callchain_user = true;
    attr->sample_regs_user = arch->perf_register_mask;
    attr->sample_stack_user = sampling_stack_bytes(settings);
    return NULL;
}

static struct error *fit_sampled(const struct record_settings *settings, struct event_spec *event)
{
    TRY(ask_for_samples(settings, &event->attr));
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
            ask_for_records(settings, &event->attr);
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
        TRY(ask_for_samples(settings, attr));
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
        ask_for_records(settings, attr);
        call_timer_ask(attr);
        attr->sample_period = 1;
        vector_push(&sampling->roles, ROLE_TIMING);
    }
    return probes_fit(&sampling->events, first);
}

static struct error *add_spans(const struct record_settings *settings, struct sampling *sampling)
{
    vector_each (function, &settings->spans)
        TRY(error_wrap(add_span(settings, sampling, *function), "--span %s", *function));
    return NULL;
}

/* The kernel cannot keep a probe's breakpoints within a cgroup. */
static struct error *confine_probes(const struct record_settings *settings,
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

static struct error *add_requested(const struct record_settings *settings,
                                   struct sampling *sampling, const struct event_request *request)
{
    size_t first = sampling->events.count;
    TRY(add_with_probes(settings, sampling, request->names));
    if (!request->filter)
        return NULL;
    return error_wrap(event_list_filter(&sampling->events, first, request->filter), "--filter");
}

/* Blocked time can only be added to another time. */
static struct error *add_default(const struct record_settings *settings, struct sampling *sampling)
{
    if (!settings->off_cpu && !sampling->needs_clock &&
        !error_discard(add_named(settings, sampling, "cycles")))
        return NULL;
    event_list_deinit(&sampling->events);
    sampling->roles.count = 0;
    return add_named(settings, sampling, "cpu-clock");
}

static struct error *add_own(struct sampling *sampling, const char *name,
                             struct perf_event_attr attr, enum event_role role)
{
    struct event_spec event = {.name = string_copy(name), .attr = attr, .has_modifiers = true};
    struct error *error = event_fit(&event);
    if (error) {
        free(event.name);
        return error;
    }
    vector_push(&sampling->events, event);
    vector_push(&sampling->roles, role);
    return NULL;
}

/* Only with a period of 1 are two events sure to sample the same faults. */
static bool needs_twin(const struct sampling *sampling, size_t index)
{
    const struct event_spec *event = &sampling->events.items[index];
    return sampling->roles.items[index] == ROLE_SAMPLED && counts_faults(&event->attr) &&
           !event->attr.freq && event->attr.sample_period == 1 && !event->cpus &&
           !event->attr.pinned && event->attr.sample_stack_user > 2 * SHORT_COPY_BYTES;
}

static struct error *add_twins(struct sampling *sampling)
{
    for (size_t index = 0, count = sampling->events.count; index < count; index++) {
        if (!needs_twin(sampling, index))
            continue;
        struct perf_event_attr attr = sampling->events.items[index].attr;
        attr.sample_type &= ~(uint64_t)(PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_READ);
        attr.read_format = 0;
        TRY(add_own(sampling, "the event that copies whole stacks", attr, ROLE_FULL_COPY));
        sampling->events.items[index].attr.sample_stack_user = SHORT_COPY_BYTES;
        map_set(&sampling->twins, index, sampling->events.count);
        map_set(&sampling->twins, sampling->events.count - 1, index + 1);
    }
    return NULL;
}

static struct perf_event_attr dummy_event(const struct record_settings *settings)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .exclude_kernel = true,
                                   .exclude_hv = true};
    ask_for_records(settings, &attr);
    return attr;
}

uint64_t sampling_interval_ns(const struct sampling *sampling)
{
    const struct perf_event_attr *attr = &sampling->events.items[0].attr;
    return attr->freq ? NS_PER_SECOND / attr->sample_freq : attr->sample_period;
}

static struct error *add_watchdog(const struct record_settings *settings, struct sampling *sampling)
{
    struct perf_event_attr attr = dummy_event(settings);
    attr.config = PERF_COUNT_SW_CPU_CLOCK;
    /* In step with the sampler, it could always fall into the kernel's work for that. */
    uint64_t interval_ns = sampling_interval_ns(sampling);
    attr.sample_period = WATCHDOG_INTERVALS * interval_ns + interval_ns / 3;
    return add_own(sampling, "the event that watches Python's sampler", attr, ROLE_WATCHDOG);
}

bool sampling_takes_every_wait(const struct record_settings *settings)
{
    return settings->long_wait_ns == 1;
}

static struct error *add_blocking(const struct record_settings *settings, struct sampling *sampling)
{
    /* Primes, so that a loop with a few waits in it has each of them sampled. */
    static const uint64_t periods[BLOCKING_EVENTS] = {1, 17, 211};
    for (size_t i = 0; i < (sampling_takes_every_wait(settings) ? 1 : BLOCKING_EVENTS); i++) {
        struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                       .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
                                       .sample_period = periods[i]};
        TRY(ask_for_samples(settings, &attr));
        TRY(add_own(sampling, OFF_CPU_NAME, attr, ROLE_BLOCKING));
    }
    return NULL;
}

/* The event that tracks processes stays the last. */
void sampling_add(struct sampling *sampling, struct event_spec event, enum event_role role)
{
    size_t last = sampling->events.count - 1;
    struct event_spec tracking = sampling->events.items[last];
    sampling->events.items[last] = event;
    sampling->roles.items[last] = role;
    vector_push(&sampling->events, tracking);
    vector_push(&sampling->roles, ROLE_TRACKING);
}

uint64_t sampling_period_ns(const struct perf_event_attr *attr)
{
    if (attr->freq)
        return NS_PER_SECOND / MIN(attr->sample_freq, NS_PER_SECOND);
    return event_counts_time(attr) ? attr->sample_period : NS_PER_SECOND / DEFAULT_FREQUENCY;
}

size_t sampling_find(const struct sampling *sampling, enum event_role role)
{
    size_t index = 0;
    while (index < sampling->roles.count && sampling->roles.items[index] != role)
        index++;
    return index;
}

/* The kernel gathers a sample's chain before it asks the filter, so there must be none. */
void sampling_filter_switches(struct sampling *sampling)
{
    size_t index = sampling_find(sampling, ROLE_BLOCKING);
    struct perf_event_attr *attr = &sampling->events.items[index].attr;
    attr->sample_type = RING_SAMPLE_FIELDS;
    attr->sample_regs_user = attr->sample_stack_user = 0;
    sampling->roles.items[index] = ROLE_FILTERED;
    while (sampling->roles.items[++index] == ROLE_BLOCKING)
        event_confine(&sampling->events.items[index], &(struct cpus){0});
}

/* A switch happens in the kernel, so its sample takes privilege. Its record takes none. */
static struct error *add_off_cpu(const struct record_settings *settings, struct sampling *sampling)
{
    OWNED(error) struct error *refusal = add_blocking(settings, sampling);
    if (refusal && refusal->code != EACCES && refusal->code != EPERM)
        return MOVE(refusal);
    if (refusal)
        vector_push(&sampling->notices,
                    string_copy("all blocked time is counted, but brief waits are only probed and "
                                "none has a waker; for more, set kernel.perf_event_paranoid to 1, "
                                "or run as root"));
    struct perf_event_attr switches = dummy_event(settings);
    switches.context_switch = true;
    return add_own(sampling, "the event that tracks context switches", switches, ROLE_SWITCHES);
}

static struct error *add_tracking(const struct record_settings *settings, struct sampling *sampling)
{
    struct perf_event_attr attr = dummy_event(settings);
    attr.comm = attr.comm_exec = attr.task = true;
    attr.mmap = attr.mmap2 = !settings->source.only_counts;
    attr.build_id = attr.mmap && build_ids_spare_others();
    attr.ksymbol = attr.mmap;
    return add_own(sampling, "the event that tracks processes", attr, ROLE_TRACKING);
}

/* Since Linux 6.12, tasks whose samples read a count keep their events: see probe_anchors.h. */
static bool forbid_swaps(struct event_spec *tracking)
{
    struct event_spec asking = *tracking;
    asking.attr.sample_type |= PERF_SAMPLE_READ;
    asking.attr.inherit = true;
    if (error_discard(event_fit(&asking)))
        return false;
    tracking->attr.sample_type |= PERF_SAMPLE_READ;
    return true;
}

/* On hybrid CPUs each kind of core has its own copy of the group. */
static void apply_source(const struct source_settings *source, struct event_list *events)
{
    size_t position = 0;
    vector_each (event, events) {
        position = event->is_follower ? position + 1 : 0;
        if (position >= source->members.count)
            continue;
        const struct group_member *member = &source->members.items[position];
        if (member->filter && event->attr.type == PERF_TYPE_TRACEPOINT)
            event->filter = string_copy(member->filter);
        if (member->label) {
            free(event->name);
            event->name = string_copy(member->label);
        }
        if (cpus_count(&source->cpus))
            event_confine(event, &source->cpus);
        event->is_optional = source->ignores_open_failure;
    }
}

struct error *sampling_plan_polled(const struct record_settings *settings,
                                   struct sampling *sampling)
{
    vector_each (request, &settings->events)
        TRY(event_list_parse(&sampling->events, request->names));
    vector_each (event, &sampling->events)
        TRY(event_fit(event));
    apply_source(&settings->source, &sampling->events);
    return NULL;
}

/* The chain costs every sample, so it is taken on spec only at a set rate. See unwind/go_chain.h.
 */
static void ask_for_chains_of_go(const struct record_settings *settings, struct event_list *events)
{
    if (settings->call_graph != CALL_GRAPH_COPY || settings->no_runtimes ||
        settings->source.no_user_frames)
        return;
    enum go_presence go = go_among_targets(&settings->targets, settings->command);
    vector_each (event, events)
        if (go == GO_PRESENT ||
            (go == GO_POSSIBLE && event->attr.freq && !settings->source.is_always_on))
            event->attr.exclude_callchain_user = false;
}

struct error *sampling_plan(const struct record_settings *settings, struct sampling *sampling)
{
    sampling->probes.files =
        (struct probed_files){.targets = &settings->targets, .command = settings->command};
    vector_each (request, &settings->events)
        TRY(add_requested(settings, sampling, request));
    apply_source(&settings->source, &sampling->events);
    if (!settings->events.count)
        TRY(add_default(settings, sampling));
    /* Whoever sizes the ring has a budget, which a second one would break. */
    if (!settings->ring_pages)
        TRY(add_twins(sampling));
    TRY(add_spans(settings, sampling));
    TRY(confine_probes(settings, sampling));
    if (sampling->needs_clock && sampling->events.items[0].attr.exclude_kernel &&
        !settings->off_cpu)
        TRY(add_watchdog(settings, sampling));
    vector_each (event, &sampling->events)
        event->is_pausable = true;
    if (settings->off_cpu)
        TRY(add_off_cpu(settings, sampling));
    ask_for_chains_of_go(settings, &sampling->events);
    TRY(add_tracking(settings, sampling));
    sampling->needs_anchors = sampling->probes.named &&
                              !forbid_swaps(&sampling->events.items[sampling->events.count - 1]);
    return NULL;
}
