/* The effective settings of a config, for `record --check`. */
#include "base/text.h"
#include "config/trace_config.h"

#include <inttypes.h>
#include <time.h>

static void put_text(struct buffer *out, const char *title, const char *text)
{
    buffer_put_format(out, "  %s: ", title);
    text_put_clean(out, text, TEXT_FOR_TERMINAL);
    buffer_put_text(out, "\n");
}

/* @p if_zero is NULL to leave the line out then. */
static void put_number(struct buffer *out, const char *title, uint64_t number, const char *if_zero)
{
    if (number)
        buffer_put_format(out, "  %s: %" PRIu64 "\n", title, number);
    else if (if_zero)
        put_text(out, title, if_zero);
}

static void put_event(struct buffer *out, const char *title, const struct config_event *event)
{
    put_text(out, title, event->name);
    if (event->label)
        put_text(out, "  name", event->label);
    if (event->filter)
        put_text(out, "  filter", event->filter);
}

static void put_stacks(struct buffer *out, const struct perf_source *source)
{
    static const char *const modes[] = {NULL, "none", "dwarf", "frame pointers", "frame pointers"};
    const struct scope *scope = &source->scope;
    put_text(out, "user_frames", modes[source->user_frames]);
    put_text(out, "kernel_frames", source->kernel_frames ? "true" : "false");
    vector_each (pid, &scope->pids)
        put_number(out, "target_pid", *pid, "0");
    vector_each (pattern, &scope->cmdlines)
        put_text(out, "target_cmdline", *pattern);
    vector_each (pid, &scope->excluded_pids)
        put_number(out, "exclude_pid", *pid, "0");
    vector_each (pattern, &scope->excluded_cmdlines)
        put_text(out, "exclude_cmdline", *pattern);
    put_number(out, "additional_cmdline_count", scope->additional_cmdlines, NULL);
    put_number(out, "process_shard_count", scope->shard_count, NULL);
    put_number(out, "remote_descriptor_timeout_ms", source->descriptor_timeout_ms, NULL);
    put_number(out, "unwind_state_clear_period_ms", source->clear_period_ms, NULL);
}

static void put_source(struct buffer *out, const struct perf_source *source)
{
    static const char *const clocks[] = {[CLOCK_REALTIME] = "realtime",
                                         [CLOCK_MONOTONIC] = "monotonic",
                                         [CLOCK_MONOTONIC_RAW] = "monotonic_raw",
                                         [CLOCK_BOOTTIME] = "boottime"};
    put_event(out, "timebase", &source->timebase);
    put_number(out, "frequency", source->frequency, NULL);
    put_number(out, "period", source->period, NULL);
    put_number(out, "poll_period_ms", source->poll_period_ms, NULL);
    put_text(out, "clock", clocks[source->clock]);
    vector_each (follower, &source->followers)
        put_event(out, "follower", follower);
    if (source->has_stacks)
        put_stacks(out, source);
    else
        put_text(out, "stacks", "none, counters only");
    SCOPED(buffer) struct buffer cpus = {0};
    for (int cpu = -1; (cpu = cpus_next(&source->cpus, cpu)) >= 0;)
        buffer_put_format(&cpus, "%s%d", cpus.count ? "," : "", cpu);
    put_text(out, "target_cpu", cpus.count ? buffer_text(&cpus) : "all");
    vector_each (id, &source->cpu_ids)
        put_text(out, "cpuid", *id);
    put_text(out, "ignore_open_failure", source->ignores_open_failure ? "true" : "false");
    if (!source->poll_period_ms) {
        put_number(out, "ring_buffer_pages", source->ring_pages, NULL);
        put_number(out, "ring_buffer_read_period_ms", source->read_period_ms, NULL);
    }
    put_number(out, "max_enqueued_footprint_kb", source->max_enqueued_kb, "no limit");
    put_number(out, "max_daemon_memory_kb", source->max_daemon_kb, "no limit");
}

void trace_config_describe(const struct trace_config *config, struct buffer *out)
{
    if (config->duration_ms)
        buffer_put_format(out, "duration_ms: %" PRIu64 "\n", config->duration_ms);
    else
        buffer_put_text(out, "duration_ms: no limit\n");
    if (config->heap.interval) {
        buffer_put_text(out, "heap:\n");
        put_number(out, "sampling_interval_bytes", config->heap.interval, NULL);
        vector_each (cmdline, &config->heap.scope.cmdlines)
            put_text(out, "process_cmdline", *cmdline);
        vector_each (pid, &config->heap.scope.pids)
            put_number(out, "pid", *pid, NULL);
    }
    vector_each (source, &config->sources) {
        buffer_put_format(out, "source %zu:\n", (size_t)(source - config->sources.items) + 1);
        put_source(out, source);
    }
}
