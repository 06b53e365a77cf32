#include "import/perf_feed.h"

#include "base/text.h"
#include "import/perf_files.h"
#include "unwind/arch.h"

/* `perf record --off-cpu` writes its totals with times beyond this, to have them sorted last. */
#define NOT_A_TIME (UINT64_MAX << 32)

static void relay_sample(void *context, const struct sample *sample)
{
    const struct perf_feed *feed = context;
    struct sample whole = *sample;
    /* simpleperf has unwound the stack itself, and does not say why it stopped. */
    if (feed->header->is_simpleperf && whole.stop == STOP_CHAIN_ENDED)
        whole.stop = STOP_UNKNOWN;
    if (feed->header->is_simpleperf)
        whole.stack = art_frames_shape(&feed->simpleperf->art, whole.stack);
    if (feed->sink->sample)
        feed->sink->sample(feed->sink->context, &whole);
}

static void relay_change(void *context, const struct change *change)
{
    const struct sink *sink = ((struct perf_feed *)context)->sink;
    if (sink->change)
        sink->change(sink->context, change);
}

static void relay_loss(void *context, const struct loss *loss)
{
    const struct sink *sink = ((struct perf_feed *)context)->sink;
    if (sink->loss)
        sink->loss(sink->context, loss);
}

static uint16_t machine_of(const struct perf_feed *feed)
{
    const struct perf_header *header = feed->header;
    if (header->has_machine)
        return header->machine;
    uint64_t register_mask = 0;
    vector_each (event, &header->attrs)
        register_mask |= event->attr.sample_regs_user;
    const char *guess = machine_clues_verdict(&feed->clues, register_mask);
    if (guess)
        profile_set_property(header->profile, "arch", guess);
    return guess ? arch_machine_named(guess) : arch_native_machine();
}

/* A pipe describes its events and its machine in records, so this waits for as long as it can. */
static void prepare(struct perf_feed *feed)
{
    feed->events.has_off_cpu = feed->simpleperf->has_off_cpu;
    perf_events_add(&feed->events, feed->header);
    if (!feed->pipeline)
        feed->pipeline =
            pipeline_create(&(struct pipeline_settings){.profile = feed->header->profile,
                                                        .registry = feed->simpleperf->registry,
                                                        .sink = {.context = feed,
                                                                 .sample = relay_sample,
                                                                 .change = relay_change,
                                                                 .loss = relay_loss},
                                                        .kernel_machine = machine_of(feed),
                                                        .jobs = feed->jobs});
}

static void decode(struct perf_feed *feed, const struct stored_record *stored, struct record *out)
{
    struct cursor raw = {.at = stored->bytes, .left = stored->size};
    const struct perf_event_attr *attr = &feed->header->attrs.items[stored->attr].attr;
    record_parse(attr, (struct span){raw.at, raw.left}, out);
    out->event = feed->events.ids.items[stored->attr];
    if (feed->header->is_simpleperf)
        simpleperf_translate(feed->simpleperf, attr, cursor_u32(&raw), out);
}

static void join_chains(struct perf_feed *feed, struct record *sample, struct span user_chain)
{
    feed->chain.count = 0;
    buffer_put(&feed->chain, sample->parts[PART_CHAIN].bytes, sample->parts[PART_CHAIN].size);
    buffer_put_uint(&feed->chain, PERF_CONTEXT_USER, 8);
    buffer_put(&feed->chain, user_chain.bytes, user_chain.size);
    sample->parts[PART_CHAIN] = buffer_span(&feed->chain);
}

static void complete_sample(struct perf_feed *feed, const struct held_record *held,
                            struct record *sample)
{
    const struct perf_event_attr *attr = &feed->header->attrs.items[held->stored.attr].attr;
    feed->has_samples = true;
    if (attr->type == PERF_TYPE_TRACEPOINT)
        sample->sample.format = tracing_data_find(&feed->header->tracing_data, attr->config);
    if (held->user_chain.size)
        join_chains(feed, sample, held->user_chain);
    if (sample->parts[PART_COUNTERS].size) {
        memset(feed->counters, 0, sizeof feed->counters);
        uint64_t own = perf_events_read_counters(&feed->events, feed->header, held->stored.attr,
                                                 sample, feed->counters);
        /* As perf has it: all counts of a sample then cover the same stretch. */
        if (own && !feed->header->is_simpleperf)
            sample->sample.period = own;
        sample->parts[PART_COUNTERS] =
            (struct span){(const uint8_t *)feed->counters, sizeof feed->counters};
        sample->sample.counters_are_growth = true;
    }
    /* A guest's addresses would get the names of the host's code. */
    if (sample->in_guest) {
        memset(sample->parts, 0, sizeof sample->parts);
        sample->sample.ip = 0;
        sample->sample.call_graph = CALL_GRAPH_NONE;
        sample->in_kernel = false;
    }
    struct span stack = sample->parts[PART_STACK];
    if (stack.size)
        sample->lease =
            held->stored.pager ? pager_lend(held->stored.pager, stack) : lease_of_copy(stack);
}

/* Before Linux 3.16 nothing tells an exec from a renaming, but for the mapping that follows it. */
static void note_renaming(struct perf_feed *feed, const struct perf_event_attr *attr,
                          const struct record *comm)
{
    feed->has_exec_flags |= comm->comm.is_exec || attr->comm_exec;
    bool is_description = !comm->time_ns && !feed->has_samples;
    if (!feed->has_exec_flags && !is_description && comm->pid == comm->tid)
        map_set(&feed->renamed_pids, (uint32_t)comm->pid,
                strings_intern(&feed->comms, record_text(comm)));
}

static void infer_exec(struct perf_feed *feed, const struct record *map)
{
    const char *comm = strings_get(&feed->comms, map_get(&feed->renamed_pids, (uint32_t)map->pid));
    if (!*comm)
        return;
    map_set(&feed->renamed_pids, (uint32_t)map->pid, 0);
    if (strncmp(comm, text_file_name(record_text(map)), KERNEL_COMM_LENGTH) != 0)
        return;
    struct record exec = {.kind = RECORD_COMM,
                          .time_ns = map->time_ns,
                          .pid = map->pid,
                          .tid = map->pid,
                          .cpu = map->cpu,
                          .comm.is_exec = true};
    exec.parts[PART_TEXT] = (struct span){(const uint8_t *)comm, strlen(comm) + 1};
    pipeline_push(feed->pipeline, &exec);
}

static void identify_file(struct perf_feed *feed, struct record *map)
{
    const char *path = record_text(map);
    if (!map->map.build_id.size)
        map->map.build_id = perf_header_build_id(
            feed->header, text_starts_with(path, KERNEL_NAME) ? KERNEL_NAME : path);
    if (!map->map.build_id.size)
        perf_files_identify(map, feed->header->profile, feed->end_wall_ns);
}

/* Where the kernel hides its addresses all modules start at 0, and the last covers everything. */
static bool is_hidden_module(const struct record *record)
{
    return record->kind == RECORD_MAP && record->in_kernel && !record->map.start &&
           !text_starts_with(record_text(record), KERNEL_NAME);
}

static void feed_record(struct perf_feed *feed, const struct held_record *held,
                        struct record *record)
{
    const struct perf_event_attr *attr = &feed->header->attrs.items[held->stored.attr].attr;
    if (record->time_ns >= NOT_A_TIME)
        record->time_ns = feed->now_ns;
    feed->now_ns = MAX(feed->now_ns, record->time_ns);
    if (record->kind == RECORD_SAMPLE) {
        complete_sample(feed, held, record);
    } else if (record->in_guest || is_hidden_module(record)) {
        return;
    } else if (record->kind == RECORD_COMM) {
        note_renaming(feed, attr, record);
    } else if (record->kind == RECORD_MAP) {
        infer_exec(feed, record);
        identify_file(feed, record);
    } else if (record->kind == RECORD_LOST) {
        feed->lost_in_ring += record->lost.count;
    } else if (record->kind == RECORD_LOST_IN_HARDWARE && !record->time_ns &&
               (attr->read_format & PERF_FORMAT_LOST)) {
        /* perf ends with the kernel's totals, which include what LOST records have told. */
        feed->lost_by_summary += record->lost.count;
        return;
    }
    pipeline_push(feed->pipeline, record);
}

static bool leaves_cpu(const struct perf_feed *feed, const struct record *record)
{
    return feed->simpleperf->has_off_cpu && record->kind == RECORD_SAMPLE &&
           (feed->header->profile->events.items[record->event].flags & EVENT_OFF_CPU);
}

static void feed_held(struct perf_feed *feed, bool is_end)
{
    for (struct held_record held; lookahead_next(&feed->lookahead, is_end, &held);) {
        struct record record;
        decode(feed, &held.stored, &record);
        if (leaves_cpu(feed, &record))
            record.sample.period = held.off_cpu_ns;
        feed_record(feed, &held, &record);
        stored_record_deinit(&held.stored);
    }
}

void perf_feed_push(struct perf_feed *feed, const struct stored_record *stored)
{
    if (UNLIKELY(stored->attr >= feed->events.ids.count))
        prepare(feed);
    struct record record;
    decode(feed, stored, &record);
    if (lookahead_hold(&feed->lookahead, stored, &record, leaves_cpu(feed, &record))) {
        feed_held(feed, false);
    } else {
        feed_record(feed, &(struct held_record){.stored = *stored}, &record);
        stored_record_deinit(stored);
    }
}

void perf_feed_add_loss(struct perf_feed *feed, enum loss_cause cause, uint64_t count)
{
    if (count)
        profile_add_loss(
            feed->header->profile, feed->sink,
            &(struct loss){.time_ns = feed->now_ns, .count = count, .cause = cause, .cpu = -1});
}

void perf_feed_finish(struct perf_feed *feed)
{
    prepare(feed);
    feed_held(feed, true);
    pipeline_flush(feed->pipeline);
    uint64_t lost = MAX(feed->lost_by_summary, feed->simpleperf->lost_in_ring);
    perf_feed_add_loss(feed, LOSS_RING, lost - MIN(lost, feed->lost_in_ring));
    perf_feed_add_loss(feed, LOSS_QUEUE, feed->simpleperf->lost_in_queue);
    perf_feed_add_loss(feed, LOSS_TRACKING, feed->simpleperf->lost_tracking);

    pipeline_destroy(feed->pipeline);
    perf_events_deinit(&feed->events);
    lookahead_deinit(&feed->lookahead);
    buffer_deinit(&feed->chain);
    strings_deinit(&feed->comms);
    map_deinit(&feed->renamed_pids);
}
