#include "profile/summary.h"

/* Only some causes are the outermost frame's doing. For the others it is 0. */
static frame_id blamed_frame(const struct profile *profile, const struct sample *sample)
{
    if (sample->stop == STOP_COPY_ENDED || sample->stop == STOP_OVERLOAD ||
        sample->stop == STOP_NO_USER_STACK)
        return 0;
    const struct stack *outermost = &profile->stacks.items[sample->stack];
    while (outermost->caller)
        outermost = &profile->stacks.items[outermost->caller];
    return outermost->frame;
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
    summary->has_symfs = profile->has_symfs;
    frame_id blamed = blamed_frame(profile, sample);
    string_id module = strings_intern(&summary->modules,
                                      profile_text(profile, profile_module(profile, blamed)->path));
    *vector_at(&summary->kinds, module) = profile_frame_kind(profile, blamed);
    uint64_t key = map_key(sample->stop, module);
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
        vector_push(&cuts,
                    (struct cut){.stop = entry->key >> 32,
                                 .module = strings_get(&summary->modules, (uint32_t)entry->key),
                                 .kind = summary->kinds.items[(uint32_t)entry->key],
                                 .samples = entry->value,
                                 .has_symfs = summary->has_symfs});
    vector_sort(&cuts, compare_cuts);
    return cuts;
}

void summary_deinit(struct summary *summary)
{
    vector_free(&summary->samples_by_event);
    map_deinit(&summary->pids);
    map_deinit(&summary->cuts);
    strings_deinit(&summary->modules);
    vector_free(&summary->kinds);
}

const char *cut_remedy(const struct cut *cut)
{
    if (cut->stop == STOP_NO_UNWIND_INFO && cut->kind == FRAME_RUNTIME)
        return "this code is made at run time; have its compiler keep frame pointers (Java: "
               "-XX:+PreserveFramePointer)";
    if (cut->stop == STOP_NO_BINARY && cut->has_symfs)
        return "the symfs lacks the build that was sampled; add it, and keep it readable while it "
               "runs";
    return stop_remedy(cut->stop);
}
