/* PerfEventConfig, as Perfetto v58 defines it. */
#include "config/perf_source.h"

#include "base/buffer.h"
#include "config/schema.h"

#include <inttypes.h>
#include <time.h>

enum {
    DEFAULT_HZ = 10,
    DEFAULT_RING_PAGES = 256,
    DEFAULT_READ_PERIOD_MS = 100,
    DEFAULT_DESCRIPTOR_TIMEOUT_MS = 100,
    DEFAULT_CLEAR_PERIOD_MS = 300000,
    MAX_FOLLOWERS = 8,
    MAX_RING_PAGES = 1 << 18,
};

static const char *const counters[] = {"UNKNOWN_COUNTER",
                                       "SW_CPU_CLOCK",
                                       "SW_PAGE_FAULTS",
                                       "SW_TASK_CLOCK",
                                       "SW_CONTEXT_SWITCHES",
                                       "SW_CPU_MIGRATIONS",
                                       "SW_PAGE_FAULTS_MIN",
                                       "SW_PAGE_FAULTS_MAJ",
                                       "SW_ALIGNMENT_FAULTS",
                                       "SW_EMULATION_FAULTS",
                                       "HW_CPU_CYCLES",
                                       "HW_INSTRUCTIONS",
                                       "HW_CACHE_REFERENCES",
                                       "HW_CACHE_MISSES",
                                       "HW_BRANCH_INSTRUCTIONS",
                                       "HW_BRANCH_MISSES",
                                       "HW_BUS_CYCLES",
                                       "HW_STALLED_CYCLES_FRONTEND",
                                       "HW_STALLED_CYCLES_BACKEND",
                                       "HW_REF_CPU_CYCLES",
                                       "SW_DUMMY",
                                       NULL};
static const char *const counter_events[] = {NULL,
                                             "cpu-clock",
                                             "page-faults",
                                             "task-clock",
                                             "context-switches",
                                             "cpu-migrations",
                                             "minor-faults",
                                             "major-faults",
                                             "alignment-faults",
                                             "emulation-faults",
                                             "cycles",
                                             "instructions",
                                             "cache-references",
                                             "cache-misses",
                                             "branches",
                                             "branch-misses",
                                             "bus-cycles",
                                             "stalled-cycles-frontend",
                                             "stalled-cycles-backend",
                                             "ref-cycles",
                                             "dummy"};
static const char *const clocks[] = {"UNKNOWN_PERF_CLOCK",   "PERF_CLOCK_REALTIME",
                                     "PERF_CLOCK_MONOTONIC", "PERF_CLOCK_MONOTONIC_RAW",
                                     "PERF_CLOCK_BOOTTIME",  NULL};
static const int clock_ids[] = {CLOCK_MONOTONIC_RAW, CLOCK_REALTIME, CLOCK_MONOTONIC,
                                CLOCK_MONOTONIC_RAW, CLOCK_BOOTTIME};
static const char *const modifiers[] = {"UNKNOWN_EVENT_MODIFIER", "EVENT_MODIFIER_COUNT_USERSPACE",
                                        "EVENT_MODIFIER_COUNT_KERNEL",
                                        "EVENT_MODIFIER_COUNT_HYPERVISOR", NULL};
static const char *const unwind_modes[] = {"UNWIND_UNKNOWN",
                                           "UNWIND_SKIP",
                                           "UNWIND_DWARF",
                                           "UNWIND_FRAME_POINTER",
                                           "UNWIND_KERNEL_FRAME_POINTER",
                                           NULL};

static const struct field_spec tracepoint_fields[] = {
    {"name", TYPE_STRING}, {"filter", TYPE_STRING}, {0}};
static const struct field_spec raw_event_fields[] = {
    {"type", TYPE_UINT32, .choice = "pmu"},
    {"pmu_name", TYPE_STRING, .choice = "pmu"},
    {"config", TYPE_UINT64},
    {"config1", TYPE_UINT64},
    {"config2", TYPE_UINT64},
    {0},
};

/* A follower has the fields from here on. */
enum { FIRST_EVENT_FIELD = 4 };
static const struct field_spec timebase_fields[] = {
    {"period", TYPE_UINT64, .choice = "rate"},
    {"frequency", TYPE_UINT64, .choice = "rate"},
    {"poll_period_ms", TYPE_UINT32, .choice = "rate"},
    {"timestamp_clock", TYPE_ENUM, .values = clocks},
    [FIRST_EVENT_FIELD] = {"counter", TYPE_ENUM, .choice = "event", .values = counters},
    {"tracepoint", TYPE_MESSAGE, .choice = "event", .fields = tracepoint_fields},
    {"raw_event", TYPE_MESSAGE, .choice = "event", .fields = raw_event_fields},
    {"name", TYPE_STRING},
    {"modifiers", TYPE_ENUM, .is_repeated = true, .values = modifiers},
    {0},
};

static const struct field_spec scope_fields[] = {
    {"target_pid", TYPE_INT32, .is_repeated = true},
    {"target_cmdline", TYPE_STRING, .is_repeated = true},
    {"exclude_pid", TYPE_INT32, .is_repeated = true},
    {"exclude_cmdline", TYPE_STRING, .is_repeated = true},
    {"additional_cmdline_count", TYPE_UINT32},
    {"process_shard_count", TYPE_INT32},
    {0},
};

static const struct field_spec sampling_fields[] = {
    {"scope", TYPE_MESSAGE, .fields = scope_fields},
    {"kernel_frames", TYPE_BOOL},
    {"user_frames", TYPE_ENUM, .values = unwind_modes},
    {0},
};

static const struct field_spec source_fields[] = {
    {"timebase", TYPE_MESSAGE, .fields = timebase_fields},
    {"followers", TYPE_MESSAGE, .is_repeated = true, .fields = timebase_fields + FIRST_EVENT_FIELD},
    {"callstack_sampling", TYPE_MESSAGE, .fields = sampling_fields},
    {"target_cpu", TYPE_UINT32, .is_repeated = true},
    {"ignore_open_failure", TYPE_BOOL},
    {"cpuid", TYPE_STRING, .is_repeated = true},
    {"ring_buffer_read_period_ms", TYPE_UINT32},
    {"ring_buffer_pages", TYPE_UINT32},
    {"max_enqueued_footprint_kb", TYPE_UINT64},
    {"max_daemon_memory_kb", TYPE_UINT32},
    {"remote_descriptor_timeout_ms", TYPE_UINT32},
    {"unwind_state_clear_period_ms", TYPE_UINT32},
    {"target_installed_by", TYPE_STRING, .is_repeated = true},
    /* The deprecated spellings. */
    {"all_cpus", TYPE_BOOL},
    {"sampling_frequency", TYPE_UINT32},
    {"kernel_frames", TYPE_BOOL},
    {"target_pid", TYPE_INT32, .is_repeated = true},
    {"target_cmdline", TYPE_STRING, .is_repeated = true},
    {"exclude_pid", TYPE_INT32, .is_repeated = true},
    {"exclude_cmdline", TYPE_STRING, .is_repeated = true},
    {"additional_cmdline_count", TYPE_UINT32},
    {0},
};

static uint64_t number_or(const struct text_field *message, const char *name, uint64_t otherwise)
{
    uint64_t number = field_number(field_in(message, name));
    return number ? number : otherwise;
}

static const char *text_in(const struct text_field *message, const char *name)
{
    const struct text_field *field = field_in(message, name);
    return field && *field->text ? field->text : NULL;
}

static size_t plain_length(const char *text)
{
    return strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
}

static struct error *spell_tracepoint(const struct text_field *tracepoint, struct buffer *out)
{
    const char *name = text_in(tracepoint, "name");
    size_t group = name ? plain_length(name) : 0;
    const char *event = group && name[group] && strchr("/:", name[group]) ? name + group + 1 : "";
    if (!*event || event[plain_length(event)])
        return text_proto_error(name ? field_in(tracepoint, "name")->value_position
                                     : tracepoint->position,
                                "a tracepoint needs a name such as \"sched/sched_switch\"");
    buffer_put_format(out, "%.*s:%s:", (int)group, name, event);
    return NULL;
}

static struct error *spell_raw_event(const struct text_field *raw, struct buffer *out)
{
    const char *pmu = text_in(raw, "pmu_name");
    if (pmu && pmu[plain_length(pmu)])
        return text_proto_error(field_in(raw, "pmu_name")->value_position,
                                "'%s' is not the name of a PMU", pmu);
    if (pmu)
        buffer_put_text(out, pmu);
    else
        buffer_put_format(out, "%" PRIu64, number_or(raw, "type", 0));
    buffer_put_format(out, "/config=0x%" PRIx64, number_or(raw, "config", 0));
    for (const char *const *term = (const char *const[]){"config1", "config2", NULL}; *term; term++)
        if (number_or(raw, *term, 0))
            buffer_put_format(out, ",%s=0x%" PRIx64, *term, number_or(raw, *term, 0));
    buffer_put_text(out, "/");
    return NULL;
}

static struct error *read_event(const struct text_field *message, struct arena *arena,
                                struct config_event *event)
{
    const struct text_field *counter = field_in(message, "counter"),
                            *tracepoint = field_in(message, "tracepoint");
    SCOPED(buffer) struct buffer name = {0};
    if (tracepoint)
        TRY(spell_tracepoint(tracepoint, &name));
    else if (field_in(message, "raw_event"))
        TRY(spell_raw_event(field_in(message, "raw_event"), &name));
    else if (counter && !field_enum(counter, counters))
        return text_proto_error(counter->value_position, "%s counts nothing", counter->text);
    else
        buffer_put_format(
            &name, "%s:", counter ? counter_events[field_enum(counter, counters)] : "cpu-clock");

    size_t bare_length = name.count;
    field_each (modifier, message, "modifiers") {
        char letter = " ukh"[field_enum(modifier, modifiers)];
        if (letter != ' ' && !memchr(name.items + bare_length, letter, name.count - bare_length))
            buffer_put(&name, &letter, 1);
    }
    name.count -= name.items[name.count - 1] == ':';
    *event =
        (struct config_event){.name = arena_string(arena, (const char *)name.items, name.count),
                              .filter = text_in(tracepoint, "filter"),
                              .label = text_in(message, "name")};
    return NULL;
}

static struct error *read_events(const struct text_field *message, struct arena *arena,
                                 struct perf_source *source)
{
    const struct text_field *timebase = field_in(message, "timebase");
    TRY(read_event(timebase, arena, &source->timebase));
    field_each (follower, message, "followers") {
        if (!field_in(follower, "counter") && !field_in(follower, "tracepoint") &&
            !field_in(follower, "raw_event"))
            return text_proto_error(follower->position,
                                    "a follower needs a counter, a tracepoint or a raw_event");
        if (source->followers.count == MAX_FOLLOWERS)
            return text_proto_error(follower->position, "a source is limited to %d followers",
                                    MAX_FOLLOWERS);
        TRY(read_event(follower, arena, vector_at(&source->followers, source->followers.count)));
    }
    source->period = number_or(timebase, "period", 0);
    source->poll_period_ms = number_or(timebase, "poll_period_ms", 0);
    if (!source->period && !source->poll_period_ms)
        source->frequency =
            number_or(timebase, "frequency", number_or(message, "sampling_frequency", DEFAULT_HZ));
    source->clock = source->poll_period_ms
                        ? CLOCK_BOOTTIME
                        : clock_ids[field_enum(field_in(timebase, "timestamp_clock"), clocks)];

    static const char *const unpolled[] = {"callstack_sampling", "ring_buffer_read_period_ms",
                                           "all_cpus"};
    for (size_t i = 0; source->poll_period_ms && i < ARRAY_COUNT(unpolled); i++)
        if (field_in(message, unpolled[i]))
            return text_proto_error(field_in(message, unpolled[i])->position,
                                    "%s and poll_period_ms exclude each other", unpolled[i]);
    return NULL;
}

static void read_stacks(const struct text_field *message, struct perf_source *source)
{
    const struct text_field *sampling = field_in(message, "callstack_sampling");
    /* all_cpus marks a config from before stacks were optional. */
    source->has_stacks = sampling || number_or(message, "all_cpus", false);
    if (!source->has_stacks)
        return;
    size_t mode = field_enum(field_in(sampling, "user_frames"), unwind_modes);
    source->user_frames = mode ? mode : UNWIND_DWARF;
    source->kernel_frames =
        number_or(sampling, "kernel_frames", number_or(message, "kernel_frames", false));

    const struct text_field *scope =
        field_in(sampling, "scope") ? field_in(sampling, "scope") : message;
    field_each (pid, scope, "target_pid")
        vector_push(&source->scope.pids, field_number(pid));
    field_each (pid, scope, "exclude_pid")
        vector_push(&source->scope.excluded_pids, field_number(pid));
    field_each (pattern, scope, "target_cmdline")
        vector_push(&source->scope.cmdlines, pattern->text);
    field_each (pattern, scope, "exclude_cmdline")
        vector_push(&source->scope.excluded_cmdlines, pattern->text);
    source->scope.additional_cmdlines = number_or(scope, "additional_cmdline_count", 0);
    source->scope.shard_count = number_or(scope, "process_shard_count", 0);
}

struct error *perf_source_read(const struct text_field *message, struct arena *arena,
                               struct perf_source *source)
{
    if (message)
        TRY(schema_check_value(
            message, &(struct field_spec){.type = TYPE_MESSAGE, .fields = source_fields}));
    TRY(read_events(message, arena, source));
    read_stacks(message, source);
    field_each (cpu, message, "target_cpu") {
        if (field_number(cpu) >= MAX_CPUS)
            return text_proto_error(cpu->value_position,
                                    "target_cpu goes past the limit of %d CPUs", MAX_CPUS);
        cpus_add(&source->cpus, field_number(cpu));
    }
    field_each (id, message, "cpuid")
        vector_push(&source->cpu_ids, id->text);
    source->ring_pages = number_or(message, "ring_buffer_pages", DEFAULT_RING_PAGES);
    if ((source->ring_pages & (source->ring_pages - 1)) || source->ring_pages > MAX_RING_PAGES)
        return text_proto_error(field_in(message, "ring_buffer_pages")->value_position,
                                "ring_buffer_pages must be a power of two, up to %d",
                                MAX_RING_PAGES);
    source->ignores_open_failure = number_or(message, "ignore_open_failure", false);
    source->read_period_ms =
        number_or(message, "ring_buffer_read_period_ms", DEFAULT_READ_PERIOD_MS);
    source->descriptor_timeout_ms =
        number_or(message, "remote_descriptor_timeout_ms", DEFAULT_DESCRIPTOR_TIMEOUT_MS);
    source->clear_period_ms =
        number_or(message, "unwind_state_clear_period_ms", DEFAULT_CLEAR_PERIOD_MS);
    source->max_enqueued_kb = number_or(message, "max_enqueued_footprint_kb", 0);
    source->max_daemon_kb = number_or(message, "max_daemon_memory_kb", 0);
    return NULL;
}
