#include "kernel/event.h"
#include "record/signal_engine.h"

#include <errno.h>
#include <inttypes.h>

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

static struct error *open_signal_engine(const struct engine_context *context, struct engine **out)
{
    TRY(signal_engine_open(context, out));
    uint64_t rate = signal_engine_rate(context->settings);
    if (context->settings->frequency > rate) {
        OWNED_MEMORY char *notice = string_format(
            "the signal engine samples at most once a kernel tick, which is %" PRIu64 " Hz", rate);
        profile_add_note(context->profile, "engine", notice);
    }
    return NULL;
}

struct error *engine_launch(struct engine *engine, const struct engine_context *context,
                            int32_t *pid)
{
    const struct record_settings *settings = context->settings;
    if (settings->command && !context->launch)
        TRY(launch_create(
            &(struct launch_settings){settings->command, .output_fd = settings->command_output_fd},
            &engine->launch));
    const struct launch *launch = context->launch ? context->launch : engine->launch;
    *pid = launch ? launch_pid(launch) : 0;
    return NULL;
}

struct error *engine_open(const struct engine_context *context, struct engine **out)
{
    const struct record_settings *settings = context->settings;
    if (settings->source.poll_period_ms)
        return poll_engine_open(context, out);
    if (settings->engine == ENGINE_SIGNAL)
        return open_signal_engine(context, out);
    OWNED(error) struct error *refusal = perf_engine_open(context, out);
    if (refusal && refusal->code && settings->engine == ENGINE_AUTO &&
        !signal_engine_lacks(settings) && are_perf_events_forbidden())
        return fall_back(context, refusal, out);
    return MOVE(refusal);
}

static bool is_name_taken(const struct profile *profile, size_t earlier, const char *name)
{
    for (event_id id = 1; id <= earlier; id++)
        if (strcmp(profile_text(profile, profile->events.items[id].name), name) == 0)
            return true;
    return false;
}

/* Readers add up events of one name, which would count the same time twice. */
void engine_tell_apart(const struct profile *profile, size_t earlier, struct event_spec *event)
{
    OWNED_MEMORY char *name = string_copy(event->name);
    for (int number = 2; !event->is_follower && is_name_taken(profile, earlier, event->name);
         number++) {
        free(event->name);
        event->name = string_format("%s#%d", name, number);
    }
}
