#include "engine/sampling.h"

#include "base/clock.h"
#include "perf/ring.h"
#include "unwind/arch_table.h"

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

bool sampling_counts_faults(const struct perf_event_attr *attr)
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
    uint64_t events = is_clock                       ? NS_PER_SECOND
                      : sampling_counts_faults(attr) ? MAX_FAULTS_PER_SECOND
                                                     : 0;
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

void sampling_ask_for_records(const struct record_settings *settings, struct perf_event_attr *attr)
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

struct error *sampling_ask_for_samples(const struct record_settings *settings,
                                       struct perf_event_attr *attr)
{
    sampling_ask_for_records(settings, attr);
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

uint64_t sampling_interval_ns(const struct sampling *sampling)
{
    const struct perf_event_attr *attr = &sampling->events.items[0].attr;
    return attr->freq ? NS_PER_SECOND / attr->sample_freq : attr->sample_period;
}

bool sampling_takes_every_wait(const struct record_settings *settings)
{
    return settings->long_wait_ns == 1;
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
