/* The engine that samples through perf events. Its thread does nothing but empty the rings. */
#include "kernel/event_set.h"
#include "kernel/rings.h"
#include "record/engine.h"
#include "record/pipeline.h"
#include "record/sampling.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

enum {
    READ_PERIOD_MS = 100,
    /* Each sample takes its whole stack copy in the ring, however little of it is valid. */
    RING_SAMPLES = 128,
    LEAST_RING_BYTES = 512 * 1024,
    ALL_RINGS_BYTES = 256 << 20,
};

struct perf_engine {
    struct engine engine;
    struct queue *queue;
    struct event_list events;
    VECTOR(event_id) profile_events; /* by index in `events` */
    struct map indexes_by_id;        /* plus one */
    struct event_set *set;
    struct rings *rings;
    uint64_t reported_lost[RING_USE_COUNT], last_time_ns;
    int stop_fd;
    pthread_t thread;
    bool is_running;
};

static enum ring_use ring_use_of(const struct perf_engine *engine, size_t index)
{
    return index == engine->events.count - 1 ? RING_FOR_TRACKING : RING_FOR_SAMPLES;
}

static void take_record(void *context, struct span raw, enum ring_use use)
{
    struct perf_engine *engine = context;
    size_t index =
        map_get(&engine->indexes_by_id, record_event_id(&engine->events.items[0].attr, raw));
    struct record record;
    if (!index-- || !record_parse(&engine->events.items[index].attr, raw, &record) ||
        record.kind == RECORD_IGNORED)
        return;
    record.event = engine->profile_events.items[index];
    engine->last_time_ns = record.time_ns;
    if (record.kind == RECORD_LOST) {
        engine->reported_lost[use] += record.lost.count;
        record.kind = use == RING_FOR_TRACKING ? RECORD_LOST_TRACKING : RECORD_LOST;
    }
    queue_push(engine->queue, &record);
}

static void take_overflow(void *context, uint64_t time_ns)
{
    queue_push(((struct perf_engine *)context)->queue,
               &(struct record){RECORD_LOST_TRACKING, .time_ns = time_ns});
}

static void drain(struct perf_engine *engine)
{
    rings_drain(engine->rings, &(struct rings_reader){engine, take_record, take_overflow});
}

/* Since Linux 6.12 a thread with a short slice runs sooner when it wakes. It takes no privilege. */
static void ask_for_prompt_wakeups(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attr;
    if (syscall(SYS_sched_getattr, 0, &attr, sizeof attr, 0) < 0)
        return;
    attr.runtime_ns = 200 * 1000;
    syscall(SYS_sched_setattr, 0, &attr, 0);
}

static void *keep_draining(void *context)
{
    struct perf_engine *engine = context;
    ask_for_prompt_wakeups();
    for (struct pollfd stop = {engine->stop_fd, POLLIN}; !stop.revents;) {
        rings_wait(engine->rings, &stop, 1, READ_PERIOD_MS);
        drain(engine);
        queue_publish(engine->queue, false);
    }
    return NULL;
}

/* The kernel reports a loss with the ring's next record, which may never come. */
static void push_unreported_losses(struct perf_engine *engine)
{
    uint64_t lost[RING_USE_COUNT] = {0};
    vector_each (event, &engine->set->open) {
        uint64_t value_and_lost[2];
        if (read(event->fd, value_and_lost, sizeof value_and_lost) == sizeof value_and_lost)
            lost[ring_use_of(engine, event->event)] += value_and_lost[1];
    }
    for (enum ring_use use = 0; use < RING_USE_COUNT; use++) {
        if (lost[use] > engine->reported_lost[use])
            queue_push(
                engine->queue,
                &(struct record){use == RING_FOR_TRACKING ? RECORD_LOST_TRACKING : RECORD_LOST,
                                 .time_ns = engine->last_time_ns, .cpu = -1,
                                 .lost.count = lost[use] - engine->reported_lost[use]});
    }
}

static void stop(struct engine *base)
{
    struct perf_engine *engine = (struct perf_engine *)base;
    event_set_disable(engine->set);
    eventfd_write(engine->stop_fd, 1);
    pthread_join(engine->thread, NULL);
    engine->is_running = false;
    drain(engine);
    push_unreported_losses(engine);
    queue_publish(engine->queue, true);
}

static void destroy(struct engine *base)
{
    struct perf_engine *engine = (struct perf_engine *)base;
    if (engine->is_running)
        stop(base);
    launch_destroy(base->launch);
    event_set_destroy(engine->set);
    rings_destroy(engine->rings);
    event_list_deinit(&engine->events);
    vector_free(&engine->profile_events);
    map_deinit(&engine->indexes_by_id);
    fd_cleanup(&engine->stop_fd);
    free(engine);
}

static struct error *connect_event(void *context, const struct open_event *event)
{
    struct perf_engine *engine = context;
    uint64_t id;
    if (ioctl(event->fd, PERF_EVENT_IOC_ID, &id) < 0)
        return error_errno("cannot read an event's id");
    map_set(&engine->indexes_by_id, id, event->event + 1);
    return rings_attach(engine->rings, event->fd, event->cpu, ring_use_of(engine, event->event));
}

static size_t power_of_two_above(size_t size)
{
    size_t power = sysconf(_SC_PAGESIZE);
    while (power <= size)
        power *= 2;
    return power;
}

static struct error *create_rings(struct perf_engine *engine,
                                  const struct record_settings *settings)
{
    struct cpus cpus;
    TRY(cpus_read("online", &cpus));
    size_t copy_bytes = engine->events.items[0].attr.sample_stack_user;
    struct rings_settings wanted = {.least_sample_bytes = power_of_two_above(copy_bytes + 4096),
                                    .clock = settings->clock,
                                    .wake_for_tracking = true};
    wanted.sample_bytes = MAX(power_of_two_above(copy_bytes * RING_SAMPLES), LEAST_RING_BYTES);
    while (wanted.sample_bytes > LEAST_RING_BYTES &&
           wanted.sample_bytes > ALL_RINGS_BYTES / cpus_count(&cpus))
        wanted.sample_bytes /= 2;
    if (settings->ring_pages)
        wanted.sample_bytes = settings->ring_pages * sysconf(_SC_PAGESIZE);
    if (wanted.sample_bytes < wanted.least_sample_bytes && copy_bytes)
        return error_usage("a ring of %zu KB cannot hold a stack copy of %zu bytes: raise -m, or "
                           "lower the size in --call-graph dwarf,BYTES",
                           wanted.sample_bytes / 1024, copy_bytes);
    return rings_create(&cpus, &wanted, &engine->rings);
}

static void describe(struct perf_engine *engine, const struct engine_context *context)
{
    for (size_t index = 0; index + 1 < engine->events.count; index++) {
        const struct event_spec *event = &engine->events.items[index];
        vector_push(&engine->profile_events,
                    pipeline_add_event(context->profile, event->name, &event->attr, index));
    }
    vector_push(&engine->profile_events, 0);
    size_t ring_bytes = rings_sample_bytes(engine->rings);
    if (ring_bytes < context->settings->ring_pages * sysconf(_SC_PAGESIZE)) {
        OWNED_MEMORY char *text = string_format(
            "rings have %zu KB, less than -m asks for, as no more memory can be locked (ulimit -l)",
            ring_bytes / 1024);
        profile_add_note(context->profile, "rings", text);
    }
    profile_set_property(context->profile, "engine", "perf");
}

struct error *perf_engine_open(const struct engine_context *context, struct engine **out)
{
    const struct record_settings *settings = context->settings;
    struct perf_engine *engine = NEW(struct perf_engine);
    *engine =
        (struct perf_engine){{.stop = stop, .destroy = destroy}, context->queue, .stop_fd = -1};
    OWNED(engine) struct engine *base = &engine->engine;

    launch_raise_own_descriptor_limit();
    TRY(sampling_events(settings, &engine->events));
    TRY(launch_create(
        &(struct launch_settings){settings->command, .output_fd = settings->command_output_fd},
        &base->launch));
    TRY(create_rings(engine, settings));
    struct event_set_settings set = {&engine->events, &settings->targets, launch_pid(base->launch),
                                     .per_cpu = true, .context = engine,  .opened = connect_event};
    TRY(event_set_create(&set, &engine->set));
    engine->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (engine->stop_fd < 0)
        return error_errno("cannot start to read the rings");
    describe(engine, context);
    errno = pthread_create(&engine->thread, NULL, keep_draining, engine);
    if (errno)
        return error_errno("cannot start to read the rings");
    engine->is_running = true;
    *out = MOVE(base);
    return NULL;
}
