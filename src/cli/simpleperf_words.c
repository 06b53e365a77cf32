#include "cli/simpleperf_words.h"

#include "base/clock.h"

/* An app may not sample the kernel, and many phones hide their PMU. */
#define DEFAULT_EVENT "task-clock:u"

enum { DEFAULT_HZ = 999 };

static bool is_called(const struct option_spec *spec, const char *name)
{
    return strcmp(spec->name, name) == 0;
}

static void add(option_texts *words, const char *option, char *value)
{
    vector_push(words, string_copy(option));
    vector_push(words, value);
}

struct error *simpleperf_words(const struct parsed_call *parsed, option_texts *out)
{
    if (parsed->call.operands.count)
        return error_usage("--simpleperf takes no command; end it by --duration or Ctrl-C");
    OWNED_VECTOR option_texts events = {0};
    uint64_t rate = DEFAULT_HZ, duration_ns = 0;
    bool is_period = false;
    vector_each (use, &parsed->uses) {
        const struct option_spec *spec = use->option.spec;
        if (is_called(spec, "event")) {
            vector_push(&events, use->value);
        } else if (is_called(spec, "freq") || is_called(spec, "count") || use->letter == 'f') {
            is_period = is_called(spec, "count");
            TRY(error_wrap(option_positive(use->value, &rate), "--simpleperf"));
        } else if (is_called(spec, "duration")) {
            TRY(option_seconds(use->value, &duration_ns));
        } else if (is_called(spec, "quiet")) {
            add(out, "--log", string_copy("error"));
        } else if (is_called(spec, "config") ||
                   !(use->option.is_remote || spec->role == OPTION_HOST_ONLY ||
                     use->letter == 'g')) {
            return *spec->name
                       ? error_usage("--simpleperf and --%s exclude each other", spec->name)
                       : error_usage("--simpleperf and -%c exclude each other", use->letter);
        }
    }
    /* A rate applies to the events that follow it. */
    add(out, is_period ? "-c" : "-f", string_format("%ju", (uintmax_t)rate));
    if (!events.count)
        vector_push(&events, DEFAULT_EVENT);
    vector_each (event, &events)
        add(out, "-e", string_copy(*event));
    if (duration_ns)
        add(out, "--duration", string_format("%.9f", (double)duration_ns / NS_PER_SECOND));
    vector_push(out, string_copy("-g"));
    return NULL;
}
