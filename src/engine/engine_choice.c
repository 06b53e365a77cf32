#include "engine/engine_choice.h"

#include "engine/signal_engine.h"
#include "perf/obstacle.h"

#include <errno.h>
#include <inttypes.h>

/* The first that is requested is taken. Without any, it is perf events where they are allowed. */
static const struct engine_type *const engine_types[] = {
    &poll_engine_type,
    &signal_engine_type,
    &perf_engine_type,
};

/* Whether even the most modest event is refused: any other failure has a better remedy. */
static bool are_perf_events_forbidden(void)
{
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_CPU_CLOCK,
                                   .disabled = true,
                                   .exclude_kernel = true,
                                   .exclude_hv = true};
    OWNED_FD int fd = event_open(&attr, 0, -1, -1, 0);
    return fd < 0 && errno != EMFILE && errno != ENFILE && errno != ENOMEM;
}

static struct error *fall_back(const struct engine_context *context, const struct error *refusal,
                               struct engine **out)
{
    struct error *error = signal_engine_open(context, out);
    if (error) {
        error->status = STATUS_FAILURE;
        return error_wrap(error, "%s", refusal->message);
    }
    OWNED_MEMORY char *notice =
        string_format("using --engine signal (%" PRIu64 " Hz, no kernel frames); %s",
                      signal_engine_rate(context->settings), refusal->message);
    profile_add_note(context->profile, "engine", notice);
    return NULL;
}

size_t engine_split_heap(const struct record_settings *asked, struct record_settings out[2])
{
    bool wants_cpu = asked->events.count || asked->frequency || asked->period || asked->off_cpu ||
                     asked->spans.count || asked->engine != ENGINE_AUTO;
    out[0] = out[1] = *asked;
    out[0].call_graph = CALL_GRAPH_COPY; /* Even the leaf is found by unwinding. */
    /* One library serves both. */
    if (wants_cpu && (asked->engine == ENGINE_SIGNAL ||
                      (asked->engine == ENGINE_AUTO && !signal_engine_lacks(asked) &&
                       are_perf_events_forbidden())))
        return 1;
    out[0].is_heap_only = true;
    out[0].frequency = 0;
    out[1].heap_interval = 0;
    return 1 + wants_cpu;
}

static struct error *open_chosen(const struct engine_context *context, struct engine **out)
{
    const struct record_settings *settings = context->settings;
    for (size_t i = 0; i < ARRAY_COUNT(engine_types); i++)
        if (engine_types[i]->is_requested(settings))
            return engine_types[i]->open(context, out);
    OWNED(error) struct error *refusal = perf_engine_type.open(context, out);
    if (refusal && refusal->code && !signal_engine_lacks(settings) && are_perf_events_forbidden())
        return fall_back(context, refusal, out);
    return MOVE(refusal);
}

struct error *engine_open(const struct engine_context *context, struct engine **out)
{
    struct error *error = open_chosen(context, out);
    return targets_are_cpus(&context->settings->targets) ? obstacle_for_whole_cpus(error) : error;
}
