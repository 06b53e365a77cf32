#include "engine/off_cpu.h"

#include "os/time_namespace.h"

/* A long wait is passed on in slices, so that a killed recorder loses little of it. */
#define SLICE_NS NS_PER_SECOND
/* Owed time that no wait has claimed for so long is passed on by itself. */
#define OWED_FOR_NS (2 * NS_PER_SECOND)
/* Of the waits that can have no stack, a thread has one sample in this time at most. */
#define STACKLESS_PERIOD_NS (2 * NS_PER_MS)
#define PROBE_PERIOD_NS (5 * NS_PER_MS)
/* Where the stack comes with a wait's end, only slices and the recording's end need a probe. */
#define RARE_PROBE_PERIOD_NS (100 * NS_PER_MS)

/* A sample of a clock makes up for this part of its thread's error, within this factor. */
enum { CLOCK_CORRECTION = 4 };
/* Running time that is so many periods ahead of its samples is passed on without a stack. */
enum { PERIODS_UNSAMPLED_AT_END = 3, PERIODS_UNSAMPLED = 24 };

struct off_cpu {
    struct off_cpu_settings settings;
    struct map sleepers;
    struct stack_probes probes;
    uint64_t flushed_ns, next_slice_ns;
};

struct off_cpu *off_cpu_create(const struct off_cpu_settings *settings)
{
    struct off_cpu *off_cpu = NEW(struct off_cpu);
    bool is_late = settings->choice == CHOICE_LATE;
    off_cpu->settings = *settings;
    stack_probes_init(&off_cpu->probes,
                      &(struct stack_probes_settings){.sleepers = &off_cpu->sleepers,
                                                      .clock = settings->clock,
                                                      .stack_bytes = settings->stack_bytes,
                                                      .period_ns = is_late ? RARE_PROBE_PERIOD_NS
                                                                           : PROBE_PERIOD_NS,
                                                      .probes_short_waits = !is_late});
    return off_cpu;
}

void off_cpu_destroy(struct off_cpu *off_cpu)
{
    if (!off_cpu)
        return;
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&off_cpu->sleepers, &position));)
        sleeper_destroy(map_entry_pointer(entry));
    map_deinit(&off_cpu->sleepers);
    stack_probes_deinit(&off_cpu->probes);
    free(off_cpu);
}

struct stack_probes *off_cpu_probes(struct off_cpu *off_cpu)
{
    return &off_cpu->probes;
}

static struct sleeper *sleeper_of(struct off_cpu *off_cpu, int32_t pid, int32_t tid)
{
    struct sleeper *sleeper = map_get_pointer(&off_cpu->sleepers, tid);
    if (!sleeper) {
        sleeper = NEW(struct sleeper);
        *sleeper = (struct sleeper){.tid = tid, .cpu = -1};
        map_set_pointer(&off_cpu->sleepers, tid, sleeper);
    }
    sleeper->pid = pid ?: sleeper->pid;
    return sleeper;
}

static bool is_runnable(const struct sleeper *sleeper)
{
    return sleeper->state == PREEMPTED || sleeper->state == NEWBORN;
}

static owed_time *owed_of(struct sleeper *sleeper)
{
    return is_runnable(sleeper) ? &sleeper->owed_preempted : &sleeper->owed_blocked;
}

static void push_sample(const struct off_cpu *off_cpu, struct record sample,
                        const struct wait_record *wait)
{
    sample.parts[PART_WAIT] = (struct span){(const uint8_t *)wait, sizeof *wait};
    queue_push(off_cpu->settings.queue, &sample);
}

/* Where a thread was preempted, only the kernel can tell. */
static struct record sample_without_stack(const struct off_cpu *off_cpu,
                                          const struct sleeper *sleeper, bool is_preempted)
{
    bool is_wanted = off_cpu->settings.stack_bytes && !is_preempted;
    return (struct record){.kind = RECORD_SAMPLE,
                           .pid = sleeper->pid,
                           .tid = sleeper->tid,
                           .sample = {.was_not_caught = true,
                                      .call_graph = is_wanted ? CALL_GRAPH_COPY : CALL_GRAPH_NONE}};
}

static struct record stamp(const struct off_cpu *off_cpu, const struct sleeper *sleeper,
                           struct record sample, bool is_preempted, uint64_t time_ns)
{
    sample.event =
        is_preempted ? off_cpu->settings.preempted_event : off_cpu->settings.blocked_event;
    sample.cpu = sleeper->cpu;
    sample.time_ns = time_ns;
    return sample;
}

/* Its wait until @p end_ns, which stands for @p others_ns too. */
static void pass_on(struct off_cpu *off_cpu, struct sleeper *sleeper, uint64_t end_ns,
                    uint64_t others_ns)
{
    struct wait_record wait = sleeper->ending.record;
    wait.length_ns = end_ns - MIN(end_ns, sleeper->since_ns);
    wait.runnable_ns = MIN(wait.runnable_ns, end_ns - MIN(end_ns, sleeper->start_ns));
    if (!wait.length_ns && !others_ns)
        return;
    bool is_preempted = is_runnable(sleeper);
    struct record sample = sleeper_has_stack(sleeper, end_ns)
                               ? sleeper->sample
                               : sample_without_stack(off_cpu, sleeper, is_preempted);
    sample.sample.period = wait.length_ns + others_ns;
    sleeper->since_ns = end_ns;
    push_sample(off_cpu, stamp(off_cpu, sleeper, sample, is_preempted, end_ns), &wait);
}

/* With a @p site, the pipeline gives it the stack of the thread's last sample there. */
static void push_owed(const struct off_cpu *off_cpu, const struct sleeper *sleeper,
                      bool is_preempted, uint64_t owed_ns, uint32_t site, uint64_t time_ns)
{
    struct record sample = sample_without_stack(off_cpu, sleeper, is_preempted);
    sample.sample.period = owed_ns;
    if (owed_ns)
        push_sample(off_cpu, stamp(off_cpu, sleeper, sample, is_preempted, time_ns),
                    &(struct wait_record){.site = site, .is_debt = true});
}

/* The switches say how much is owed, and the programs' @p debts, if known, to which sites. */
static void pass_on_owed(struct off_cpu *off_cpu, struct sleeper *sleeper,
                         const struct wait_debts *debts, uint64_t time_ns, uint64_t older_than_ns)
{
    uint64_t preempted_ns = owed_time_take_older(&sleeper->owed_preempted, older_than_ns),
             blocked_ns = owed_time_take_older(&sleeper->owed_blocked, older_than_ns), sum_ns = 0;
    struct wait_debts read;
    if (!debts && (preempted_ns || blocked_ns) && off_cpu->settings.choice == CHOICE_LATE &&
        bpf_waits_read_debts(off_cpu->settings.bpf, sleeper->tid, &read))
        debts = &read;
    push_owed(off_cpu, sleeper, true, preempted_ns, debts ? debts->sites[0] : 0, time_ns);
    for (size_t index = 1; debts && index < WAIT_SITES; index++)
        sum_ns += debts->owed_ns[index];
    for (size_t index = 1; sum_ns; sum_ns -= debts->owed_ns[index++]) {
        uint64_t part_ns =
            (uint64_t)((double)debts->owed_ns[index] / (double)sum_ns * (double)blocked_ns);
        push_owed(off_cpu, sleeper, false, part_ns, debts->sites[index], time_ns);
        blocked_ns -= part_ns;
    }
    push_owed(off_cpu, sleeper, false, blocked_ns, 0, time_ns);
}

/* Whether a wait that has no stack is worth a sample all the same, or else is owed. */
static bool stands_alone(const struct off_cpu *off_cpu, struct sleeper *sleeper, uint64_t end_ns)
{
    const struct off_cpu_settings *settings = &off_cpu->settings;
    uint64_t length_ns = end_ns - MIN(end_ns, sleeper->start_ns);
    if (length_ns < settings->long_ns)
        return false;
    if (settings->long_ns < DEFAULT_LONG_WAIT_NS || length_ns >= RARE_PROBE_PERIOD_NS)
        return true;
    /* Under overload the programs pass over long waits too, and a later one stands for them. */
    if (settings->choice == CHOICE_LATE)
        return false;
    /* So does the next that a probe meets, where such waits are common. */
    return sleeper->ending.record.waker_tid ||
           !owed_time_was_claimed(owed_of(sleeper), length_ns, end_ns - MIN(end_ns, SLICE_NS));
}

/* Those that can have no stack are thinned out by time. */
static bool takes_stackless_sample(struct sleeper *sleeper, uint64_t end_ns)
{
    if (end_ns < sleeper->stackless_ns + STACKLESS_PERIOD_NS)
        return false;
    sleeper->stackless_ns = end_ns;
    return true;
}

static void end_wait(struct off_cpu *off_cpu, struct sleeper *sleeper, uint64_t end_ns)
{
    const struct off_cpu_settings *settings = &off_cpu->settings;
    uint64_t length_ns = end_ns - MIN(end_ns, sleeper->start_ns);
    bool is_late = settings->choice == CHOICE_LATE;
    bool is_stackless =
        settings->choice == CHOICE_NONE && (is_runnable(sleeper) || !settings->stack_bytes);
    bool is_sample = is_stackless
                         ? length_ns < settings->long_ns && takes_stackless_sample(sleeper, end_ns)
                         : sleeper_has_stack(sleeper, end_ns);
    uint64_t class_ns = is_late || is_stackless ? 0 : length_ns;
    double share = is_late ? sleeper->ending.share : 1;
    if (sleeper->since_ns != sleeper->start_ns ||
        (!is_sample && stands_alone(off_cpu, sleeper, end_ns)))
        pass_on(off_cpu, sleeper, end_ns, 0);
    else if (is_sample)
        pass_on(off_cpu, sleeper, end_ns,
                owed_time_claim(owed_of(sleeper), class_ns, share, end_ns));
    else
        owed_time_add(owed_of(sleeper), class_ns, length_ns, end_ns);
    sleeper_wake(sleeper, end_ns);
}

/* The stack that was to follow is lost. The wait's own time is past, as later records are out. */
static void give_up_on_stack(struct sleeper *sleeper)
{
    uint64_t end_ns = sleeper->arrived_ns;
    owed_time_add(owed_of(sleeper), 0, end_ns - MIN(end_ns, sleeper->since_ns), end_ns);
    sleeper_wake(sleeper, end_ns);
}

static void begin_wait(struct off_cpu *off_cpu, struct sleeper *sleeper, enum sleep_state state,
                       uint64_t time_ns)
{
    /* The kernel's sample of a thread that leaves its CPU comes just before the switch. */
    bool was_sampled = sleeper->state == AWAKE && (state == BLOCKED || state == PREEMPTED);
    sleeper->has_stack &= sleeper->read_end_ns ? sleeper->read_start_ns >= time_ns : was_sampled;
    sleeper->state = state;
    sleeper->start_ns = sleeper->since_ns = time_ns;
    sleeper->arrived_ns = sleeper->running_ns = 0;
    sleeper->ending = (struct wait_ending){0};
    if (state == PRESUMED_BLOCKED ||
        (state == BLOCKED && (!sleeper->has_stack || sleeper->read_end_ns)))
        stack_probes_add(&off_cpu->probes, sleeper);
}

void off_cpu_presume(struct off_cpu *off_cpu, int32_t pid, int32_t tid, uint64_t time_ns)
{
    begin_wait(off_cpu, sleeper_of(off_cpu, pid, tid), PRESUMED_BLOCKED, time_ns);
}

static void count_running_time(struct sleeper *sleeper, uint64_t time_ns)
{
    if (!sleeper->running_ns || time_ns < sleeper->running_ns)
        return;
    sleeper->unsampled_ns += (int64_t)(time_ns - sleeper->running_ns);
    sleeper->running_ns = time_ns;
}

/* A thread can run between all ticks. */
static void pass_on_unsampled(struct off_cpu *off_cpu, struct sleeper *sleeper, uint64_t time_ns,
                              uint64_t periods)
{
    const struct off_cpu_settings *settings = &off_cpu->settings;
    if (!settings->clock_event || sleeper->sampled_ns < *settings->resumed_ns ||
        sleeper->unsampled_ns <= (int64_t)(periods * settings->clock_period_ns))
        return;
    struct record sample =
        stamp(off_cpu, sleeper, sample_without_stack(off_cpu, sleeper, false), false, time_ns);
    sample.event = settings->clock_event;
    sample.sample.period = sleeper->unsampled_ns;
    sleeper->unsampled_ns = 0;
    queue_push(settings->queue, &sample);
}

static void take_switch(struct off_cpu *off_cpu, struct sleeper *sleeper,
                        const struct record *record)
{
    if (record->context_switch.is_out) {
        count_running_time(sleeper, record->time_ns);
        sleeper->cpu = record->cpu;
        begin_wait(off_cpu, sleeper, record->context_switch.is_preempted ? PREEMPTED : BLOCKED,
                   record->time_ns);
        return;
    }
    sleeper->running_ns = record->time_ns;
    if (sleeper->ending.woken_ns)
        sleeper->ending.record.runnable_ns = record->time_ns - sleeper->ending.woken_ns;
    if (sleeper->state == AWAKE)
        sleeper_wake(sleeper, record->time_ns);
    else if (sleeper->ending.stack_follows)
        sleeper->arrived_ns = record->time_ns;
    else
        end_wait(off_cpu, sleeper, record->time_ns);
}

void off_cpu_take_last_stack(struct off_cpu *off_cpu, const struct record *sample)
{
    struct sleeper *sleeper = map_get_pointer(&off_cpu->sleepers, sample->tid);
    if (!sleeper || !sleeper->arrived_ns)
        return;
    sleeper_keep_sample(sleeper, sample);
    sleeper->running_ns = sample->time_ns;
    if (sleeper->ending.record.runnable_ns)
        sleeper->ending.record.runnable_ns += sample->time_ns - sleeper->arrived_ns;
    end_wait(off_cpu, sleeper, sample->time_ns);
}

/* Whatever was presumed, it has been running. */
static void take_first_stack(struct sleeper *sleeper, const struct record *sample)
{
    sleeper->state = AWAKE;
    sleeper_keep_sample(sleeper, sample);
}

static void take_life_event(struct off_cpu *off_cpu, struct sleeper *sleeper,
                            const struct record *record)
{
    sleeper_wake(sleeper, UINT64_MAX);
    buffer_deinit(&sleeper->bytes);
    pass_on_owed(off_cpu, sleeper, NULL, record->time_ns, UINT64_MAX);
    if (record->kind == RECORD_FORK) {
        sleeper->unsampled_ns = 0;
        sleeper->sampled_ns = record->time_ns;
        begin_wait(off_cpu, sleeper, NEWBORN, record->time_ns);
    } else if (record->kind == RECORD_EXIT) {
        count_running_time(sleeper, record->time_ns);
        pass_on_unsampled(off_cpu, sleeper, record->time_ns, PERIODS_UNSAMPLED_AT_END);
        sleeper->state = EXITING;
        sleeper->since_ns = record->time_ns;
    }
}

void off_cpu_take(struct off_cpu *off_cpu, const struct record *record)
{
    /* The idle task is not blocked, and a task that is all but gone has no id. */
    if (record->tid <= 0 || (!record->pid && !map_get(&off_cpu->sleepers, record->tid)))
        return;
    struct sleeper *sleeper = sleeper_of(off_cpu, record->pid, record->tid);
    /* It is reported twice while the log takes over. */
    if (sleeper->arrived_ns && record->kind == RECORD_SWITCH && !record->context_switch.is_out)
        return;
    if (sleeper->arrived_ns)
        give_up_on_stack(sleeper);
    if (record->kind != RECORD_SAMPLE && record->kind != RECORD_SWITCH)
        take_life_event(off_cpu, sleeper, record);
    else if (sleeper->state == EXITING)
        return;
    else if (record->kind == RECORD_SAMPLE)
        take_first_stack(sleeper, record);
    else
        take_switch(off_cpu, sleeper, record);
}

void off_cpu_take_waker(struct off_cpu *off_cpu, const struct record *sample, int32_t tid)
{
    struct sleeper *woken = map_get_pointer(&off_cpu->sleepers, tid);
    if (!woken || sample->tid <= 0)
        return;
    woken->ending.record.waker_sample_ns = sample->time_ns;
    struct record waker = *sample;
    waker.event = off_cpu->settings.blocked_event;
    push_sample(off_cpu, waker, &(struct wait_record){.woken_tid = tid});
}

void off_cpu_take_end(struct off_cpu *off_cpu, const struct wait_message *message)
{
    struct sleeper *sleeper = map_get_pointer(&off_cpu->sleepers, message->tid);
    if (!sleeper)
        return;
    struct wait_ending *ending = &sleeper->ending;
    ending->stack_follows = message->stack_follows;
    ending->share = message->owed_ns ? (double)message->others_ns / (double)message->owed_ns : 0;
    ending->record.site = message->site;
    ending->record.runnable_ns = message->runnable_ns;
    ending->record.waker_pid = message->waker.pid;
    ending->record.waker_tid = message->waker.tid;
    memcpy(ending->record.waker_comm, message->waker.comm, sizeof message->waker.comm - 1);
}

void off_cpu_take_debts(struct off_cpu *off_cpu, const struct wait_debts *debts, uint64_t time_ns)
{
    struct sleeper *sleeper = map_get_pointer(&off_cpu->sleepers, debts->tid);
    if (sleeper)
        pass_on_owed(off_cpu, sleeper, debts, time_ns, UINT64_MAX);
}

void off_cpu_take_waking(struct off_cpu *off_cpu, const struct record *sample, int32_t tid,
                         bool is_by_task)
{
    struct sleeper *woken = map_get_pointer(&off_cpu->sleepers, tid);
    if (!woken || (woken->state != BLOCKED && woken->state != PRESUMED_BLOCKED) ||
        woken->ending.woken_ns)
        return;
    woken->ending.woken_ns = sample->time_ns;
    woken->ending.record.waker_pid = is_by_task ? sample->pid : 0;
    woken->ending.record.waker_tid = is_by_task ? sample->tid : 0;
}

uint64_t off_cpu_weigh_clock(struct off_cpu *off_cpu, const struct record *sample,
                             uint64_t usual_ns, uint64_t slack_ns)
{
    struct sleeper *sleeper = map_get_pointer(&off_cpu->sleepers, sample->tid);
    if (!sleeper || !sleeper->running_ns)
        return usual_ns;
    count_running_time(sleeper, sample->time_ns);
    int64_t usual = (int64_t)usual_ns;
    if (sleeper->sampled_ns < *off_cpu->settings.resumed_ns)
        sleeper->unsampled_ns = usual;
    int64_t error = sleeper->unsampled_ns - usual;
    int64_t period = usual + ((uint64_t)llabs(error) > slack_ns ? error / CLOCK_CORRECTION : 0);
    period = MIN(period, usual * CLOCK_CORRECTION);
    period = MAX(period, usual / CLOCK_CORRECTION);
    sleeper->unsampled_ns -= period;
    sleeper->sampled_ns = sample->time_ns;
    return period;
}

/* Whether its wait is sure, and goes on. */
static bool is_waiting(const struct sleeper *sleeper)
{
    return (sleeper->state == BLOCKED || sleeper->state == PREEMPTED) && !sleeper->arrived_ns;
}

void off_cpu_distrust(struct off_cpu *off_cpu, uint64_t time_ns)
{
    uint64_t now = perf_clock_ns(off_cpu->settings.clock);
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&off_cpu->sleepers, &position));) {
        struct sleeper *sleeper = map_entry_pointer(entry);
        if (is_waiting(sleeper))
            pass_on(off_cpu, sleeper, time_ns, 0);
        if (sleeper->state != EXITING)
            begin_wait(off_cpu, sleeper, PRESUMED_BLOCKED, now);
    }
}

void off_cpu_slice(struct off_cpu *off_cpu)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&off_cpu->sleepers, &position));) {
        struct sleeper *sleeper = map_entry_pointer(entry);
        if (is_waiting(sleeper) && sleeper_has_stack(sleeper, off_cpu->flushed_ns))
            pass_on(off_cpu, sleeper, off_cpu->flushed_ns, 0);
    }
}

void off_cpu_flush(struct off_cpu *off_cpu, uint64_t time_ns, bool is_last)
{
    off_cpu->flushed_ns = time_ns;
    if (!is_last && time_ns < off_cpu->next_slice_ns)
        return;
    off_cpu->next_slice_ns = time_ns + SLICE_NS / 2;
    OWNED_VECTOR id_list gone = {0};
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&off_cpu->sleepers, &position));) {
        struct sleeper *sleeper = map_entry_pointer(entry);
        bool is_long = sleeper->since_ns + SLICE_NS <= time_ns && sleeper->read_end_ns <= time_ns;
        if (sleeper->arrived_ns && (is_last || sleeper->arrived_ns + SLICE_NS <= time_ns))
            give_up_on_stack(sleeper);
        if (is_waiting(sleeper) && (is_last || is_long))
            pass_on(off_cpu, sleeper, time_ns, 0);
        pass_on_owed(off_cpu, sleeper, NULL, time_ns,
                     is_last ? UINT64_MAX : time_ns - MIN(time_ns, OWED_FOR_NS));
        pass_on_unsampled(off_cpu, sleeper, time_ns,
                          is_last ? PERIODS_UNSAMPLED_AT_END : PERIODS_UNSAMPLED);
        /* Its last switch, which is no wait, can come long after its exit record. */
        if (sleeper->state == EXITING && is_long && strchr("ZX", sleeper_read_state(sleeper)))
            vector_push(&gone, sleeper->tid);
    }
    vector_each (tid, &gone) {
        sleeper_destroy(map_get_pointer(&off_cpu->sleepers, *tid));
        map_set(&off_cpu->sleepers, *tid, 0);
    }
}
