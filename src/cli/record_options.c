#include "cli/record_options.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/target_options.h"

#include <ctype.h>
#include <time.h>

enum { MAX_RING_BYTES = 1 << 30 };

static const char *const call_graphs[] = {
    [CALL_GRAPH_NONE] = "none", [CALL_GRAPH_CHAIN] = "fp", [CALL_GRAPH_COPY] = "dwarf"};

static struct error *parse_call_graph(const char *text, void *target)
{
    struct record_settings *settings = target;
    OWNED_MEMORY char *name = string_copy(text);
    char *size = name;
    strsep(&size, ",");
    size_t index;
    TRY(option_choose(name, CHOICES(call_graphs), &index));
    settings->call_graph = index;
    if (!size)
        return NULL;
    if (index != CALL_GRAPH_COPY)
        return error_usage("only dwarf takes a size");
    if (!text_to_uint(size, &settings->stack_bytes) || !settings->stack_bytes ||
        settings->stack_bytes > LARGEST_STACK_COPY)
        return error_usage("'%s' is not a size from 1 to %d bytes, the most that the kernel copies",
                           size, LARGEST_STACK_COPY);
    settings->stack_bytes = (settings->stack_bytes + 7) & ~UINT64_C(7);
    return NULL;
}

static struct error *parse_stacks_wanted(const char *text __attribute__((unused)), void *target)
{
    struct record_settings *settings = target;
    if (settings->call_graph == CALL_GRAPH_NONE)
        settings->call_graph = CALL_GRAPH_COPY;
    return NULL;
}

/* As perf takes it: pages, or bytes with a unit, rounded up to a power of two. */
static struct error *parse_ring_size(const char *text, void *target)
{
    static const char units[] = "BKMG";
    uint64_t page = sysconf(_SC_PAGESIZE), count, *pages = target;
    OWNED_MEMORY char *digits = string_copy(text);
    const char *unit = *text ? strchr(units, text[strlen(text) - 1]) : NULL;
    if (unit)
        digits[strlen(digits) - 1] = 0;
    uint64_t unit_bytes = unit ? UINT64_C(1) << 10 * (unit - units) : page;
    if (!text_to_uint(digits, &count) || !count || count > MAX_RING_BYTES / unit_bytes)
        return error_usage("'%s' is not a number of pages, or a size such as 4M, up to 1G", text);
    for (*pages = 1; *pages * page < count * unit_bytes;)
        *pages *= 2;
    return NULL;
}

static struct error *parse_frequency(const char *text, void *target)
{
    if (strcmp(text, "max") != 0)
        return option_positive(text, target);
    *(uint64_t *)target = file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", 0);
    return NULL;
}

static const char *const engines[] = {
    [ENGINE_AUTO] = "auto", [ENGINE_PERF] = "perf", [ENGINE_SIGNAL] = "signal"};

static struct error *parse_engine(const char *text, void *target)
{
    size_t index;
    TRY(option_choose(text, CHOICES(engines), &index));
    *(enum engine_kind *)target = index;
    return NULL;
}

static struct error *parse_event(const char *text, void *target)
{
    vector_push(&((struct record_settings *)target)->events, (struct event_request){.names = text});
    return NULL;
}

static struct error *parse_filter(const char *text, void *target)
{
    struct record_settings *settings = target;
    if (!settings->events.count)
        return error_usage("it must follow the -e of its tracepoint");
    const char **filter = &settings->events.items[settings->events.count - 1].filter;
    return *filter ? error_usage("an -e takes one; join them with &&") : option_text(text, filter);
}

static const struct {
    const char *name;
    int id;
} clocks[] = {
    {"monotonic", CLOCK_MONOTONIC},
    {"monotonic_raw", CLOCK_MONOTONIC_RAW},
    {"boottime", CLOCK_BOOTTIME},
    {"realtime", CLOCK_REALTIME},
    {"tai", CLOCK_TAI},
    {"mono", CLOCK_MONOTONIC},
    {"raw", CLOCK_MONOTONIC_RAW},
    {"boot", CLOCK_BOOTTIME},
    {"real", CLOCK_REALTIME},
};

static struct error *parse_clock(const char *text, void *target)
{
    OWNED_MEMORY char *name = string_copy(text);
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    size_t index;
    TRY(option_choose(name + (text_starts_with(name, "clock_") ? strlen("clock_") : 0),
                      CHOICES(clocks), &index));
    *(int *)target = clocks[index].id;
    return NULL;
}

static struct error *parse_shard(const char *text, void *target)
{
    struct scope *scope = target;
    scope->is_shard_chosen = true;
    return option_number(text, &scope->shard_chosen);
}

static struct error *parse_long_wait(const char *text, void *target)
{
    return option_seconds(strcmp(text, "0") == 0 ? "1ns" : text, target);
}

#define AT(field) offsetof(struct record_settings, field)

const struct option_spec record_options[] = {
    {"event", 'e', "EVENT,...", parse_event, 0, "what to sample (cycles, or else cpu-clock)",
     .section = SECTION_EVENTS},
    {"filter", 0, "EXPRESSION", parse_filter, 0, "for the tracepoints of the last -e"},
    {"tp-filter", 0, "EXPRESSION", parse_filter, 0},
    {"off-cpu", 0, NULL, option_flag, AT(off_cpu), "also the time for which threads are blocked"},
    {"off-cpu-threshold", 0, "TIME", parse_long_wait, AT(long_wait_ns),
     "keep all waits so long (10ms), and sample the rest; 0 keeps all"},
    {"trace-offcpu", 0, NULL, option_flag, AT(off_cpu)},
    {"freq", 'F', "HZ", parse_frequency, AT(frequency),
     "samples a second for each running thread (999)"},
    {"", 'f', "HZ", parse_frequency, AT(frequency)},
    {"count", 'c', "PERIOD", option_positive, AT(period),
     "one sample for so many events, in place of -F"},
    {"call-graph", 0, "HOW", parse_call_graph, 0, "dwarf[,BYTES] (default, 65528), fp or none",
     CHOICES(call_graphs), .section = SECTION_STACKS},
    {"no-join", 0, NULL, option_flag, AT(no_join),
     "do not fetch the rest of a stack that outgrows its copy"},
    {"no-callchain-joiner", 0, NULL, option_flag, AT(no_join)},
    {"no-runtimes", 0, NULL, option_flag, AT(no_runtimes),
     "native frames only: do not read Python, the JVM, ART or V8"},
    {"", 'g', NULL, parse_stacks_wanted, 0},
    {"mmap-pages", 'm', "PAGES", parse_ring_size, AT(ring_pages), "the size of each CPU's ring",
     .section = SECTION_TUNING},
    {"jobs", 0, "N", option_positive, AT(jobs), "threads that unwind (as many as the load needs)"},
    {"duration", 0, "SECONDS", option_seconds, AT(duration_ns),
     "stop after this long, and end the command", .section = SECTION_WHEN},
    TARGET_OPTIONS(AT(targets)),
    {"cmdline", 0, "GLOB", option_text_each, AT(scope.cmdlines), "stacks only for such programs",
     .section = SECTION_SCOPE},
    {"exclude-cmdline", 0, "GLOB", option_text_each, AT(scope.excluded_cmdlines),
     "no stacks for such programs"},
    {"pid", 0, "PID,...", option_id_list, AT(scope.pids), "stacks only for these processes"},
    {"exclude-pid", 0, "PID,...", option_id_list, AT(scope.excluded_pids),
     "no stacks for these processes"},
    {"additional-cmdlines", 0, "N", option_number, AT(scope.additional_cmdlines),
     "stacks for the first N other command lines too"},
    {"shards", 0, "N", option_positive, AT(scope.shard_count),
     "stacks for one in N processes, by pid"},
    {"shard", 0, "K", parse_shard, AT(scope), "those whose pid % N is K (drawn at random)"},
    {"clockid", 'k', "CLOCK", parse_clock, AT(clock),
     "monotonic (default), monotonic_raw, boottime, realtime or tai", CHOICES(clocks),
     .section = SECTION_TUNING},
    {"engine", 0, "ENGINE", parse_engine, AT(engine),
     "perf, signal, or auto: signal where perf events are forbidden", CHOICES(engines)},
    {0},
};

struct record_settings record_settings_default(void)
{
    return (struct record_settings){.call_graph = CALL_GRAPH_COPY, .clock = CLOCK_MONOTONIC};
}

static struct error *check_scope(struct scope *scope)
{
    if (scope->shard_count > INT32_MAX)
        return error_usage("--shards goes past the limit of %d", INT32_MAX);
    if (scope->is_shard_chosen && !scope->shard_count)
        return error_usage("--shard needs --shards");
    if (scope->is_shard_chosen && scope->shard_chosen >= scope->shard_count)
        return error_usage("--shard counts from 0, and must be below --shards");
    scope_draw_shard(scope);
    return NULL;
}

struct error *record_settings_check(struct record_settings *settings,
                                    const struct operands *operands)
{
    settings->command = operands->count ? operands->items : NULL;
    if (settings->frequency && settings->period)
        return error_usage("-F and -c exclude each other");
    TRY(targets_check(&settings->targets));
    if (!settings->command && targets_are_command(&settings->targets))
        return error_usage(settings->scope.pids.count
                               ? "--pid only chooses who gets a stack: attach with -p, or add -a"
                               : "name a command to record, as in 'sonde record -- ./app', or a "
                                 "target: -p, -t, -a or --cgroup");
    if (settings->long_wait_ns && !settings->off_cpu)
        return error_usage("--off-cpu-threshold needs --off-cpu");
    if (settings->off_cpu && cpus_count(&settings->targets.cpus))
        return error_usage("--off-cpu and -C exclude each other: a thread can wake on any CPU");
    if (settings->spans.count && cpus_count(&settings->targets.cpus))
        return error_usage("--span and -C exclude each other: a call can end on any CPU");
    return check_scope(&settings->scope);
}

void record_settings_deinit(struct record_settings *settings)
{
    targets_deinit(&settings->targets);
    vector_free(&settings->events);
    vector_free(&settings->spans);
    scope_deinit(&settings->scope);
}
