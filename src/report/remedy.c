#include "report/remedy.h"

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

static char *remedy_for_generated(const struct hidden_code *code)
{
    uint64_t all = 0;
    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
        all += code->by_runtime[id].cut;
    SCOPED(buffer) struct buffer text = {0};
    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++) {
        uint64_t cut = code->by_runtime[id].cut;
        if (cut && runtime_get(id)->stacks_remedy &&
            100.0 * cut >= MIN_RUNTIME_PERCENT * (double)all)
            buffer_put_format(&text, "%s%s", text.count ? "; " : "",
                              runtime_get(id)->stacks_remedy);
    }
    return text.count ? string_copy(buffer_text(&text)) : NULL;
}

/* The usual remedy, less what the recorder or the reader had already. */
static const char *remedy_for_stop(const struct profile *profile, enum stop stop)
{
    bool is_own = profile_property(profile, "engine") != NULL;
    bool was_privileged = profile_number(profile, "privileged", false);
    if (stop == STOP_COPY_ENDED && was_privileged)
        return "leave out --no-join if it was given; else use frame pointers and --call-graph fp";
    if (stop == STOP_COPY_ENDED && is_own &&
        strcmp(profile_property(profile, "engine"), "perf") == 0)
        return "record as root, or a command with --engine signal, without --no-join; or use frame "
               "pointers and --call-graph fp";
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
        return remedy_for_generated(code);
    if (cut->stop == STOP_OVERLOAD)
        return string_format("%s, or %s", sample_less(profile), stop_remedy(cut->stop));
    const char *remedy = remedy_for_stop(profile, cut->stop);
    return remedy ? string_copy(remedy) : NULL;
}

char *remedy_explain_loss(const struct profile *profile, enum loss_cause cause)
{
    static const char *const before_rate[LOSS_CAUSE_COUNT] = {[LOSS_RING] =
                                                                  "; raise -m (and ulimit -l), or ",
                                                              [LOSS_QUEUE] = "; ",
                                                              [LOSS_HARDWARE] = "; ",
                                                              [LOSS_THROTTLE] = "; "};
    return string_format("%s%s%s", loss_explanation(cause, profile->losses[cause]),
                         before_rate[cause] ?: "", before_rate[cause] ? sample_less(profile) : "");
}

const char *remedy_for_uncaught_waits(const struct profile *profile)
{
    return profile_number(profile, "kernel_allowed", false)
               ? "record for longer, and from before threads block; if samples were lost, raise -m"
               : stop_remedy(STOP_NOT_CAUGHT);
}
