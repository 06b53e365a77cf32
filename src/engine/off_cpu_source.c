#include "engine/off_cpu_source.h"

#include "base/clock.h"
#include "os/time_namespace.h"

#include <sys/stat.h>

#define FIRST_PID_NAMESPACE 0xeffffffcU
#define COVER_PERIOD_NS (NS_PER_SECOND / 2)

/* The budget of a CPU for the stacks of waits and wakers, by that for its running time. */
enum { PERIODS_PER_STACK = 2, PERIODS_PER_STACK_IN_FLOOD = 8, LONG_WAITS_PER_PERIOD = 4 };
/* With more switches than that for each such period, they cost more than the samples. */
enum { CALM_SWITCHES_PER_PERIOD = 2 };
enum { LOG_MARGIN = 8 };
/* A runtime's frames are read from its memory after the drain, and the sooner the truer. */
enum { CALM_DRAIN_PERIOD_MS = 10 };

static uint64_t long_wait_ns(const struct record_settings *settings)
{
    return settings->long_wait_ns ?: DEFAULT_LONG_WAIT_NS;
}

/* Its inode, or 0 for the first one, whose ids are those that the scheduler knows. */
static uint32_t own_pid_namespace(void)
{
    struct stat namespace = {.st_ino = FIRST_PID_NAMESPACE};
    stat("/proc/self/ns/pid", &namespace);
    return namespace.st_ino == FIRST_PID_NAMESPACE ? 0 : namespace.st_ino;
}

/* 0 where all are affordable. */
static uint64_t budget_period_ns(const struct off_cpu_source *source)
{
    return sampling_takes_every_wait(source->settings)
               ? 0
               : MIN(sampling_period_ns(&source->sampling->events.items[0].attr), NS_PER_SECOND);
}

static struct bpf_waits *load_programs(const struct off_cpu_source *source, size_t index)
{
    return bpf_waits_create(&(struct bpf_waits_settings){
        .samples = source->sampling->events.items[index].attr,
        .sample_cost_ns = budget_period_ns(source) * PERIODS_PER_STACK,
        .long_ns = long_wait_ns(source->settings),
        .long_cost_ns = budget_period_ns(source) / LONG_WAITS_PER_PERIOD,
        .pid_namespace = own_pid_namespace(),
        .inherits = !source->settings->targets.no_inherit,
        .targets_can_leave = source->settings->targets.cgroup});
}

/* The first that stands for all of a thread's running time, and for nothing else. */
static size_t find_plain_clock(const struct sampling *sampling)
{
    /* A capture of Python's frames keeps step with the clock as it is. */
    for (size_t index = 0; !sampling->needs_clock && index < sampling->events.count; index++) {
        const struct event_spec *event = &sampling->events.items[index];
        if (sampling->roles.items[index] == ROLE_SAMPLED && event_counts_time(&event->attr) &&
            !event->attr.exclude_kernel && !event->attr.exclude_user && !event->cpus &&
            !event->is_follower && !event[1].is_follower)
            return index;
    }
    return SIZE_MAX;
}

static void add_scheduler_events(struct off_cpu_source *source, struct sampling *sampling)
{
    const struct record_settings *settings = source->settings;
    struct event_spec event;
    /* The clocks of a whole machine are the CPUs', and cost nothing at a switch. */
    bool is_machine = settings->targets.all && !settings->targets.cgroup;
    if (source->clock_index != SIZE_MAX && !is_machine) {
        const struct event_spec *clock = &sampling->events.items[source->clock_index];
        bool is_default = !settings->frequency && clock->attr.freq &&
                          clock->attr.sample_freq == DEFAULT_FREQUENCY;
        if (scheduler_events_tick(&source->scheduler, clock, is_default, &event,
                                  &source->tick_period_ns))
            sampling_add(sampling, event, ROLE_TICK);
    }
    size_t switches = sampling_find(sampling, ROLE_SWITCHES);
    if (!source->bpf && !own_pid_namespace() &&
        scheduler_events_waking(&source->scheduler, &sampling->events.items[switches], &event))
        sampling_add(sampling, event, ROLE_WAKING);
}

struct off_cpu_source *off_cpu_source_create(const struct record_settings *settings,
                                             struct sampling *sampling)
{
    struct off_cpu_source *source = NEW(struct off_cpu_source);
    *source = (struct off_cpu_source){
        .settings = settings, .sampling = sampling, .clock_index = find_plain_clock(sampling)};
    size_t index = sampling_find(sampling, ROLE_BLOCKING);
    if (index == sampling->events.count)
        return source;
    source->bpf = load_programs(source, index);
    if (source->bpf)
        sampling_filter_switches(sampling);
    source->choice =
        source->bpf && bpf_waits_chooses_late(source->bpf) ? CHOICE_LATE : CHOICE_EARLY;
    add_scheduler_events(source, sampling);
    return source;
}

void off_cpu_source_destroy(struct off_cpu_source *source)
{
    if (!source)
        return;
    off_cpu_destroy(source->off_cpu);
    bpf_waits_destroy(source->bpf);
    scheduler_events_deinit(&source->scheduler);
    free(source);
}

void off_cpu_source_connect(struct off_cpu_source *source, const struct open_event *event,
                            struct rings *rings)
{
    if (source->bpf && !source->rings)
        bpf_waits_cover_cpus(source->bpf, rings);
    source->rings = rings;
    if (source->sampling->roles.items[event->event] == ROLE_FILTERED)
        bpf_waits_attach(source->bpf, event->fd);
}

static void presume(struct off_cpu_source *source, int32_t pid, int32_t tid, uint64_t time_ns)
{
    off_cpu_presume(source->off_cpu, pid, tid, time_ns);
    if (source->bpf)
        bpf_waits_add_thread(source->bpf, tid, !targets_are_command(&source->settings->targets));
}

/* Only threads whose waking is sure to be reported. Of a whole machine, most sleep for ever. */
static void presume_targets_blocked(struct off_cpu_source *source, const struct event_set *set)
{
    const struct targets *targets = &source->settings->targets;
    uint64_t now = perf_clock_ns(source->settings->clock);
    int32_t last_tid = 0;
    vector_each (event, &set->open) {
        if (event->tid > 0 && event->tid != last_tid)
            presume(source, event->pid, event->tid, now);
        last_tid = event->tid;
    }
    if (!targets->cgroup && (!targets->pids.count || targets->no_inherit))
        return;
    OWNED_VECTOR id_list pids = {0};
    targets_list_processes(&(struct targets){.pids = targets->pids, .cgroup = targets->cgroup},
                           &pids);
    vector_each (pid, &pids) {
        OWNED_VECTOR id_list tids = {0};
        proc_list_threads(*pid, &tids);
        vector_each (tid, &tids)
            presume(source, *pid, *tid, now);
    }
}

void off_cpu_source_start(struct off_cpu_source *source, struct event_set *set, struct queue *queue,
                          const event_id *events)
{
    size_t clock = source->clock_index;
    event_id event = events[sampling_find(source->sampling, ROLE_SWITCHES)];
    const struct record_settings *settings = source->settings;
    source->queue = queue;
    source->off_cpu = off_cpu_create(&(struct off_cpu_settings){
        .queue = queue,
        .blocked_event = event,
        .preempted_event = event + 1,
        .clock = settings->clock,
        .stack_bytes = settings->call_graph == CALL_GRAPH_NONE || settings->source.no_user_frames
                           ? 0
                           : sampling_stack_bytes(settings),
        .long_ns = long_wait_ns(settings),
        .choice = source->choice,
        .bpf = source->bpf,
        .clock_event = clock == SIZE_MAX ? 0 : events[clock],
        .clock_period_ns =
            clock == SIZE_MAX ? 0
                              : MAX(sampling_period_ns(&source->sampling->events.items[clock].attr),
                                    source->tick_period_ns),
        .resumed_ns = &source->resumed_ns});
    uint64_t periods =
        NS_PER_SECOND / MAX(sampling_period_ns(&source->sampling->events.items[0].attr), 1);
    switch_flood_init(&source->flood, &(struct switch_flood_settings){
                                          .sampling = source->sampling,
                                          .set = set,
                                          .bpf = source->bpf,
                                          .clock_index = source->clock_index,
                                          .calm_rate = CALM_SWITCHES_PER_PERIOD * MAX(periods, 1),
                                          .clock = settings->clock});
    presume_targets_blocked(source, set);
}

void off_cpu_source_stop(struct off_cpu_source *source)
{
    switch_flood_stop(&source->flood);
}

void off_cpu_source_resume(struct off_cpu_source *source)
{
    source->resumed_ns = perf_clock_ns(source->settings->clock);
}

static void take_switch(struct off_cpu_source *source, const struct record *record)
{
    off_cpu_take(source->off_cpu, record);
    source->flood.switches += record->context_switch.is_out && record->tid > 0;
}

/* The log is read after the rings' heads, so it has all that caused their records. */
static void catch_up(struct off_cpu_source *source, uint64_t time_ns)
{
    if (!source->bpf)
        return;
    source->latest_ns = time_ns;
    struct switch_log *log = bpf_waits_log(source->bpf);
    if (!source->has_collected)
        switch_log_collect(log);
    source->has_collected = true;
    for (struct record record = {0}; switch_log_next(log, time_ns, &record);) {
        if (record.kind == RECORD_SWITCH) {
            take_switch(source, &record);
            continue;
        }
        source->flood.switches += record.lost.count / 2;
        record.time_ns = MAX(record.time_ns, source->flood.changed_ns);
        off_cpu_distrust(source->off_cpu, record.time_ns);
        queue_push(source->queue, &record);
    }
}

static void take_waking(struct off_cpu_source *source, const struct record *sample)
{
    bool is_by_task;
    int32_t tid = scheduler_events_woken(&source->scheduler, sample, &is_by_task);
    off_cpu_take_waking(source->off_cpu, sample, tid, is_by_task);
}

/* A tick meets a thread by chance, and a thread's own clock also counts a part of each switch. */
static void weigh_clock(struct off_cpu_source *source, struct record *sample, bool is_tick)
{
    uint64_t usual_ns = is_tick ? source->tick_period_ns : sample->sample.period;
    sample->sample.is_in_tick = is_tick;
    sample->sample.period =
        off_cpu_weigh_clock(source->off_cpu, sample, usual_ns, is_tick ? 0 : usual_ns);
    source->flood.running_ns += sample->sample.period;
}

static bool take_sample(struct off_cpu_source *source, struct record *sample, size_t *index)
{
    enum event_role role = source->sampling->roles.items[*index];
    bool is_admitted = switch_flood_admits(&source->flood, *index, sample->time_ns);
    source->has_unfiltered |= role == ROLE_FILTERED;
    if (role == ROLE_BLOCKING) {
        probe_watch_mend(source->probes, sample);
        off_cpu_take(source->off_cpu, sample);
    } else if (role == ROLE_WAKING) {
        take_waking(source, sample);
    }
    if (!is_admitted || role == ROLE_BLOCKING || role == ROLE_WAKING || role == ROLE_FILTERED)
        return false;
    if (role == ROLE_TICK)
        *index = source->clock_index;
    if (*index == source->clock_index)
        weigh_clock(source, sample, role == ROLE_TICK);
    return true;
}

bool off_cpu_source_take(struct off_cpu_source *source, struct record *record, size_t *index)
{
    catch_up(source, record->time_ns);
    if (record->kind == RECORD_SAMPLE)
        return take_sample(source, record, index);
    if (record->kind == RECORD_SWITCH) {
        if (switch_flood_admits(&source->flood, *index, record->time_ns))
            take_switch(source, record);
        return false;
    }
    if (record->kind == RECORD_FORK || record->kind == RECORD_EXIT ||
        (record->kind == RECORD_COMM && record->comm.is_exec))
        off_cpu_take(source->off_cpu, record);
    return true;
}

bool off_cpu_source_take_own(struct off_cpu_source *source, uint64_t id, struct span raw,
                             struct record *record)
{
    union wait_data data;
    if (!source->bpf || !bpf_waits_parse(source->bpf, id, raw, record, &data))
        return false;
    /* While a program's sample is gathered, an interrupt can put a later one in the ring. */
    record->time_ns = MAX(record->time_ns, source->latest_ns);
    catch_up(source, record->time_ns);
    if (record->kind != RECORD_SAMPLE)
        return record->kind == RECORD_LOST;
    probe_watch_mend(source->probes, record);
    switch ((enum wait_message_kind)data.message.kind) {
    case MESSAGE_FIRST_STACK:
        off_cpu_take(source->off_cpu, record);
        break;
    case MESSAGE_LAST_STACK:
        off_cpu_take_last_stack(source->off_cpu, record);
        break;
    case MESSAGE_WAKER_STACK:
        off_cpu_take_waker(source->off_cpu, record, data.message.tid);
        break;
    case MESSAGE_END:
        off_cpu_take_end(source->off_cpu, &data.message);
        break;
    case MESSAGE_DEBTS:
        off_cpu_take_debts(source->off_cpu, &data.debts, record->time_ns);
        break;
    }
    return false;
}

void off_cpu_source_flush(struct off_cpu_source *source, uint64_t time_ns, bool is_last)
{
    catch_up(source, time_ns);
    source->has_collected = false;
    off_cpu_flush(source->off_cpu, time_ns, is_last);
}

static void tend_programs(struct off_cpu_source *source)
{
    /* Stacks that are chosen early are needed for each length of wait. */
    uint64_t periods = source->flood.level && source->choice == CHOICE_LATE
                           ? PERIODS_PER_STACK_IN_FLOOD
                           : PERIODS_PER_STACK;
    if (monotonic_ns() >= source->cover_ns) {
        source->cover_ns = monotonic_ns() + COVER_PERIOD_NS;
        bpf_waits_cover_cpus(source->bpf, source->rings);
    }
    bpf_waits_set_cost(source->bpf, budget_period_ns(source) * periods);
    if (source->is_forbidden || (!source->has_unfiltered && !bpf_waits_misses_threads(source->bpf)))
        return;
    static const char text[] = "the waits of some threads are missing, as eBPF lost track of them";
    source->is_forbidden = true;
    switch_flood_forbid(&source->flood);
    if (source->flood.logs_for_good)
        queue_push(source->queue,
                   &(struct record){.kind = RECORD_NOTE,
                                    .cpu = -1,
                                    .note.kind = "events",
                                    .parts[PART_TEXT] = {(const uint8_t *)text, sizeof text}});
}

static uint64_t drain_period_ms(const struct off_cpu_source *source)
{
    /* The log wakes no one. A switch has two entries, and all may be on one CPU. */
    if (source->bpf && source->flood.level)
        return 1 + 1000 * (SWITCH_LOG_ENTRIES / 2 / LOG_MARGIN) / (source->flood.rate + 1);
    return source->settings->source.is_always_on ? UINT64_MAX : CALM_DRAIN_PERIOD_MS;
}

int off_cpu_source_follow(struct off_cpu_source *source)
{
    switch_flood_update(&source->flood);
    if (source->bpf)
        tend_programs(source);
    struct stack_probes *probes = off_cpu_probes(source->off_cpu);
    if (stack_probes_request(probes, false))
        return 0;
    uint64_t period_ms = drain_period_ms(source);
    return (int)MIN(probes->settings.period_ns / NS_PER_MS, period_ms);
}
