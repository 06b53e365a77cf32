#include "engine/python_capture.h"

#include "base/clock.h"
#include "base/hash.h"
#include "engine/bpf_signals.h"
#include "engine/preload.h"
#include "engine/python_command.h"
#include "engine/resting_clock.h"
#include "engine/sampler_link.h"
#include "os/time_namespace.h"
#include "unwind/arch_table.h"

/* At a higher rate the signals would be much of what is measured. */
#define SHORTEST_INTERVAL_NS (NS_PER_MS / 10)

/* After so many of a thread's samples with none from its sampler, that is taken to have stopped. */
enum { MAX_UNANSWERED = 16, MAX_UNANSWERED_WATCHDOGS = 3 };
enum { SLOTS_PER_WAITING_SAMPLE = 4 };
/* In step, the kernel's samples would fall on the delivery of the signal always or never. */
enum { DRIFT_DIVISOR = 256 };

enum { HANDLER_STACK_BYTES = 16384, HANDLER_NS = 200 * 1000, MAX_LOOKAHEAD = 64 };

/* A sample's signal: what it interrupted, and where and when its handler ran. */
struct interruption {
    uint64_t pc, sp, signal_frame, time_ns;
};

struct captured_thread {
    struct interruption last;
    unsigned unanswered, unanswered_watchdogs;
    struct buffer outer_stack;
};

struct python_capture {
    const struct record_settings *settings;
    struct queue *queue;
    struct sampler_link link;
    size_t cpu_count;
    char *preload;
    struct bpf_signals *signals; /* NULL where each thread needs an event of its own */
    struct map threads_by_tid;   /* those whose sampler runs */
    uint64_t interval_ns, clock_bias, last_time_ns;
    struct resting_clock clock;
    bool has_watchdog;

    /* Of the drain in hand. */
    uint32_t event;
    uint64_t start_ns;
    ready_slots ready;
    size_t next_ready;
    bool has_listed;
};

static bool samples_only_the_command(const struct record_settings *settings)
{
    const struct targets *targets = &settings->targets;
    return settings->command && !targets_are_tasks(targets) && !targets_are_cpus(targets) &&
           !targets->no_inherit && !settings->source.members.count;
}

static bool is_rate_modest(const struct record_settings *settings)
{
    return settings->frequency <= NS_PER_SECOND / SHORTEST_INTERVAL_NS &&
           (!settings->period ||
            (settings->events.count && settings->period >= SHORTEST_INTERVAL_NS));
}

struct python_capture *python_capture_create(const struct record_settings *settings,
                                             struct queue *queue)
{
    OWNED_MEMORY char *preload = NULL;
    struct sampler_link link;
    /* A real-time kernel sends the signal from a thread, by when ours may be in a system call. */
    if (settings->no_runtimes || settings->call_graph != CALL_GRAPH_COPY ||
        !samples_only_the_command(settings) || !sampling_is_of_cpu_time(settings) ||
        !is_rate_modest(settings) || !python_command_is_likely(settings->command) ||
        access("/sys/kernel/realtime", F_OK) == 0 ||
        error_discard(preload_value(SAMPLER_LIBRARY, &preload)) ||
        error_discard(sampler_link_open(&link, settings)))
        return NULL;
    struct python_capture *capture = NEW(struct python_capture);
    *capture = (struct python_capture){.settings = settings,
                                       .queue = queue,
                                       .link = link,
                                       .cpu_count = sysconf(_SC_NPROCESSORS_ONLN),
                                       .preload = MOVE(preload)};
    return capture;
}

struct error *python_capture_launch(struct python_capture *capture, const struct sampling *sampling,
                                    struct launch **out)
{
    const struct record_settings *settings = capture->settings;
    struct sampler_channel *channel = capture->link.channel;
    uint64_t interval_ns = capture->interval_ns = sampling_interval_ns(sampling);
    bool has_kernel_samples = !sampling->events.items[0].attr.exclude_kernel;
    channel->interval_ns = interval_ns + (has_kernel_samples ? interval_ns / DRIFT_DIVISOR : 0);
    capture->has_watchdog = sampling_find(sampling, ROLE_WATCHDOG) < sampling->roles.count;
    channel->is_beside_perf = true;
    /* The sampler's clock is that of Sonde's time namespace, and the kernel's is outside any. */
    capture->clock_bias =
        -time_namespace_record_bias(settings->clock, perf_clock_ns(settings->clock));
    channel->namespaces = sampler_own_namespaces();
    OWNED_MEMORY char *libraries = string_format("LD_PRELOAD=%s", capture->preload);
    OWNED_MEMORY char *link = sampler_link_setting(&capture->link, PYTHON_SAMPLER_VARIABLE);
    return launch_create(&(struct launch_settings){.argv = settings->command,
                                                   .environment = (char *[]){libraries, link, NULL},
                                                   .output_fd = settings->command_output_fd},
                         out);
}

void python_capture_share_event(struct python_capture *capture, int next_program_fd)
{
    const char *colon = strrchr(capture->preload, ':');
    /* No id has the top bit, so no entry of the roster is 0. */
    uint32_t key = (uint32_t)hash_mix(monotonic_ns()) | UINT32_C(1) << 31;
    capture->signals =
        bpf_signals_create(colon ? colon + 1 : capture->preload, key, next_program_fd);
    if (!capture->signals)
        return;
    capture->link.channel->interval_ns = capture->interval_ns;
    capture->link.channel->roster_key = key;
}

bool python_capture_attach(const struct python_capture *capture, int event_fd)
{
    return capture->signals && bpf_signals_attach(capture->signals, event_fd);
}

void python_capture_pause(struct python_capture *capture, bool is_paused)
{
    atomic_store(&capture->link.channel->is_paused, is_paused);
}

static void forget_thread(struct python_capture *capture, int32_t tid)
{
    OWNED_MEMORY struct captured_thread *thread = map_get_pointer(&capture->threads_by_tid, tid);
    if (thread)
        buffer_deinit(&thread->outer_stack);
    map_set(&capture->threads_by_tid, tid, 0);
}

void python_capture_destroy(struct python_capture *capture)
{
    if (!capture)
        return;
    atomic_store(&capture->link.channel->is_closed, true);
    sampler_link_deinit(&capture->link);
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&capture->threads_by_tid, &position));) {
        OWNED_MEMORY struct captured_thread *thread = map_entry_pointer(entry);
        buffer_deinit(&thread->outer_stack);
    }
    map_deinit(&capture->threads_by_tid);
    vector_free(&capture->ready);
    resting_clock_deinit(&capture->clock);
    bpf_signals_destroy(capture->signals);
    free(capture->preload);
    free(capture);
}

static void push_loss(struct python_capture *capture, uint64_t count)
{
    if (count)
        queue_push(capture->queue, &(struct record){.kind = RECORD_LOST,
                                                    .time_ns = capture->last_time_ns,
                                                    .cpu = -1,
                                                    .lost.count = count});
}

static void give_up_thread(struct python_capture *capture, int32_t tid, uint64_t lost)
{
    push_loss(capture, lost);
    forget_thread(capture, tid);
    resting_clock_set_need(&capture->clock, tid, true);
}

static struct interruption place_of(uint64_t register_mask, struct span values)
{
    const struct arch *arch = arch_of_process(arch_native_machine(), false);
    struct registers registers = {0};
    arch_read_perf_registers(arch, register_mask, values, &registers);
    return (struct interruption){.pc = registers.values[arch->pc],
                                 .sp = registers.values[arch->sp]};
}

static struct interruption interruption_of(const struct python_capture *capture,
                                           const struct sampler_message *message)
{
    struct interruption found =
        place_of(message->register_mask,
                 (struct span){(const uint8_t *)message->registers, sizeof message->registers});
    found.signal_frame = message->signal_frame;
    found.time_ns = message->time_ns + capture->clock_bias;
    return found;
}

static void deliver(struct python_capture *capture, const struct sampler_message *message,
                    uint64_t time_ns)
{
    /* A writer can be preempted between reading the clock and publishing. */
    capture->last_time_ns = MAX(capture->last_time_ns, time_ns);
    struct record record = {.event = capture->event,
                            .time_ns = capture->last_time_ns,
                            .pid = message->pid,
                            .tid = message->tid,
                            .cpu = message->cpu};
    if (record.pid <= 0 || record.tid <= 0)
        return;
    struct captured_thread *thread = map_get_pointer(&capture->threads_by_tid, record.tid);
    if (!thread)
        map_set_pointer(&capture->threads_by_tid, record.tid, thread = NEW(struct captured_thread));
    thread->unanswered = thread->unanswered_watchdogs = 0;
    resting_clock_set_need(&capture->clock, record.tid, false);
    uint32_t kind = message->kind;
    if (kind == SAMPLER_OUTER_STACK)
        sampler_message_add_outer_stack(message, &thread->outer_stack);
    if (kind == SAMPLER_STOPPED)
        give_up_thread(capture, record.tid, 0);
    if (kind != SAMPLER_SAMPLE)
        return;
    thread->last = interruption_of(capture, message);
    resting_clock_count_sample(&capture->clock);
    sampler_link_fill_sample(&capture->link, message, &thread->outer_stack, &record);
    queue_push(capture->queue, &record);
}

/* The list is made once the rings have been polled, so it has all that went before their records.
 */
static void deliver_until(struct python_capture *capture, uint64_t until_ns)
{
    if (!capture->has_listed)
        sampler_link_list_ready(&capture->link, &capture->ready);
    capture->has_listed = true;
    for (; capture->next_ready < capture->ready.count; capture->next_ready++) {
        size_t slot = capture->ready.items[capture->next_ready].slot;
        const struct sampler_message *message = &capture->link.channel->slots[slot];
        uint64_t time_ns = message->time_ns + capture->clock_bias;
        /* One from the future would hold up all others. */
        if (time_ns > until_ns && time_ns <= perf_clock_ns(capture->settings->clock))
            break;
        deliver(capture, message, MIN(time_ns, until_ns));
        sampler_link_free_slot(&capture->link, slot);
    }
}

void python_capture_begin_drain(struct python_capture *capture, uint32_t event)
{
    capture->event = event;
    capture->has_listed = false;
    capture->next_ready = 0;
    capture->start_ns = perf_clock_ns(capture->settings->clock);
}

/* A thread that was killed in the handler holds a slot. */
static void take_back_slots(struct python_capture *capture, int32_t tid)
{
    for (size_t i = 0; i < capture->link.slot_count; i++)
        if (atomic_load_explicit(&capture->link.channel->states[i], memory_order_relaxed) == tid)
            sampler_link_free_slot(&capture->link, i);
}

void python_capture_advance(struct python_capture *capture, uint64_t time_ns)
{
    deliver_until(capture, time_ns);
    capture->last_time_ns = MAX(capture->last_time_ns, time_ns);
}

static bool is_within(const struct interruption *signal, const struct interruption *sample)
{
    bool has_own_stack = signal->sp - signal->signal_frame > HANDLER_STACK_BYTES;
    bool is_at_that_time = sample->time_ns + HANDLER_NS - signal->time_ns < 2 * HANDLER_NS;
    return (is_at_that_time && sample->pc == signal->pc && sample->sp == signal->sp) ||
           (signal->signal_frame - sample->sp < HANDLER_STACK_BYTES &&
            (has_own_stack || is_at_that_time));
}

/* The work for one of our signals, in the kernel or in the handler. */
static bool is_our_own_doing(const struct python_capture *capture,
                             const struct captured_thread *thread, const struct record *record)
{
    if (!record->parts[PART_REGISTERS].size)
        return false;
    struct interruption sample =
        place_of(record->sample.register_mask, record->parts[PART_REGISTERS]);
    sample.time_ns = record->time_ns;
    if (is_within(&thread->last, &sample))
        return true;
    size_t end = MIN(capture->ready.count, capture->next_ready + MAX_LOOKAHEAD);
    for (size_t i = capture->next_ready; i < end; i++) {
        const struct sampler_message *next =
            &capture->link.channel->slots[capture->ready.items[i].slot];
        if (next->tid == record->tid && next->kind == SAMPLER_SAMPLE) {
            struct interruption signal = interruption_of(capture, next);
            return is_within(&signal, &sample);
        }
    }
    return false;
}

static void follow_threads(struct python_capture *capture, const struct record *record)
{
    bool is_exec = record->kind == RECORD_COMM && record->comm.is_exec;
    if (!is_exec && record->kind != RECORD_FORK && record->kind != RECORD_EXIT)
        return;
    resting_clock_set_need(&capture->clock, record->tid, record->kind != RECORD_EXIT);
    if (record->kind != RECORD_FORK && map_get(&capture->threads_by_tid, record->tid)) {
        take_back_slots(capture, record->tid);
        forget_thread(capture, record->tid);
    }
}

bool python_capture_replaces(struct python_capture *capture, const struct record *record)
{
    follow_threads(capture, record);
    struct captured_thread *thread = map_get_pointer(&capture->threads_by_tid, record->tid);
    if (!thread || record->kind != RECORD_SAMPLE || record->event != capture->event)
        return false;
    if (record->in_kernel || capture->signals)
        return is_our_own_doing(capture, thread, record);
    if (thread->unanswered++ < MAX_UNANSWERED)
        return true;
    give_up_thread(capture, record->tid, MAX_UNANSWERED);
    return false;
}

/* Each CPU has its own watchdog, so two can come within one interval. */
void python_capture_watch(struct python_capture *capture, const struct record *record)
{
    if (record->kind != RECORD_SAMPLE || !capture->clock.is_resting)
        return;
    struct captured_thread *thread = map_get_pointer(&capture->threads_by_tid, record->tid);
    if (!thread)
        give_up_thread(capture, record->tid, WATCHDOG_INTERVALS);
    else if (++thread->unanswered_watchdogs == MAX_UNANSWERED_WATCHDOGS)
        give_up_thread(capture, record->tid, (MAX_UNANSWERED_WATCHDOGS - 1) * WATCHDOG_INTERVALS);
}

void python_capture_lose_track(struct python_capture *capture)
{
    capture->clock.has_lost_track = true;
}

void python_capture_rest_clock(struct python_capture *capture, struct event_set *set)
{
    if (capture->has_watchdog && !capture->signals && resting_clock_decide(&capture->clock))
        event_set_switch(set, 0, !capture->clock.is_resting);
}

/* Samples that the kernel does not write wake nobody. */
int python_capture_read_period_ms(const struct python_capture *capture)
{
    uint64_t samples = capture->link.slot_count / capture->cpu_count / SLOTS_PER_WAITING_SAMPLE;
    return MIN(samples * capture->interval_ns / NS_PER_MS + 1, INT32_MAX);
}

/* A later sample may stand in code whose mapping is still in a ring. */
void python_capture_end_drain(struct python_capture *capture)
{
    deliver_until(capture, capture->start_ns);
    push_loss(capture, sampler_link_take_losses(&capture->link));
}
