/* The engine that reads counters at fixed times. Each reading becomes a sample without a stack. */
#include "base/clock.h"
#include "engine/engine.h"
#include "engine/sampling_plan.h"
#include "os/time_namespace.h"
#include "perf/event_set.h"
#include "profile/perf_event.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

struct poll_engine {
    struct engine engine;
    const struct record_settings *settings;
    struct queue *queue;
    struct sampling sampling;
    VECTOR(event_id) profile_events;
    struct event_set *set;
    VECTOR(uint64_t) totals; /* by descriptor */
    int stop_fd;
    pthread_t thread;
    bool is_running;
};

static uint64_t read_growth(struct poll_engine *engine, int fd)
{
    uint64_t total, *before = vector_at(&engine->totals, fd);
    if (read(fd, &total, sizeof total) != sizeof total || total < *before)
        return 0;
    uint64_t growth = total - *before;
    *before = total;
    return growth;
}

static void read_group(void *context, const struct open_event *leader)
{
    struct poll_engine *engine = context;
    const struct event_spec *specs = engine->sampling.events.items;
    if (specs[leader->event].is_follower)
        return;
    struct record record = {.kind = RECORD_SAMPLE,
                            .event = engine->profile_events.items[leader->event],
                            .time_ns = perf_clock_ns(engine->settings->clock),
                            .pid = leader->pid,
                            .tid = leader->tid,
                            .cpu = leader->cpu,
                            .sample = {.counters_are_growth = true}};
    record.sample.period = read_growth(engine, leader->fd);
    uint64_t growth[SAMPLE_MAX_COUNTERS];
    size_t count = 0;
    for (const struct open_event *next = leader + 1;
         next < engine->set->open.items + engine->set->open.count &&
         specs[next->event].is_follower && count < ARRAY_COUNT(growth);
         next++)
        growth[count++] = read_growth(engine, next->fd);
    record.parts[PART_COUNTERS] = (struct span){(const uint8_t *)growth, count * sizeof *growth};
    queue_push(engine->queue, &record);
}

static void read_all(struct poll_engine *engine, bool is_last)
{
    vector_each (event, &engine->set->open)
        read_group(engine, event);
    queue_publish(engine->queue, is_last);
}

/* The number may have been that of a CPU's descriptor before it left. */
static struct error *start_at_zero(void *context, const struct open_event *event)
{
    *vector_at(&((struct poll_engine *)context)->totals, event->fd) = 0;
    return NULL;
}

static void follow_targets(struct poll_engine *engine)
{
    OWNED(error) struct error *error = event_set_refresh(engine->set);
    if (error) {
        struct record note = {.kind = RECORD_NOTE, .cpu = -1, .note.kind = "hotplug"};
        note.parts[PART_TEXT] =
            (struct span){(const uint8_t *)error->message, strlen(error->message) + 1};
        queue_push(engine->queue, &note);
    }
    if (event_set_has_ended(engine->set))
        engine->engine.have_targets_ended = true;
}

static void *keep_polling(void *context)
{
    struct poll_engine *engine = context;
    uint64_t period_ns = engine->settings->source.poll_period_ms * NS_PER_MS;
    struct pollfd polled[] = {{engine->stop_fd, POLLIN}, {event_set_fd(engine->set), POLLIN}};
    for (uint64_t due_ns = monotonic_ns() + period_ns; !polled[0].revents;) {
        poll(polled, ARRAY_COUNT(polled), milliseconds_until(due_ns));
        if (polled[1].revents)
            follow_targets(engine);
        uint64_t now = monotonic_ns();
        if (now < due_ns)
            continue;
        read_all(engine, false);
        due_ns += ((now - due_ns) / period_ns + 1) * period_ns;
    }
    return NULL;
}

static struct error *start(struct engine *base)
{
    struct poll_engine *engine = (struct poll_engine *)base;
    event_set_enable(engine->set);
    errno = pthread_create(&engine->thread, NULL, keep_polling, engine);
    engine->is_running = !errno;
    return errno ? error_errno("cannot start to read the counters") : NULL;
}

static void stop(struct engine *base)
{
    struct poll_engine *engine = (struct poll_engine *)base;
    if (!engine->is_running)
        return;
    eventfd_write(engine->stop_fd, 1);
    pthread_join(engine->thread, NULL);
    engine->is_running = false;
    event_set_disable(engine->set);
    read_all(engine, true);
}

static void destroy(struct engine *base)
{
    struct poll_engine *engine = (struct poll_engine *)base;
    stop(base);
    launch_destroy(base->launch);
    event_set_destroy(engine->set);
    sampling_deinit(&engine->sampling);
    vector_free(&engine->profile_events);
    vector_free(&engine->totals);
    fd_cleanup(&engine->stop_fd);
    free(engine);
}

static void describe(struct poll_engine *engine, struct profile *profile)
{
    size_t earlier = profile->events.count - 1;
    vector_each (spec, &engine->sampling.events) {
        engine_tell_apart(profile, earlier, spec);
        struct event event =
            event_from_attr(profile, spec->name, &spec->attr, profile->events.count - 1);
        event.flags |= spec->is_follower ? EVENT_FOLLOWER : 0;
        event_id id = row_set_intern(&profile->events, event);
        vector_push(&engine->profile_events, id);
    }
    profile_set_property(profile, "engine", "perf");
}

static struct error *open_engine(const struct engine_context *context, struct engine **out)
{
    const struct record_settings *settings = context->settings;
    struct poll_engine *engine = NEW(struct poll_engine);
    *engine = (struct poll_engine){.engine = {.stop = stop, .destroy = destroy, .start = start},
                                   .settings = settings,
                                   .queue = context->queue,
                                   .stop_fd = eventfd(0, EFD_CLOEXEC)};
    OWNED(engine) struct engine *base = &engine->engine;
    if (engine->stop_fd < 0)
        return error_errno("cannot start to read the counters");
    launch_raise_own_descriptor_limit();
    TRY(sampling_plan_polled(settings, &engine->sampling));
    struct event_set_settings wanted = {.events = &engine->sampling.events,
                                        .targets = &settings->targets,
                                        .per_cpu = cpus_count(&settings->source.cpus),
                                        .starts_later = true,
                                        .context = engine,
                                        .opened = start_at_zero,
                                        .closing = read_group,
                                        .refresh_period_ms = settings->source.read_period_ms};
    TRY(engine_launch(base, context, &wanted.command_pid));
    TRY(event_set_create(&wanted, &engine->set));
    if (!engine->set->open.count)
        return error_new("none of the events counts on the chosen CPUs");
    describe(engine, context->profile);
    *out = MOVE(base);
    return NULL;
}

static bool is_requested(const struct record_settings *settings)
{
    return settings->source.poll_period_ms;
}

const struct engine_type poll_engine_type = {.is_requested = is_requested, .open = open_engine};
