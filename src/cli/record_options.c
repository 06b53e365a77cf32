#include "cli/record_options.h"

#include "base/text.h"

#include <time.h>

enum { MOST_RING_BYTES = 1 << 30 };

static struct error *parse_call_graph(const char *text, void *target)
{
    static const char *const names[] = {
        [CALL_GRAPH_NONE] = "none", [CALL_GRAPH_CHAIN] = "fp", [CALL_GRAPH_COPY] = "dwarf"};
    struct record_settings *settings = target;
    OWNED_MEMORY char *name = string_copy(text);
    char *size = name;
    strsep(&size, ",");
    size_t index;
    TRY(option_choose(name, names, ARRAY_COUNT(names), &index));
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
    if (!text_to_uint(digits, &count) || !count || count > MOST_RING_BYTES / unit_bytes)
        return error_usage("'%s' is not a number of pages, or a size such as 4M, up to 1G", text);
    for (*pages = 1; *pages * page < count * unit_bytes;)
        *pages *= 2;
    return NULL;
}

static struct error *parse_engine(const char *text, void *target)
{
    static const char *const names[] = {
        [ENGINE_AUTO] = "auto", [ENGINE_PERF] = "perf", [ENGINE_SIGNAL] = "signal"};
    size_t index;
    TRY(option_choose(text, names, ARRAY_COUNT(names), &index));
    *(enum engine_kind *)target = index;
    return NULL;
}

#define AT(field) offsetof(struct record_settings, field)

const struct option_spec record_options[] = {
    {"freq", 'F', "HZ", option_positive, AT(frequency),
     "samples a second for each running thread (999)"},
    {"frequency", 'f', "HZ", option_positive, AT(frequency)},
    {"count", 'c', "PERIOD", option_positive, AT(period),
     "one sample for so many events, in place of -F"},
    {"call-graph", 0, "HOW", parse_call_graph, 0, "dwarf[,BYTES] (default, 65528), fp or none"},
    {"stacks", 'g', NULL, parse_stacks_wanted, 0},
    {"mmap-pages", 'm', "PAGES", parse_ring_size, AT(ring_pages), "the size of each CPU's ring"},
    {"duration", 0, "SECONDS", option_seconds, AT(duration_ns),
     "stop after this long, and end the command"},
    {"no-inherit", 'i', NULL, option_flag, AT(targets.no_inherit),
     "leave out new threads and child processes"},
    {"engine", 0, "ENGINE", parse_engine, AT(engine),
     "perf, signal, or auto: signal where perf events are forbidden"},
    {0},
};

struct record_settings record_settings_default(void)
{
    return (struct record_settings){.call_graph = CALL_GRAPH_COPY, .clock = CLOCK_MONOTONIC};
}

struct error *record_settings_settle(struct record_settings *settings,
                                     const struct operands *operands)
{
    settings->command = operands->count ? operands->items : NULL;
    if (settings->frequency && settings->period)
        return error_usage("-F and -c exclude each other");
    if (!settings->command)
        return error_usage("name a command to record, as in 'sonde record -- ./app'");
    return NULL;
}

void record_settings_deinit(struct record_settings *settings)
{
    vector_free(&settings->targets.pids);
    vector_free(&settings->targets.tids);
}
