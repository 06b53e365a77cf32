#include "report/remedy.h"

#include "base/text.h"
#include "binary/download.h"
#include "inprocess/sampler_channel.h"
#include "runtime/readers.h"
#include "unwind/art_code.h"

/* A runtime with less than this part of the cuts in generated code is not worth a remedy. */
enum { MIN_RUNTIME_PERCENT = 10 };

/* -F does nothing to an event that has a period, and -c nothing to one that has a frequency. */
static const char *sample_less(const struct profile *profile)
{
    bool has_frequency = false, has_period = false;
    vector_each (event, &profile->events) {
        if (event->flags & (EVENT_FOLLOWER | EVENT_OFF_CPU))
            continue;
        has_frequency |= event->frequency > 0;
        has_period |= event->period > 0;
    }
    if (has_period)
        return has_frequency ? "lower -F or raise -c" : "raise -c";
    return "lower -F";
}

static bool has_reader(enum runtime_id id)
{
    for (const struct runtime_reader *const *reader = runtime_readers; *reader; reader++)
        if ((*reader)->id == id)
            return true;
    return false;
}

const char *remedy_for_unread(const struct profile *profile, enum runtime_id id, const char *usual)
{
    bool was_off = profile_number(profile, "no_runtimes", false);
    if (!has_reader(id))
        return usual;
    if (profile_number(profile, "stack_bytes", UINT64_MAX))
        return was_off ? "record without --no-runtimes" : usual;
    return was_off ? "record with --call-graph dwarf, and without --no-runtimes"
                   : stop_remedy(STOP_CHAIN_ENDED);
}

static bool has_sampler(const struct profile *profile)
{
    vector_each (module, &profile->modules)
        if (text_ends_with(profile_text(profile, module->path), SAMPLER_LIBRARY))
            return true;
    return false;
}

static bool samples_the_kernel(const struct profile *profile)
{
    for (event_id id = 1; id < profile->events.count; id++)
        if (!(profile->events.items[id].flags & (EVENT_NO_KERNEL | EVENT_OFF_CPU | EVENT_HEAP)))
            return true;
    return false;
}

const char *remedy_for_doubt(const struct profile *profile, enum runtime_id id)
{
    const char *otherwise =
        "record for longer: most are from moments when its code or heap changed";
    if (id == RUNTIME_PYTHON && has_sampler(profile))
        return samples_the_kernel(profile)
                   ? "only its samples in user space are exact: -e cpu-clock:u takes those alone"
                   : otherwise;
    if (id == RUNTIME_PYTHON && profile_number(profile, "no_inherit", false) &&
        profile_property(profile, "command"))
        return "record without --no-inherit";
    return runtime_get(id)->doubt_remedy ?: otherwise;
}

char *remedy_for_names(const struct profile *profile)
{
    return string_format(
        "install the debug symbols, %sor %s", download_is_wanted() ? "" : "set DEBUGINFOD_URLS, ",
        profile->has_symfs ? "add the unstripped file to the symfs"
                           : "read it with --symfs and a folder that has the unstripped file");
}

const char *remedy_for_lines(void)
{
    return download_is_wanted()
               ? "build it with -g, or install its debug package"
               : "build it with -g, install its debug package, or set DEBUGINFOD_URLS";
}

static char *remedy_for_generated(const struct profile *profile, const struct hidden_code *code)
{
    uint64_t all = 0;
    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
        all += code->by_runtime[id].cut;
    SCOPED(buffer) struct buffer text = {0};
    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++) {
        uint64_t cut = code->by_runtime[id].cut;
        const char *remedy = remedy_for_unread(profile, id, runtime_get(id)->stacks_remedy);
        if (cut && remedy && 100.0 * cut >= MIN_RUNTIME_PERCENT * (double)all &&
            !strstr(buffer_text(&text), remedy))
            buffer_put_format(&text, "%s%s", text.count ? "; " : "", remedy);
    }
    return text.count ? string_copy(buffer_text(&text)) : NULL;
}

static const char *remedy_for_deep_stacks(const struct profile *profile, const char *engine)
{
    if (profile_number(profile, "no_join", false))
        return "record without --no-join";
    if (profile_number(profile, "stack_bytes", 0))
        return "let it copy more: --call-graph dwarf without a size, or a config's "
               "ring_buffer_pages";
    if (strcmp(engine, "signal") == 0)
        return NULL;
    return profile_number(profile, "privileged", false)
               ? "use frame pointers and --call-graph fp"
               : "record as root, or a command with --engine signal; or use frame pointers and "
                 "--call-graph fp";
}

/* The usual remedy, less what the recorder or the reader had already. */
static const char *remedy_for_stop(const struct profile *profile, enum stop stop)
{
    const char *engine = profile_property(profile, "engine");
    bool is_own = engine != NULL;
    if (stop == STOP_COPY_ENDED && is_own)
        return remedy_for_deep_stacks(profile, engine);
    if (stop == STOP_NO_MAPPING && profile->losses[LOSS_TRACKING])
        return "records of mappings were lost: raise -m";
    if (stop == STOP_NOT_CAUGHT)
        return remedy_for_uncaught_waits(profile);
    if (stop == STOP_NO_BINARY && is_own)
        return "keep it readable while it runs";
    if (stop == STOP_NO_BINARY && profile->has_symfs)
        return "the symfs lacks the build that was sampled: add it";
    return stop_remedy(stop);
}

char *remedy_for_cut(const struct profile *profile, const struct hidden_code *code,
                     const struct cut *cut)
{
    if (strcmp(cut->module, "[uprobes]") == 0)
        return string_copy(
            "this is the cost of probes: choose a function that is called less often");
    if (cut->stop == STOP_NO_UNWIND_INFO && strcmp(cut->module, "[art]") == 0)
        return string_copy(runtime_get(RUNTIME_ART)->doubt_remedy);
    if (cut->stop == STOP_NO_UNWIND_INFO && art_code_has_path(cut->module))
        return string_copy(runtime_get(RUNTIME_ART)->stacks_remedy);
    if (cut->stop == STOP_NO_UNWIND_INFO && cut->is_generated)
        return remedy_for_generated(profile, code);
    if (cut->stop == STOP_OVERLOAD)
        return string_format("%s, or %s", sample_less(profile), stop_remedy(cut->stop));
    const char *remedy = remedy_for_stop(profile, cut->stop);
    return remedy ? string_copy(remedy) : NULL;
}

char *remedy_explain_loss(const struct profile *profile, enum loss_cause cause)
{
    const char *explanation = loss_explanation(cause, profile->losses[cause]);
    if (cause == LOSS_RING)
        return string_format("%s; raise -m%s, or %s", explanation,
                             profile_number(profile, "privileged", false) ? "" : " (and ulimit -l)",
                             sample_less(profile));
    return cause == LOSS_QUEUE || cause == LOSS_HARDWARE || cause == LOSS_THROTTLE
               ? string_format("%s; %s", explanation, sample_less(profile))
               : string_copy(explanation);
}

const char *remedy_for_uncaught_waits(const struct profile *profile)
{
    if (!profile_number(profile, "kernel_allowed", false))
        return stop_remedy(STOP_NOT_CAUGHT);
    return profile->losses[LOSS_RING] ? "samples were lost: raise -m"
                                      : "record for longer, and from before threads block";
}
