#include "cli/reading.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/cli.h"
#include "import/input.h"

#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>

#define AT(field) offsetof(struct reading, field)

struct relay {
    struct reading *reading;
    struct filter filter;
    const struct sink *sink;
};

static void add_patterns(struct reading *reading, pattern_list *patterns, const char *text)
{
    char *rest = string_copy(text);
    vector_push(&reading->owned_texts, rest);
    for (char *item; (item = strsep(&rest, ","));)
        vector_push(patterns, item);
    /* The name itself may have commas in it. */
    if (strchr(text, ','))
        vector_push(patterns, text);
}

static struct error *parse_events(const char *text, void *reading)
{
    add_patterns(reading, &((struct reading *)reading)->filter_settings.events, text);
    return NULL;
}

static struct error *parse_comms(const char *text, void *reading)
{
    add_patterns(reading, &((struct reading *)reading)->filter_settings.comms, text);
    return NULL;
}

static struct error *parse_modules(const char *text, void *reading)
{
    add_patterns(reading, &((struct reading *)reading)->filter_settings.modules, text);
    return NULL;
}

static bool parse_moment(const char *text, uint64_t *ns)
{
    double seconds = 0;
    if (*text && (!text_to_double(text, &seconds) || seconds > 1e10))
        return false;
    *ns = round(seconds * NS_PER_SECOND);
    return true;
}

static struct error *parse_range(const char *text, uint64_t *start_ns, uint64_t *end_ns)
{
    OWNED_MEMORY char *start = string_copy(text);
    char *end = start;
    strsep(&end, ",");
    if (!end || !parse_moment(start, start_ns) || !parse_moment(end, end_ns) ||
        (*end && *end_ns <= *start_ns))
        return error_usage("'%s' is not a range of seconds such as 1.5,3 or 1.5, or ,3", text);
    return NULL;
}

static struct error *parse_time(const char *text, void *target)
{
    struct filter_settings *filter = target;
    return parse_range(text, &filter->from_ns, &filter->until_ns);
}

static struct error *parse_elapsed(const char *text, void *target)
{
    struct filter_settings *filter = target;
    return parse_range(text, &filter->after_ns, &filter->before_ns);
}

const struct option_spec reading_input_options[] = {
    {"input", 'i', "FILE", option_text_each, AT(inputs),
     "what to read (" DEFAULT_RECORDING "); several make one profile"},
    {0},
};

const struct option_spec reading_options[] = {
    {"symfs", 0, "DIR", option_text, AT(name_settings.symfs), "look for binaries under DIR"},
    {"kallsyms", 0, "FILE", option_text, AT(name_settings.kallsyms),
     "the sampled kernel's symbols"},
    {"vmlinux", 'k', "FILE", option_text, AT(name_settings.vmlinux), "the sampled kernel's image"},
    {"no-inline", 0, NULL, option_flag, AT(name_settings.no_inline), "leave out inlined frames"},
    {"inline", 0, NULL, option_flag_off, AT(name_settings.no_inline)},
    {"no-demangle", 0, NULL, option_flag, AT(name_settings.no_demangle),
     "show names as the linker sees them"},
    {"jobs", 0, "N", option_positive, AT(name_settings.jobs),
     "threads that unwind a perf.data (as many as it needs)"},
    {"event", 'e', "NAME,...", parse_events, 0, "only these events"},
    {"pid", 0, "PID,...", option_id_list, AT(filter_settings.pids), "only these processes"},
    {"pids", 0, "PID,...", option_id_list, AT(filter_settings.pids)},
    {"tid", 0, "TID,...", option_id_list, AT(filter_settings.tids), "only these threads"},
    {"tids", 0, "TID,...", option_id_list, AT(filter_settings.tids)},
    {"cpu", 'C', "CPU,...", option_id_list, AT(filter_settings.cpus), "only these CPUs"},
    {"comm", 'c', "GLOB,...", parse_comms, 0, "only threads of these names"},
    {"comms", 0, "GLOB,...", parse_comms, 0},
    {"module", 'd', "GLOB,...", parse_modules, 0, "only samples whose leaf is in these modules"},
    {"dsos", 0, "GLOB,...", parse_modules, 0},
    {"symbol", 'S', "GLOB", option_text_each, AT(filter_settings.symbols),
     "only stacks through this function"},
    {"symbols", 0, "GLOB", option_text_each, AT(filter_settings.symbols)},
    {"time", 0, "START,END", parse_time, AT(filter_settings),
     "only these seconds, as `script` shows them"},
    {"elapsed", 0, "START,END", parse_elapsed, AT(filter_settings),
     "only these seconds after the first sample"},
    {"since", 0, "TIME", option_text, AT(fleet_filter.since),
     "of a fleet: from this age or UTC time on"},
    {"until", 0, "TIME", option_text, AT(fleet_filter.until),
     "of a fleet: up to this age or UTC time"},
    {"label", 0, "KEY=VALUE", option_text_each, AT(fleet_filter.labels),
     "of a fleet: only what has this label, or host=NAME"},
    {0},
};

void reading_init(struct reading *reading, const struct operands *operands)
{
    for (int i = 0; operands && i < operands->count; i++)
        vector_push(&reading->inputs, operands->items[i]);
    if (!reading->inputs.count)
        vector_push(&reading->inputs, DEFAULT_RECORDING);
    memory_prefer_speed();
    profile_init(&reading->profile);
    reading->names = names_create(&reading->profile, &reading->name_settings);
}

struct error *reading_refuse_as_output(const struct reading *reading, const char *path)
{
    struct stat output, input;
    if (!path || stat(path, &output) < 0)
        return NULL;
    vector_each (name, &reading->inputs)
        if (stat(*name, &input) == 0 && input.st_dev == output.st_dev &&
            input.st_ino == output.st_ino)
            return error_usage("%s is an input, and would be overwritten", path);
    return NULL;
}

static void relay_sample(void *context, const struct sample *sample)
{
    struct relay *relay = context;
    relay->reading->unfiltered_samples++;
    if (!filter_accepts(&relay->filter, sample))
        return;
    summary_add(&relay->reading->summary, &relay->reading->profile, sample);
    if (relay->sink->sample)
        relay->sink->sample(relay->sink->context, sample);
}

static void relay_change(void *context, const struct change *change)
{
    const struct sink *sink = ((struct relay *)context)->sink;
    sink->change(sink->context, change);
}

static void relay_loss(void *context, const struct loss *loss)
{
    const struct sink *sink = ((struct relay *)context)->sink;
    sink->loss(sink->context, loss);
}

static void relay_deinit(struct relay *relay)
{
    filter_deinit(&relay->filter);
}

static struct error *read_input(struct reading *reading, const char *input, const struct sink *sink)
{
    const struct fleet_filter *fleet = &reading->fleet_filter;
    if (server_is_url(input))
        return clickhouse_read(input, fleet, &reading->profile, sink);
    if (fleet->since || fleet->until || fleet->labels.count)
        return error_usage(
            "--since, --until and --label are for a clickhouse:// input, and %s is a file", input);
    return input_read(input, &reading->name_settings, &reading->profile, sink);
}

/* They are read only when a frame needs them, which is too late to refuse a mistyped path. */
static struct error *check_named_files(const struct name_settings *settings)
{
    const char *const named[][2] = {{"--symfs", settings->symfs},
                                    {"--kallsyms", settings->kallsyms},
                                    {"--vmlinux", settings->vmlinux}};
    for (size_t i = 0; i < ARRAY_COUNT(named); i++)
        if (named[i][1] && strcmp(named[i][1], "-") != 0 && access(named[i][1], F_OK) < 0)
            return error_errno("%s: cannot open %s", named[i][0], named[i][1]);
    return NULL;
}

struct error *reading_run(struct reading *reading, const struct sink *sink)
{
    TRY(check_named_files(&reading->name_settings));
    SCOPED(relay)
    struct relay relay = {
        reading, {&reading->filter_settings, &reading->profile, reading->names}, sink};
    struct sink filtered = {&relay, relay_sample, sink->change ? relay_change : NULL,
                            sink->loss ? relay_loss : NULL};
    vector_each (input, &reading->inputs)
        TRY(read_input(reading, *input, &filtered));
    return NULL;
}

bool reading_joins_time(const struct reading *reading)
{
    return reading->filter_settings.events.count > 1;
}

struct error *reading_damage(const struct reading *reading)
{
    return reading->profile.damage ? error_new("%s", reading->profile.damage) : NULL;
}

struct error *reading_finish(struct reading *reading)
{
    const struct profile *profile = &reading->profile;
    fflush(stdout);
    for (size_t id = 1; id < profile->notes.count; id++)
        if (!profile->notes.items[id].time_ns)
            cli_say("%s", profile_text(profile, profile->notes.items[id].text));
    uint64_t lost = profile_lost_samples(profile);
    if (lost)
        cli_say("%" PRIu64 " %s lost; 'sonde info' says why", lost,
                lost == 1 ? "sample was" : "samples were");
    if (profile->interrupted && !profile->damage)
        cli_say("the recording was interrupted; this is all that was written");
    if (!reading->summary.samples)
        cli_say(reading->unfiltered_samples ? "no sample matches the filters"
                                            : "there are no samples");
    return reading_damage(reading);
}

void reading_deinit(struct reading *reading)
{
    vector_each (text, &reading->owned_texts)
        free((char *)*text);
    vector_free(&reading->owned_texts);
    vector_free(&reading->inputs);
    vector_free(&reading->fleet_filter.labels);
    filter_settings_deinit(&reading->filter_settings);
    names_destroy(reading->names);
    summary_deinit(&reading->summary);
    profile_deinit(&reading->profile);
}
