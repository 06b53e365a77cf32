#include "record/sampling.h"

#include "kernel/ring.h"
#include "unwind/arch.h"

static void ask_for_records(const struct record_settings *settings, struct perf_event_attr *attr)
{
    attr->sample_type = RING_SAMPLE_FIELDS;
    attr->sample_id_all = true;
    attr->read_format = PERF_FORMAT_LOST;
    attr->use_clockid = true;
    attr->clockid = settings->clock;
}

static struct error *ask_for_samples(const struct record_settings *settings,
                                     struct perf_event_attr *attr)
{
    ask_for_records(settings, attr);
    attr->freq = !settings->period;
    attr->sample_period = settings->period      ? settings->period
                          : settings->frequency ? settings->frequency
                                                : DEFAULT_FREQUENCY;
    /* With this field, a software event ignores a fixed period and samples every occurrence. */
    if (attr->freq)
        attr->sample_type |= PERF_SAMPLE_PERIOD;
    if (settings->call_graph != CALL_GRAPH_NONE)
        attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
    if (settings->call_graph != CALL_GRAPH_COPY)
        return NULL;
    const struct arch *arch = arch_of_process(arch_native_machine(), false);
    if (!arch)
        return error_new("there is no unwinder for this architecture: use --call-graph fp");
    attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr->exclude_callchain_user = true;
    attr->sample_regs_user = arch->perf_register_mask;
    attr->sample_stack_user = settings->stack_bytes ? settings->stack_bytes : LARGEST_STACK_COPY;
    return NULL;
}

static struct error *add_sampled(const struct record_settings *settings, const char *names,
                                 struct event_list *events)
{
    TRY(event_list_parse(events, names));
    vector_each (event, events) {
        TRY(ask_for_samples(settings, &event->attr));
        TRY(event_fit(event));
    }
    return NULL;
}

static struct error *add_tracking(const struct record_settings *settings, struct event_list *events)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .exclude_kernel = true,
        .exclude_hv = true,
        .mmap = true,
        .mmap2 = true,
        .build_id = true,
        .comm = true,
        .comm_exec = true,
        .task = true,
    };
    ask_for_records(settings, &attr);
    vector_push(events, (struct event_spec){string_copy("the event that tracks processes"), attr});
    return event_fit(&events->items[events->count - 1]);
}

struct error *sampling_events(const struct record_settings *settings, struct event_list *events)
{
    if (error_discard(add_sampled(settings, "cycles", events))) {
        event_list_deinit(events);
        TRY(add_sampled(settings, "cpu-clock", events));
    }
    return add_tracking(settings, events);
}
