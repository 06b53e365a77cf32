/* Perfetto's configs, and lists of events as -e takes them. */
#include "fuzz.h"

#include "config/plan.h"
#include "perf/event.h"

static void parse_events(const char *text)
{
    static const struct event_sources machines[] = {{"plain", "tracing"}, {"hybrid", "tracing"}};
    SCOPED(event_list) struct event_list events = {0};
    if (error_discard(event_list_parse_from(&events, text, &machines[strlen(text) % 2]))) {
        REQUIRE(events.count == 0);
        return;
    }
    fuzz_count_accepted();
    vector_each (event, &events)
        REQUIRE(event_name_length(event->name) <= strlen(event->name));
    error_discard(event_list_filter(&events, 0, "prev_pid != 0"));
}

static void run(struct span input)
{
    SCOPED(config_plan) struct config_plan plan = {0};
    if (error_discard(trace_config_parse(&plan.config, "input", input))) {
        OWNED_MEMORY char *text = fuzz_text(input);
        parse_events(text);
        return;
    }
    fuzz_count_accepted();
    SCOPED(buffer) struct buffer description = {0};
    trace_config_describe(&plan.config, &description);
    fuzz_require_safe_for_terminal(buffer_span(&description));
    struct record_settings given = {.scope.is_shard_chosen = input.size % 2};
    if (error_discard(config_plan_make(&plan, &given)))
        return;
    vector_each (source, &plan.sources)
        parse_events(source->events.items[0].names);
}

FUZZ_TARGET("config", run);
