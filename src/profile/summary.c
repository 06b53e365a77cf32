#include "profile/summary.h"

/* Only some causes are a module's doing. */
static const char *blamed_module(const struct profile *profile, const struct sample *sample)
{
    if (sample->stop == STOP_COPY_ENDED || sample->stop == STOP_OVERLOAD ||
        sample->stop == STOP_NO_USER_STACK)
        return "";
    const struct stack *outermost = &profile->stacks.items[sample->stack];
    while (outermost->caller)
        outermost = &profile->stacks.items[outermost->caller];
    return profile_text(profile, profile_module(profile, outermost->frame)->path);
}

void summary_add(struct summary *summary, const struct profile *profile,
                 const struct sample *sample)
{
    uint64_t count = sample_count(sample);
    summary->first_ns =
        summary->samples ? MIN(summary->first_ns, sample->time_ns) : sample->time_ns;
    summary->last_ns = MAX(summary->last_ns, sample->time_ns);
    summary->samples += count;
    summary->stops[sample->stop] += count;
    *vector_at(&summary->samples_by_event, sample->event) += count;
    if (sample->thread)
        map_set(&summary->pids, (uint32_t)profile->threads.items[sample->thread].pid, true);
    if (!stop_is_cut(sample->stop))
        return;
    uint64_t key =
        map_key(sample->stop, strings_intern(&summary->modules, blamed_module(profile, sample)));
    map_set(&summary->cuts, key, map_get(&summary->cuts, key) + count);
}

uint64_t summary_event_samples(const struct summary *summary, event_id event)
{
    return event < summary->samples_by_event.count ? summary->samples_by_event.items[event] : 0;
}

uint64_t summary_wanted_stacks(const struct summary *summary)
{
    return summary->samples - summary->stops[STOP_NOT_REQUESTED] -
           summary->stops[STOP_OUT_OF_SCOPE] - summary->stops[STOP_UNKNOWN];
}

static int compare_cuts(const void *left, const void *right)
{
    const struct cut *a = left, *b = right;
    if (a->samples != b->samples)
        return COMPARE(b->samples, a->samples);
    return a->stop != b->stop ? COMPARE(a->stop, b->stop) : strcmp(a->module, b->module);
}

cut_list summary_cuts(const struct summary *summary)
{
    cut_list cuts = {0};
    size_t position = 0;
    for (const struct map_entry *entry; (entry = map_next(&summary->cuts, &position));)
        vector_push(&cuts, (struct cut){entry->key >> 32,
                                        strings_get(&summary->modules, (uint32_t)entry->key),
                                        entry->value});
    vector_sort(&cuts, compare_cuts);
    return cuts;
}

void summary_deinit(struct summary *summary)
{
    vector_free(&summary->samples_by_event);
    map_deinit(&summary->pids);
    map_deinit(&summary->cuts);
    strings_deinit(&summary->modules);
}

static bool is_made_at_run_time(const struct profile *profile, const char *path)
{
    vector_each (module, &profile->modules)
        if (module->kind == BINARY_ANONYMOUS &&
            strcmp(profile_text(profile, module->path), path) == 0)
            return true;
    return false;
}

const char *cut_remedy(const struct profile *profile, const struct cut *cut)
{
    if (cut->stop == STOP_NO_UNWIND_INFO && is_made_at_run_time(profile, cut->module))
        return "this code is made at run time; have its compiler keep frame pointers (Java: "
               "-XX:+PreserveFramePointer)";
    return stop_remedy(cut->stop);
}
