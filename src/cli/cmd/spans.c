#include "base/clock.h"
#include "base/json.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/reading.h"
#include "cli/view/trust.h"
#include "report/span_kinds.h"

#include <inttypes.h>

struct spans_command {
    struct reading reading;
    uint64_t slowest;
    bool json;
};

static const struct {
    const char *title, *key;
    unsigned per_mille;
} percentiles[] = {{"Min", "min_ns", 0},   {"Median", "median_ns", 500}, {"p90", "p90_ns", 900},
                   {"p99", "p99_ns", 990}, {"p99.9", "p999_ns", 999},    {"Max", "max_ns", 1000}};

#define AT(field) offsetof(struct spans_command, field)

static const struct option_spec specs[] = {
    {"slowest", 0, "N", option_positive, AT(slowest), "also list the N longest spans"},
    {"json", 0, NULL, option_flag, AT(json), "print one JSON object"},
    {0},
};

static int compare_durations(const void *left, const void *right)
{
    const struct time_span *a = left, *b = right;
    return COMPARE(b->duration_ns, a->duration_ns) ?: COMPARE(a->start_ns, b->start_ns);
}

static void print_json(const struct span_kinds *kinds, const struct profile *profile)
{
    json_t *rows = json_array(), *result = json_pack("{so}", "rows", rows);
    vector_each (kind, kinds) {
        json_t *row =
            json_pack("{so so so}", "name", json_text(kind->name), "count",
                      json_count(kind->spans.count), "total_ns", json_count(kind->total_ns));
        for (size_t i = 0; i < ARRAY_COUNT(percentiles); i++)
            json_object_set_new(row, percentiles[i].key,
                                json_count(span_kind_percentile(kind, percentiles[i].per_mille)));
        json_array_append_new(rows, row);
    }
    json_t *slowest = profile->spans.count ? json_array() : NULL;
    vector_each (span, &profile->spans)
        json_array_append_new(
            slowest,
            json_pack("{so so so so si}", "name", json_text(profile_text(profile, span->name)),
                      "start_ns", json_count(span->start_ns), "duration_ns",
                      json_count(span->duration_ns), "pid",
                      span->pid < 0 ? json_null() : json_integer(span->pid), "tid", span->tid));
    if (slowest)
        json_object_set_new(result, "slowest", slowest);
    json_write_line(result, stdout);
}

static void print_text(const struct span_kinds *kinds, const struct profile *profile)
{
    printf("%9s %9s", "Count", "Total");
    for (size_t i = 0; i < ARRAY_COUNT(percentiles); i++)
        printf(" %9s", percentiles[i].title);
    puts("  Name");
    vector_each (kind, kinds) {
        printf("%9zu %9s", kind->spans.count, duration_format(kind->total_ns).text);
        for (size_t i = 0; i < ARRAY_COUNT(percentiles); i++)
            printf(" %9s",
                   duration_format(span_kind_percentile(kind, percentiles[i].per_mille)).text);
        fputs("  ", stdout);
        print_clean(kind->name, 0, stdout);
        putchar('\n');
    }
    if (profile->spans.count)
        printf("\n%9s %17s %9s  Name\n", "Took", "Start", "Thread");
    vector_each (span, &profile->spans) {
        printf("%9s %10" PRIu64 ".%06" PRIu64 " %9d  ", duration_format(span->duration_ns).text,
               span->start_ns / NS_PER_SECOND, span->start_ns % NS_PER_SECOND / 1000, span->tid);
        print_clean(profile_text(profile, span->name), 0, stdout);
        putchar('\n');
    }
}

static struct error *run_spans(struct call *call)
{
    struct spans_command *command = call->settings;
    struct reading *reading = &command->reading;
    struct profile *profile = &reading->profile;
    reading->name_settings.no_lines = true;
    reading_init(reading, &call->operands);
    TRY(reading_run(reading, &(struct sink){.needs_spans = true}));
    SCOPED(span_kinds) struct span_kinds kinds = span_kinds_of(profile);
    if (command->slowest)
        vector_sort(&profile->spans, compare_durations);
    profile->spans.count = MIN(profile->spans.count, command->slowest);
    if (command->json)
        print_json(&kinds, profile);
    else if (kinds.count)
        print_text(&kinds, profile);
    TRY(reading_finish(reading));
    if (!kinds.count)
        cli_say("there are no spans to show; they come from 'record --span FUNCTION' and --markers "
                "FILE");
    return NULL;
}

static void spans_command_deinit(void *settings)
{
    reading_deinit(&((struct spans_command *)settings)->reading);
}

COMMAND({
    .name = "spans",
    .summary = "show how long each kind of span took",
    .synopsis = "spans [OPTIONS] [FILE...]",
    .examples = {{"spans", "after record --span FUNCTION"},
                 {"spans --markers requests.txt", "from the program's own log"}},
    .groups = {{reading_input_options, AT(reading)}, {specs}, {reading_options, AT(reading)}},
    .max_operands = ANY_OPERANDS,
    .settings_size = sizeof(struct spans_command),
    .deinit = spans_command_deinit,
    .run = run_spans,
});
