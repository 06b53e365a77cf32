/* The options that every reader takes. */
#include "cli/reading.h"
#include "cli/shape_options.h"
#include "cli/time_options.h"

#define AT(field) offsetof(struct reading, field)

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

const struct option_spec reading_input_options[] = {
    {"input", 'i', "FILE", option_text_each, AT(inputs),
     "what to read (" DEFAULT_RECORDING "); several make one profile"},
    {0},
};

const struct option_spec reading_options[] = {
    {"symfs", 0, "DIR", option_text, AT(name_settings.symfs), "look for binaries under DIR",
     .section = SECTION_NAMES},
    {"kallsyms", 0, "FILE", option_text, AT(name_settings.kallsyms),
     "the sampled kernel's symbols"},
    {"vmlinux", 'k', "FILE", option_text, AT(name_settings.vmlinux), "the sampled kernel's image"},
    {"mapping", 0, "FILE", option_text_once, AT(name_settings.mapping_path),
     "an Android app's mapping.txt, from R8 or ProGuard"},
    {"proguard-mapping-file", 0, "FILE", option_text_once, AT(name_settings.mapping_path)},
    {"no-inline", 0, NULL, option_flag, AT(name_settings.no_inline), "leave out inlined frames"},
    {"inline", 0, NULL, option_flag_off, AT(name_settings.no_inline)},
    {"native", 0, NULL, option_flag, AT(shows_interpreters),
     "show the own frames of an interpreter, and of OpenMP's or MPI's waits"},
    {"no-demangle", 0, NULL, option_flag, AT(name_settings.no_demangle),
     "show names as the linker sees them"},
    {"full-names", 0, NULL, option_flag, AT(name_settings.full_names),
     "in tables and the page, do not shorten the names of C++ and Rust"},
    {"jobs", 0, "N", option_positive, AT(name_settings.jobs),
     "threads that unwind a perf.data (as many as it needs)", .section = SECTION_OPTIONS},
    {"event", 'e', "NAME,...", parse_events, 0, "only these events", .section = SECTION_FILTERS},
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
    {"time", 0, "START,END", option_time_range, AT(filter_settings.times.by_clock),
     "only these seconds, as `script` shows them, or these UTC times"},
    {"elapsed", 0, "START,END", option_elapsed_range, AT(filter_settings.times.elapsed),
     "only these seconds after the first sample"},
    {"markers", 0, "FILE", option_text_each, AT(marker_files),
     "spans, one a line: START_NS END_NS TID NAME"},
    {"in-span", 0, "NAME", option_text_each, AT(filter_settings.spans),
     "only what a thread did within such a span"},
    {"slower-than", 0, "TIME", option_seconds, AT(filter_settings.slower_than_ns),
     "with --in-span: only those that took longer"},
    {"since", 0, "TIME", option_text_once, AT(fleet_filter.since), "from this age or UTC time on"},
    {"until", 0, "TIME", option_text_once, AT(fleet_filter.until), "up to this age or UTC time"},
    {"label", 0, "KEY=VALUE", option_text_each, AT(fleet_filter.labels),
     "of a fleet: only what has this label, or host=NAME"},
    SHAPE_OPTIONS(AT(filter_settings.shape)),
    {0},
};
