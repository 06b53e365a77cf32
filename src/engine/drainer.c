#include "engine/drainer.h"

#include "base/clock.h"
#include "os/proc.h"
#include "os/time_namespace.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

enum {
    READ_PERIOD_MS = 100,
    /* Each batch is one look at Python's threads. Where the set's timer runs, it comes first. */
    PYTHON_READ_PERIOD_MS = 30,
    /* Large batches are cheaper to unwind: each wakeup finds the caches cold. */
    ALWAYS_ON_PUBLISH_PERIOD_MS = 200,
    /* Far more than it takes from stamping a record to showing it in a ring. */
    RECORD_DELAY_NS = 10 * 1000 * 1000,
};

static enum ring_use ring_use_of(const struct drainer *drainer, size_t index)
{
    enum event_role role = drainer->sampling->roles.items[index];
    return role == ROLE_TRACKING                          ? RING_FOR_TRACKING
           : role == ROLE_SWITCHES || role == ROLE_WAKING ? RING_FOR_SWITCHES
           : role == ROLE_FULL_COPY                       ? RING_FOR_FULL_COPIES
                                                          : RING_FOR_SAMPLES;
}

static enum record_kind loss_kind_of(enum ring_use use)
{
    return use == RING_FOR_TRACKING ? RECORD_LOST_TRACKING : RECORD_LOST;
}

struct error *drainer_connect(struct drainer *drainer, const struct open_event *event)
{
    if (drainer->sampling->roles.items[event->event] == ROLE_FOLLOWER)
        return NULL;
    uint64_t id;
    if (ioctl(event->fd, PERF_EVENT_IOC_ID, &id) < 0)
        return error_errno("cannot read an event's id");
    map_set(&drainer->indexes_by_id, id, event->event + 1);
    bool has_program = drainer->python_capture && !event->event &&
                       python_capture_attach(drainer->python_capture, event->fd);
    if (drainer->bpf_stacks && drainer->sampling->roles.items[event->event] == ROLE_SAMPLED &&
        !has_program && !drainer->sampling->events.items[event->event].is_probe)
        bpf_stacks_attach(drainer->bpf_stacks, event->fd);
    if (drainer->off_cpu)
        off_cpu_source_connect(drainer->off_cpu, event, drainer->rings);
    return rings_attach(drainer->rings, event->fd, event->cpu, ring_use_of(drainer, event->event));
}

void drainer_count_lost(struct drainer *drainer, const struct open_event *event)
{
    uint64_t format = drainer->sampling->events.items[event->event].attr.read_format;
    uint64_t words[3 + 2 * SAMPLE_MAX_COUNTERS];
    if ((format & PERF_FORMAT_LOST) && read(event->fd, words, sizeof words) > 0)
        drainer->counted_lost[ring_use_of(drainer, event->event)] +=
            words[format & PERF_FORMAT_GROUP ? 2 : 1];
}

static void push_note(struct drainer *drainer, struct record note, const char *text)
{
    note.kind = RECORD_NOTE;
    note.parts[PART_TEXT] = (struct span){(const uint8_t *)text, strlen(text) + 1};
    queue_push(drainer->queue, &note);
}

void drainer_note_gap(struct drainer *drainer, const struct cpu_gap *gap)
{
    const struct cpus *chosen = &drainer->settings->targets.cpus;
    drainer->had_gap = true;
    if (cpus_count(chosen) && !cpus_has(chosen, gap->cpu))
        return;
    uint64_t shift_ns = perf_clock_ns(drainer->settings->clock) - monotonic_ns();
    OWNED_MEMORY char *text = string_format(
        "CPU %d had no events for %.0f ms, and was offline for all but %.0f ms of that at most",
        gap->cpu, (double)(gap->end_ns - gap->start_ns) / NS_PER_MS,
        (double)(gap->end_ns - gap->offline_ns) / NS_PER_MS);
    push_note(drainer,
              (struct record){.time_ns = gap->start_ns + shift_ns,
                              .cpu = gap->cpu,
                              .note = {.kind = "cpu_gap", .end_ns = gap->end_ns + shift_ns}},
              text);
}

/* False for a record that goes no further. @p index is that of its event in the sampling's. */
static bool parse_record(struct drainer *drainer, struct span raw, struct record *record,
                         size_t *index)
{
    const struct event_spec *events = drainer->sampling->events.items;
    uint64_t id = record_event_id(&events[0].attr, raw);
    *index = map_get(&drainer->indexes_by_id, id);
    if (!*index)
        return drainer->off_cpu && off_cpu_source_take_own(drainer->off_cpu, id, raw, record);
    --*index;
    return record_parse(&events[*index].attr, raw, record) && record->kind != RECORD_IGNORED &&
           (!drainer->off_cpu || off_cpu_source_take(drainer->off_cpu, record, index));
}

static void take_record(void *context, struct span raw, uint64_t position, uint64_t time_ns,
                        enum ring_use use, struct lender *lender)
{
    struct drainer *drainer = context;
    const struct event_spec *events = drainer->sampling->events.items;
    struct record record;
    size_t index;
    drainer->last_time_ns = time_ns;
    if (drainer->python_capture)
        python_capture_advance(drainer->python_capture, time_ns);
    if (!parse_record(drainer, raw, &record, &index))
        return;
    const struct map *twins = &drainer->sampling->twins;
    if (use == RING_FOR_FULL_COPIES) {
        if (record.kind == RECORD_SAMPLE)
            full_copies_add(&drainer->full_copies, map_get(twins, index) - 1, &record, lender);
        return;
    }
    if (drainer->sampling->roles.items[index] == ROLE_WATCHDOG && record.kind != RECORD_LOST) {
        python_capture_watch(drainer->python_capture, &record);
        return;
    }
    record.event = drainer->profile_events[index];
    if (record.kind == RECORD_SAMPLE)
        record.sample.format = events[index].format;
    if (drainer->probes && !probe_watch_take(drainer->probes, &record, index))
        return;
    bool is_replaced =
        drainer->python_capture && python_capture_replaces(drainer->python_capture, &record);
    if (drainer->bpf_stacks && record.parts[PART_REGISTERS].size)
        bpf_stacks_extend(drainer->bpf_stacks, &record, position);
    if (is_replaced) {
        lease_return(record.lease);
        return;
    }
    if (twins->count && record.kind == RECORD_SAMPLE && map_get(twins, index))
        full_copies_extend(&drainer->full_copies, index, &record);
    if (record.parts[PART_COUNTERS].size) {
        followers_read(&drainer->followers, &events[index].attr, &record);
    } else if (record.kind == RECORD_EXIT) {
        followers_forget_thread(&drainer->followers, record.tid);
    } else if (record.kind == RECORD_LOST) {
        drainer->reported_lost[use] += record.lost.count;
        record.kind = loss_kind_of(use);
        if (drainer->python_capture && use == RING_FOR_TRACKING)
            python_capture_lose_track(drainer->python_capture);
        full_copies_forget(&drainer->full_copies);
    }
    if (lender && !record.lease && record.parts[PART_STACK].size)
        record.lease = lender_lend(lender, record.parts[PART_STACK]);
    queue_push(drainer->queue, &record);
}

static void take_overflow(void *context, uint64_t time_ns, enum ring_use use)
{
    struct drainer *drainer = context;
    if (use == RING_FOR_TRACKING)
        queue_push(drainer->queue,
                   &(struct record){.kind = RECORD_LOST_TRACKING, .time_ns = time_ns});
    else
        off_cpu_distrust(drainer->off_cpu->off_cpu, time_ns);
}

static void drain(struct drainer *drainer)
{
    uint64_t known_ns =
        drainer->off_cpu ? perf_clock_ns(drainer->settings->clock) - RECORD_DELAY_NS : 0;
    if (drainer->bpf_stacks)
        bpf_stacks_refresh(drainer->bpf_stacks);
    if (drainer->python_capture)
        python_capture_begin_drain(drainer->python_capture, drainer->profile_events[0]);
    rings_drain(drainer->rings, &(struct rings_reader){.context = drainer,
                                                       .record = take_record,
                                                       .overflow = take_overflow});
    if (drainer->off_cpu)
        off_cpu_source_flush(drainer->off_cpu, MAX(known_ns, drainer->last_time_ns), false);
    if (drainer->python_capture)
        python_capture_end_drain(drainer->python_capture);
}

static void follow_targets(struct drainer *drainer)
{
    OWNED(error) struct error *error = event_set_refresh(drainer->set);
    if (error)
        push_note(drainer, (struct record){.cpu = -1, .note.kind = "hotplug"}, error->message);
    /* What happened in a gap went unseen. It touches records that wait, and processes born in them.
     */
    if (drainer->had_gap) {
        drainer->had_gap = false;
        if (drainer->set->is_inexact)
            push_note(drainer, (struct record){.cpu = -1, .note.kind = "attach"},
                      INEXACT_ATTACH_NOTE);
        queue_push(drainer->queue, &(struct record){.kind = RECORD_GAP});
        if (drainer->off_cpu)
            off_cpu_distrust(drainer->off_cpu->off_cpu, drainer->last_time_ns);
        drain(drainer);
        queue_push(drainer->queue, &(struct record){.kind = RECORD_GAP});
    }
    if (!*drainer->have_targets_ended && event_set_has_ended(drainer->set)) {
        *drainer->have_targets_ended = true;
        queue_push(drainer->queue,
                   &(struct record){.kind = RECORD_IGNORED}); /* It wakes the consumer. */
    }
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

/* Returns how soon the rings are due again. */
static int drain_with_off_cpu(struct drainer *drainer)
{
    stack_probes_collect(off_cpu_probes(drainer->off_cpu->off_cpu));
    drain(drainer);
    return off_cpu_source_follow(drainer->off_cpu);
}

/* A config's period also drives the set's timer. A moment more lets one wakeup serve both. */
static int read_period_ms(const struct drainer *drainer)
{
    uint64_t ms = drainer->settings->source.read_period_ms;
    return ms                      ? (int)MIN(ms + 1, INT32_MAX)
           : drainer->reads_python ? PYTHON_READ_PERIOD_MS
                                   : READ_PERIOD_MS;
}

static void publish(struct drainer *drainer)
{
    const struct record_settings *settings = drainer->settings;
    if (settings->source.is_always_on && targets_are_cpus(&settings->targets)) {
        if (monotonic_ns() < drainer->publish_ns)
            return;
        drainer->publish_ns = monotonic_ns() + ALWAYS_ON_PUBLISH_PERIOD_MS * NS_PER_MS;
    }
    queue_publish(drainer->queue, false);
}

/* For a snapshot, which may be taken because a thread is stuck. */
static void publish_all(struct drainer *drainer)
{
    if (drainer->off_cpu)
        off_cpu_slice(drainer->off_cpu->off_cpu);
    queue_publish(drainer->queue, true);
    *drainer->must_catch_up = false;
}

static void *keep_draining(void *context)
{
    struct drainer *drainer = context;
    ask_for_prompt_wakeups();
    struct pollfd polled[] = {
        {drainer->stop_fd, POLLIN},
        {event_set_fd(drainer->set), POLLIN},
        {drainer->bpf_stacks ? bpf_stacks_fd(drainer->bpf_stacks) : -1, POLLIN}};
    int timeout_ms = drainer->settings->source.read_period_ms ? read_period_ms(drainer) : 0;
    while (!polled[0].revents) {
        rings_wait(drainer->rings, polled, ARRAY_COUNT(polled), timeout_ms);
        if (polled[1].revents)
            follow_targets(drainer);
        bool catches_up = *drainer->must_catch_up;
        if (drainer->off_cpu) {
            timeout_ms = drain_with_off_cpu(drainer);
        } else {
            drain(drainer);
            timeout_ms = read_period_ms(drainer);
        }
        if (drainer->python_capture) {
            python_capture_rest_clock(drainer->python_capture, drainer->set);
            timeout_ms = MIN(timeout_ms, python_capture_read_period_ms(drainer->python_capture));
        }
        if (catches_up)
            publish_all(drainer);
        else
            publish(drainer);
    }
    return NULL;
}

struct error *drainer_start(struct drainer *drainer)
{
    OWNED_FD int stop_fd = eventfd(0, EFD_CLOEXEC);
    if (stop_fd < 0)
        return error_errno("cannot start to read the rings");
    drainer->stop_fd = stop_fd;
    drainer->followers.is_per_thread = !targets_are_cpus(&drainer->settings->targets);
    if (drainer->probes)
        probe_watch_start(drainer->probes, &drainer->settings->targets);
    event_set_enable(drainer->set);
    if (drainer->off_cpu)
        off_cpu_source_start(drainer->off_cpu, drainer->set, drainer->queue,
                             drainer->profile_events);
    errno = pthread_create(&drainer->thread, NULL, keep_draining, drainer);
    if (errno)
        return error_errno("no memory for a thread to read the rings, or too many processes");
    fd_move(&stop_fd);
    drainer->is_running = true;
    return NULL;
}

/* Some kernels also count the odd sample of a fast clock as lost, with room to spare in its ring.
 */
static enum record_kind unreported_loss_kind(const struct drainer *drainer, enum ring_use use)
{
    bool had_room = use == RING_FOR_SAMPLES && !rings_may_have_lost_samples(drainer->rings);
    return had_room ? RECORD_LOST_IN_HARDWARE : loss_kind_of(use);
}

/* The kernel reports a loss with the ring's next record, which may never come. */
static void push_unreported_losses(struct drainer *drainer)
{
    vector_each (event, &drainer->set->open)
        drainer_count_lost(drainer, event);
    for (enum ring_use use = 0; use < RING_USE_COUNT; use++)
        if (drainer->counted_lost[use] > drainer->reported_lost[use])
            queue_push(drainer->queue, &(struct record){.kind = unreported_loss_kind(drainer, use),
                                                        .time_ns = drainer->last_time_ns,
                                                        .cpu = -1,
                                                        .lost.count = drainer->counted_lost[use] -
                                                                      drainer->reported_lost[use]});
}

/* The events stay on meanwhile: only they can show that a thread stayed blocked during its read. */
static void read_last_stacks(struct drainer *drainer)
{
    struct stack_probes *probes = off_cpu_probes(drainer->off_cpu->off_cpu);
    drain(drainer);
    while (stack_probes_request(probes, true))
        continue;
    while (stack_probes_collect(probes)) {
        drain(drainer);
        poll(NULL, 0, 1);
    }
}

void drainer_stop(struct drainer *drainer)
{
    if (!drainer->is_running)
        return;
    eventfd_write(drainer->stop_fd, 1);
    pthread_join(drainer->thread, NULL);
    close(drainer->stop_fd);
    drainer->is_running = false;
    if (drainer->off_cpu)
        read_last_stacks(drainer);
    uint64_t end_ns = perf_clock_ns(drainer->settings->clock);
    event_set_disable(drainer->set);
    if (drainer->off_cpu)
        off_cpu_source_stop(drainer->off_cpu);
    drain(drainer);
    if (drainer->probes)
        probe_watch_finish(drainer->probes);
    if (drainer->off_cpu)
        off_cpu_source_flush(drainer->off_cpu, MAX(end_ns, drainer->last_time_ns), true);
    push_unreported_losses(drainer);
    queue_publish(drainer->queue, true);
}

void drainer_deinit(struct drainer *drainer)
{
    drainer_stop(drainer);
    map_deinit(&drainer->indexes_by_id);
    followers_deinit(&drainer->followers);
    full_copies_deinit(&drainer->full_copies);
}
