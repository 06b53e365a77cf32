#include "config/plan.h"

#include "base/clock.h"
#include "engine/heap_source.h"
#include "os/cpu_ids.h"

#include <inttypes.h>

/* A ring holds at least so many samples. */
enum { MIN_RING_SAMPLES = 4, MIN_COPYING_RING_BYTES = 8192 };

static const char *keep(struct config_plan *plan, char *text)
{
    OWNED_MEMORY char *owned = text;
    return arena_string(&plan->config.arena, owned, strlen(owned));
}

static void add_notice(struct config_plan *plan, char *text)
{
    vector_push(&plan->config.notices, keep(plan, text));
}

static size_t number_of(const struct config_plan *plan, const struct perf_source *source)
{
    return source - plan->config.sources.items + 1;
}

/* A polled source has no say: its readings can be stamped by any clock, and samples cannot. */
static void share_clock(struct config_plan *plan)
{
    const struct perf_source *first = plan->config.sources.items;
    vector_each (source, &plan->config.sources)
        if (first->poll_period_ms && !source->poll_period_ms)
            first = source;
    vector_each (source, &plan->config.sources) {
        if (source->clock != first->clock)
            add_notice(plan, string_format("a recording has one clock, so source %zu takes that "
                                           "of source %zu",
                                           number_of(plan, source), number_of(plan, first)));
        source->clock = first->clock;
    }
}

static struct error *share_shard(struct trace_config *config, const struct scope *given)
{
    struct scope shard = {.shard_chosen = given->shard_chosen,
                          .is_shard_chosen = given->is_shard_chosen};
    vector_each (source, &config->sources)
        shard.shard_count = MAX(shard.shard_count, source->scope.shard_count);
    if (shard.is_shard_chosen && !shard.shard_count)
        return error_usage("--shard needs a process_shard_count in the config");
    if (shard.is_shard_chosen && shard.shard_chosen >= shard.shard_count)
        return error_usage("--shard counts from 0, and must be below the config's %" PRIu64,
                           shard.shard_count);
    scope_draw_shard(&shard);
    vector_each (source, &config->sources)
        source->scope.shard_chosen = shard.shard_chosen;
    return NULL;
}

struct error *config_plan_override(struct config_plan *plan, const struct record_settings *given)
{
    if (given->duration_ns)
        plan->config.duration_ms = (given->duration_ns - 1) / NS_PER_MS + 1;
    share_clock(plan);
    return share_shard(&plan->config, &given->scope);
}

static struct error *choose_cpus(const struct perf_source *source, struct cpus *out)
{
    if (!cpus_count(&source->cpus) && !source->cpu_ids.count)
        return NULL;
    struct cpus online, with_id;
    TRY(cpus_read("online", &online));
    TRY(cpus_with_ids(source->cpu_ids.items, source->cpu_ids.count, &with_id));
    const struct cpus *wanted = cpus_count(&source->cpus) ? &source->cpus : &online;
    bool is_any_online = false;
    for (int cpu = -1; (cpu = cpus_next(wanted, cpu)) >= 0;) {
        if (source->cpu_ids.count && !cpus_has(&with_id, cpu))
            continue;
        cpus_add(out, cpu);
        is_any_online |= cpus_has(&online, cpu);
    }
    return is_any_online ? NULL
                         : error_new("no CPU that is online fits its %s",
                                     source->cpu_ids.count ? "cpuid" : "target_cpu");
}

static void choose_events(struct config_plan *plan, const struct perf_source *source,
                          struct record_settings *settings)
{
    SCOPED(buffer) struct buffer names = {0};
    buffer_put_text(&names, source->timebase.name);
    vector_push(&settings->source.members, (struct group_member){.filter = source->timebase.filter,
                                                                 .label = source->timebase.label});
    vector_each (follower, &source->followers) {
        buffer_put_format(&names, ",%s", follower->name);
        vector_push(&settings->source.members,
                    (struct group_member){.filter = follower->filter, .label = follower->label});
    }
    const char *form = !source->followers.count ? "%s" : source->poll_period_ms ? "{%s}" : "{%s}:S";
    vector_push(
        &settings->events,
        (struct event_request){.names = keep(plan, string_format(form, buffer_text(&names)))});
}

/* Each sample takes its whole stack copy in the ring, and a config cannot set the copy's size. */
static void fit_copy_to_ring(struct config_plan *plan, const struct perf_source *source,
                             struct record_settings *settings)
{
    uint64_t page = sysconf(_SC_PAGESIZE);
    settings->ring_pages = MAX(settings->ring_pages, MIN_COPYING_RING_BYTES / page);
    uint64_t room = settings->ring_pages * page / MIN_RING_SAMPLES;
    if (room >= LARGEST_STACK_COPY)
        return;
    settings->stack_bytes = room;
    add_notice(plan, string_format("the rings of source %zu leave room for only %" PRIu64
                                   " KB of each stack: raise ring_buffer_pages",
                                   number_of(plan, source), room / 1024));
}

static void choose_stacks(struct config_plan *plan, const struct perf_source *source,
                          struct record_settings *settings)
{
    settings->source.only_counts = !source->has_stacks;
    settings->source.no_kernel_frames = !source->kernel_frames;
    settings->source.no_user_frames = source->user_frames == UNWIND_SKIP;
    if (!source->has_stacks)
        return;
    settings->scope = source->scope;
    settings->source.proc_timeout_ms = source->descriptor_timeout_ms;
    settings->source.clear_period_ms = source->clear_period_ms;
    settings->call_graph = source->user_frames == UNWIND_DWARF ? CALL_GRAPH_COPY : CALL_GRAPH_CHAIN;
    if (settings->call_graph == CALL_GRAPH_COPY)
        fit_copy_to_ring(plan, source, settings);
}

static struct error *add_source(struct config_plan *plan, const struct perf_source *source,
                                const struct record_settings *given)
{
    struct record_settings *settings = vector_at(&plan->sources, plan->sources.count);
    *settings = (struct record_settings){
        .command = given->command,
        .command_output_fd = given->command_output_fd,
        .targets = given->targets,
        .no_join = given->no_join,
        .no_runtimes = given->no_runtimes,
        .jobs = given->jobs,
        .keep_last_ns = given->keep_last_ns,
        .delay_ns = given->delay_ns,
        .may_pause = given->may_pause,
        .engine = ENGINE_PERF,
        .frequency = source->frequency,
        .period = source->period,
        .ring_pages = source->ring_pages,
        .queue_bytes = MIN(source->max_enqueued_kb, SIZE_MAX / 1024) * 1024,
        .duration_ns = plan->config.duration_ms * NS_PER_MS,
        .clock = source->clock,
        .source = {.poll_period_ms = source->poll_period_ms,
                   .read_period_ms = source->read_period_ms,
                   .max_memory_kb = source->max_daemon_kb,
                   .ignores_open_failure = source->ignores_open_failure},
    };
    settings->targets.all |= !given->command && targets_are_command(&given->targets);
    choose_events(plan, source, settings);
    choose_stacks(plan, source, settings);
    return choose_cpus(source, &settings->source.cpus);
}

/* Waits get the stacks and the scope of the first source that has stacks, or else that samples. */
static struct error *add_off_cpu(struct config_plan *plan)
{
    struct record_settings *chosen = NULL;
    vector_each (settings, &plan->sources)
        if (!settings->source.poll_period_ms && !settings->is_heap_only &&
            (!chosen || (chosen->source.only_counts && !settings->source.only_counts)))
            chosen = settings;
    if (!chosen)
        return error_usage("--off-cpu needs a source that samples, and these only poll");
    chosen->off_cpu = true;
    return NULL;
}

/* It is the first, and so launches the command. */
static struct error *add_heap_source(struct config_plan *plan, const struct record_settings *given)
{
    const struct trace_config *config = &plan->config;
    if (!heap_source_can_see(given)) {
        static const char reason[] = HEAP_SOURCE_NAME " needs a command or -p";
        if (!config->sources.count)
            return error_usage("%s", reason);
        add_notice(plan, string_format("%s, and is skipped", reason));
        return NULL;
    }
    vector_push(&plan->sources,
                (struct record_settings){
                    .command = given->command,
                    .command_output_fd = given->command_output_fd,
                    .targets = given->targets,
                    .no_join = given->no_join,
                    .no_runtimes = given->no_runtimes,
                    .jobs = given->jobs,
                    .call_graph = CALL_GRAPH_COPY,
                    .duration_ns = config->duration_ms * NS_PER_MS,
                    .clock = config->sources.count ? config->sources.items->clock : CLOCK_MONOTONIC,
                    .heap_interval = config->heap.interval,
                    .heap_library = given->heap_library,
                    .is_heap_only = true,
                    .source.ignores_open_failure = config->sources.count,
                    .scope = config->heap.scope});
    return NULL;
}

struct error *config_plan_make(struct config_plan *plan, const struct record_settings *given)
{
    TRY(config_plan_override(plan, given));
    if (plan->config.heap.interval)
        TRY(add_heap_source(plan, given));
    vector_each (source, &plan->config.sources)
        TRY(error_wrap(add_source(plan, source, given), "source %zu", number_of(plan, source)));
    return given->off_cpu ? add_off_cpu(plan) : NULL;
}

void config_plan_deinit(struct config_plan *plan)
{
    vector_each (settings, &plan->sources) {
        vector_free(&settings->events);
        vector_free(&settings->source.members);
    }
    vector_free(&plan->sources);
    trace_config_deinit(&plan->config);
}
