/* A Perfetto trace of PerfSample packets, as its own profiler writes them: a sequence an event. */
#include "export/perfetto_spans.h"
#include "export/perfetto_stacks.h"
#include "export/protobuf.h"
#include "export/tools.h"

#include <time.h>

enum { TRACE_PACKET = 1 };
enum {
    PACKET_PROCESS_TREE = 2,
    PACKET_CLOCK_SNAPSHOT = 6,
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE = 10,
    PACKET_INTERNED = 12,
    PACKET_FLAGS = 13,
    PACKET_CLOCK = 58,
    PACKET_DEFAULTS = 59,
    PACKET_SAMPLE = 66,
};
enum { STATE_CLEARED = 1, NEEDS_STATE = 2 };
enum { DEFAULTS_SAMPLE = 12, DEFAULTS_CLOCK = 58 };
enum { SAMPLING_TIMEBASE = 1, SAMPLING_SHARD_COUNT, SAMPLING_SHARD, SAMPLING_FOLLOWER };
enum { TIMEBASE_PERIOD = 1, TIMEBASE_FREQUENCY = 2, TIMEBASE_RAW = 5, TIMEBASE_NAME = 10 };
enum { FOLLOWER_RAW = 3, FOLLOWER_NAME = 4, RAW_TYPE = 1, RAW_CONFIG = 2 };
enum {
    SAMPLE_CPU = 1,
    SAMPLE_PID,
    SAMPLE_TID,
    SAMPLE_CALLSTACK,
    SAMPLE_MODE,
    SAMPLE_COUNT,
    SAMPLE_FOLLOWER_COUNT,
    SAMPLE_UNWIND_ERROR = 16,
    SAMPLE_RECORDS_LOST,
    SAMPLE_SKIPPED,
};
enum { MODE_KERNEL = 1, MODE_USER = 2, SKIPPED_OUT_OF_SCOPE = 4 };
enum { TREE_PROCESS = 1, TREE_THREAD = 2, PROCESS_PID = 1, PROCESS_PARENT, PROCESS_CMDLINE };
enum { THREAD_TID = 1, THREAD_NAME, THREAD_PID };
enum { SNAPSHOT_CLOCK = 1, SNAPSHOT_PRIMARY = 2, CLOCK_ID = 1, CLOCK_TIME = 2 };
enum { TRACE_REALTIME = 1, TRACE_MONOTONIC = 3, TRACE_MONOTONIC_RAW = 5, TRACE_BOOTTIME = 6 };

/* Perfetto wants running totals for each CPU: the event's, then its followers'. */
struct totals {
    uint64_t counts[1 + SAMPLE_MAX_COUNTERS];
};

struct sequence {
    event_id event;
    size_t follower_count;
    struct perfetto_stacks stacks;
    struct buffer packets;
    VECTOR(struct totals) totals;
    struct map totals_by_cpu; /* plus one */
};

struct perfetto {
    struct exporter exporter;
    const struct export_context *context;
    VECTOR(struct sequence) by_event;
    VECTOR(struct loss) losses;
    struct map parents, thread_by_tid, thread_by_pid;
    uint64_t repeats;
};

static struct sequence *sequence_of(struct perfetto *perfetto, event_id event)
{
    struct sequence *sequence = vector_at(&perfetto->by_event, event);
    const struct profile *profile = perfetto->context->profile;
    if (sequence->stacks.profile)
        return sequence;
    *sequence = (struct sequence){
        .event = event, .stacks = {.profile = profile, .names = perfetto->context->names}};
    while (profile_follower(profile, event, sequence->follower_count))
        sequence->follower_count++;
    return sequence;
}

static size_t begin_packet(struct buffer *out, const struct sequence *sequence, unsigned flags)
{
    size_t start = protobuf_begin(out, TRACE_PACKET);
    protobuf_uint(out, PACKET_SEQUENCE, sequence->event + 1);
    protobuf_uint(out, PACKET_FLAGS, flags);
    return start;
}

/* The nearest of libunwindstack's errors. 0 is "unknown". */
static unsigned unwind_error(enum stop stop)
{
    static const uint8_t errors[STOP_COUNT] = {
        [STOP_COPY_ENDED] = 2,     [STOP_OVERLOAD] = 2,        [STOP_STACK_SWITCH] = 2,
        [STOP_NO_UNWIND_INFO] = 3, [STOP_BAD_UNWIND_INFO] = 3, [STOP_NO_MAPPING] = 5,
        [STOP_TOO_DEEP] = 6,       [STOP_NO_BINARY] = 8,       [STOP_UNSUPPORTED_CPU] = 12};
    return errors[stop];
}

static void put_counts(struct sequence *sequence, const struct sample *sample)
{
    uint32_t cpu = MAX(sample->cpu, 0);
    if (!map_get(&sequence->totals_by_cpu, cpu))
        map_set(&sequence->totals_by_cpu, cpu, sequence->totals_by_cpu.count + 1);
    struct totals *totals =
        vector_at(&sequence->totals, map_get(&sequence->totals_by_cpu, cpu) - 1);
    protobuf_uint(&sequence->packets, SAMPLE_CPU, cpu);
    protobuf_uint(&sequence->packets, SAMPLE_COUNT, totals->counts[0] += sample->period);
    for (size_t i = 0; i < sequence->follower_count; i++)
        protobuf_uint(&sequence->packets, SAMPLE_FOLLOWER_COUNT,
                      totals->counts[1 + i] += sample_counter(sample, i));
}

static void put_sample(struct sequence *sequence, const struct sample *sample)
{
    const struct profile *profile = sequence->stacks.profile;
    const struct thread *thread = &profile->threads.items[sample->thread];
    struct buffer *out = &sequence->packets, *fresh = &sequence->stacks.fresh;
    bool is_skipped = sample->stop == STOP_OUT_OF_SCOPE;
    uint64_t callstack =
        is_skipped ? 0 : perfetto_stacks_intern(&sequence->stacks, sample->stack, sample->stop);
    size_t packet = begin_packet(out, sequence, NEEDS_STATE);
    protobuf_uint(out, PACKET_TIMESTAMP, sample->time_ns);
    if (fresh->count)
        protobuf_bytes(out, PACKET_INTERNED, buffer_span(fresh));
    fresh->count = 0;

    size_t start = protobuf_begin(out, PACKET_SAMPLE);
    put_counts(sequence, sample);
    protobuf_uint(out, SAMPLE_PID, MAX(thread->pid, 0));
    protobuf_uint(out, SAMPLE_TID, MAX(thread->tid, 0));
    frame_id leaf = profile->stacks.items[sample->stack].frame;
    if (leaf)
        protobuf_uint(out, SAMPLE_MODE,
                      profile_frame_kind(profile, leaf) == FRAME_KERNEL ? MODE_KERNEL : MODE_USER);
    if (is_skipped)
        protobuf_uint(out, SAMPLE_SKIPPED, SKIPPED_OUT_OF_SCOPE);
    else
        protobuf_uint(out, SAMPLE_CALLSTACK, callstack);
    if (stop_is_cut(sample->stop))
        protobuf_uint(out, SAMPLE_UNWIND_ERROR, unwind_error(sample->stop));
    protobuf_end(out, start);
    protobuf_end(out, packet);
}

static void add_sample(void *context, const struct sample *sample)
{
    struct perfetto *perfetto = context;
    const struct thread *thread = &perfetto->context->profile->threads.items[sample->thread];
    if (thread->pid > 0 && thread->tid > 0) {
        map_set(&perfetto->thread_by_tid, thread->tid, sample->thread);
        map_set(&perfetto->thread_by_pid, thread->pid, sample->thread);
    }
    perfetto->repeats += MIN(sample->repeats, EXPORT_MAX_REPEATS + 1);
    struct sample one = *sample;
    for (uint64_t i = 0; i <= sample->repeats && perfetto->repeats <= EXPORT_MAX_REPEATS; i++) {
        one.period = export_share_of_period(sample->period, sample_count(sample), i);
        put_sample(sequence_of(perfetto, sample->event), &one);
    }
}

static void add_change(void *context, const struct change *change)
{
    if (change->kind == CHANGE_FORK && change->parent_pid > 0)
        map_set(&((struct perfetto *)context)->parents, (uint32_t)change->pid, change->parent_pid);
}

static void add_loss(void *context, const struct loss *loss)
{
    if (export_is_lost_sample(loss) && loss->count)
        vector_push(&((struct perfetto *)context)->losses, *loss);
}

/*
 * Whoever lost them. Perfetto makes a row of each skipped sample, and one whose thread is not known
 * would pass for the idle thread's, with a count of 0.
 */
static void put_losses(const struct perfetto *perfetto, struct sequence *sequence)
{
    struct buffer *out = &sequence->packets;
    vector_each (loss, &perfetto->losses) {
        size_t packet = begin_packet(out, sequence, NEEDS_STATE);
        protobuf_uint(out, PACKET_TIMESTAMP, loss->time_ns);
        size_t start = protobuf_begin(out, PACKET_SAMPLE);
        protobuf_uint(out, SAMPLE_CPU, MAX(loss->cpu, 0));
        protobuf_uint(out, SAMPLE_RECORDS_LOST, loss->count);
        protobuf_end(out, start);
        protobuf_end(out, packet);
    }
}

/* 0 where the recording does not say, and Perfetto then takes the times as they are. */
static unsigned trace_clock(const struct profile *profile)
{
    static const uint8_t clocks[] = {[CLOCK_REALTIME] = TRACE_REALTIME,
                                     [CLOCK_MONOTONIC] = TRACE_MONOTONIC,
                                     [CLOCK_MONOTONIC_RAW] = TRACE_MONOTONIC_RAW,
                                     [CLOCK_BOOTTIME] = TRACE_BOOTTIME};
    uint64_t clock = profile_number(profile, "clock", UINT64_MAX);
    return clock < ARRAY_COUNT(clocks) && profile_number(profile, "start_ns", 0) ? clocks[clock]
                                                                                 : 0;
}

static void put_clock(struct buffer *out, unsigned clock, uint64_t time_ns)
{
    size_t start = protobuf_begin(out, SNAPSHOT_CLOCK);
    protobuf_uint(out, CLOCK_ID, clock);
    protobuf_uint(out, CLOCK_TIME, time_ns);
    protobuf_end(out, start);
}

static void put_clocks(struct buffer *out, const struct profile *profile, unsigned clock)
{
    size_t packet = protobuf_begin(out, TRACE_PACKET);
    size_t start = protobuf_begin(out, PACKET_CLOCK_SNAPSHOT);
    put_clock(out, clock, profile_number(profile, "start_ns", 0));
    if (clock != TRACE_REALTIME)
        put_clock(out, TRACE_REALTIME, profile_number(profile, "start_wall_ns", 0));
    protobuf_uint(out, SNAPSHOT_PRIMARY, clock);
    protobuf_end(out, start);
    protobuf_end(out, packet);
}

static void put_event(struct buffer *out, const struct profile *profile, event_id id,
                      bool is_follower)
{
    const struct event *event = &profile->events.items[id];
    size_t start = protobuf_begin(out, is_follower ? SAMPLING_FOLLOWER : SAMPLING_TIMEBASE);
    if (!is_follower)
        protobuf_uint(out, event->frequency ? TIMEBASE_FREQUENCY : TIMEBASE_PERIOD,
                      event->frequency ? event->frequency : event->period);
    size_t raw = protobuf_begin(out, is_follower ? FOLLOWER_RAW : TIMEBASE_RAW);
    protobuf_uint(out, RAW_TYPE, event->type);
    protobuf_uint(out, RAW_CONFIG, event->config);
    protobuf_end(out, raw);
    protobuf_text(out, is_follower ? FOLLOWER_NAME : TIMEBASE_NAME,
                  profile_text(profile, event->name));
    protobuf_end(out, start);
}

static void put_defaults(struct buffer *out, const struct sequence *sequence, unsigned clock)
{
    const struct profile *profile = sequence->stacks.profile;
    size_t packet = begin_packet(out, sequence, STATE_CLEARED);
    size_t defaults = protobuf_begin(out, PACKET_DEFAULTS);
    if (clock)
        protobuf_uint(out, DEFAULTS_CLOCK, clock);
    size_t sampling = protobuf_begin(out, DEFAULTS_SAMPLE);
    for (size_t i = 0; i <= sequence->follower_count; i++)
        put_event(out, profile, sequence->event + i, i > 0);
    if (profile_number(profile, "shard_count", 0)) {
        protobuf_uint(out, SAMPLING_SHARD_COUNT, profile_number(profile, "shard_count", 0));
        protobuf_uint(out, SAMPLING_SHARD, profile_number(profile, "shard_chosen", 0));
    }
    protobuf_end(out, sampling);
    protobuf_end(out, defaults);
    protobuf_end(out, packet);
}

/* Each sampled process and thread, under its last name. */
static void put_process_tree(struct buffer *out, const struct perfetto *perfetto, unsigned clock)
{
    const struct profile *profile = perfetto->context->profile;
    size_t packet = protobuf_begin(out, TRACE_PACKET);
    if (clock) {
        protobuf_uint(out, PACKET_TIMESTAMP, profile_number(profile, "start_ns", 0));
        protobuf_uint(out, PACKET_CLOCK, clock);
    }
    size_t tree = protobuf_begin(out, PACKET_PROCESS_TREE);
    for (thread_id id = 1; id < profile->threads.count; id++) {
        const struct thread *thread = &profile->threads.items[id];
        if (map_get(&perfetto->thread_by_pid, thread->pid) == id) {
            size_t start = protobuf_begin(out, TREE_PROCESS);
            protobuf_uint(out, PROCESS_PID, thread->pid);
            protobuf_uint(out, PROCESS_PARENT, map_get(&perfetto->parents, thread->pid));
            protobuf_text(out, PROCESS_CMDLINE, profile_text(profile, thread->process_name));
            protobuf_end(out, start);
        }
        if (map_get(&perfetto->thread_by_tid, thread->tid) == id) {
            size_t start = protobuf_begin(out, TREE_THREAD);
            protobuf_uint(out, THREAD_TID, thread->tid);
            protobuf_text(out, THREAD_NAME, profile_text(profile, thread->comm));
            protobuf_uint(out, THREAD_PID, thread->pid);
            protobuf_end(out, start);
        }
    }
    protobuf_end(out, tree);
    protobuf_end(out, packet);
}

static struct sequence *first_sequence(struct perfetto *perfetto)
{
    vector_each (sequence, &perfetto->by_event)
        if (sequence->stacks.profile)
            return sequence;
    return sequence_of(perfetto, perfetto->context->profile->events.count > 1);
}

static struct error *write_perfetto(struct exporter *exporter, FILE *out)
{
    struct perfetto *perfetto = (struct perfetto *)exporter;
    const struct profile *profile = perfetto->context->profile;
    TRY(export_check_repeats(perfetto->repeats));
    put_losses(perfetto, first_sequence(perfetto));
    unsigned clock = trace_clock(profile);
    SCOPED(buffer) struct buffer head = {0};
    if (clock)
        put_clocks(&head, profile, clock);
    put_process_tree(&head, perfetto, clock);
    vector_each (sequence, &perfetto->by_event)
        if (sequence->stacks.profile)
            put_defaults(&head, sequence, clock);
    fwrite(head.items, 1, head.count, out);
    vector_each (sequence, &perfetto->by_event)
        if (sequence->packets.count)
            fwrite(sequence->packets.items, 1, sequence->packets.count, out);
    perfetto_spans_write(profile, clock, profile->events.count + 1, out);
    return NULL;
}

static void destroy(struct exporter *exporter)
{
    struct perfetto *perfetto = (struct perfetto *)exporter;
    vector_each (sequence, &perfetto->by_event) {
        perfetto_stacks_deinit(&sequence->stacks);
        buffer_deinit(&sequence->packets);
        vector_free(&sequence->totals);
        map_deinit(&sequence->totals_by_cpu);
    }
    vector_free(&perfetto->by_event);
    vector_free(&perfetto->losses);
    map_deinit(&perfetto->parents);
    map_deinit(&perfetto->thread_by_tid);
    map_deinit(&perfetto->thread_by_pid);
    free(perfetto);
}

struct exporter *perfetto_create(const struct export_context *context)
{
    struct perfetto *perfetto = NEW(struct perfetto);
    *perfetto = (struct perfetto){.exporter = {.sink = {.context = perfetto,
                                                        .sample = add_sample,
                                                        .change = add_change,
                                                        .loss = add_loss,
                                                        .needs_one_clock = true,
                                                        .needs_spans = true},
                                               .write = write_perfetto,
                                               .destroy = destroy},
                                  .context = context};
    perfetto->exporter.sink.needs_all_frames = true;
    return &perfetto->exporter;
}
