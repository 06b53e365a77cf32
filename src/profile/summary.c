#include "profile/summary.h"

#include "profile/heap_events.h"
#include "profile/perf_event.h"
#include "profile/wait.h"

/* Only some causes are the outermost frame's doing. For the others it is 0. */
static frame_id blamed_frame(const struct profile *profile, const struct sample *sample)
{
    if (sample->stop == STOP_COPY_ENDED || sample->stop == STOP_OVERLOAD ||
        sample->stop == STOP_NO_USER_STACK)
        return 0;
    const struct stack *outermost = &profile->stacks.items[sample->stack];
    while (outermost->caller &&
           !(profile->frames.items[profile->stacks.items[outermost->caller].frame].flags &
             FRAME_BEYOND_CUT))
        outermost = &profile->stacks.items[outermost->caller];
    return outermost->frame;
}

static struct frame_samples *samples_at(struct summary *summary, frame_id frame,
                                        const struct sample *sample)
{
    struct frame_samples *samples = vector_at(&summary->by_frame, frame);
    samples->thread = sample->thread;
    return samples;
}

static void add_leaf(struct summary *summary, const struct profile *profile,
                     const struct sample *sample)
{
    const struct stack *stacks = profile->stacks.items;
    samples_at(summary, stacks[sample->stack].frame, sample)->leaf += sample_count(sample);
    while (!summary->has_managed_code && summary->known_modules < profile->modules.count)
        summary->has_managed_code =
            module_runtime(&profile->modules.items[summary->known_modules++]);
    stack_id id = summary->has_managed_code ? sample->stack : 0;
    while (id && !module_runtime(profile_module(profile, stacks[id].frame)))
        id = stacks[id].caller;
    if (!id)
        return;
    samples_at(summary, stacks[sample->stack].frame, sample)->called += sample_count(sample);
    samples_at(summary, stacks[id].frame, sample)->managed += sample_count(sample);
}

/* Hits of a probe and ticks of a clock do not add up, so the others count only without one. */
static bool admit_leaf(struct summary *summary, const struct event *event)
{
    if (!event_stands_for_cpu_time(event))
        return !summary->has_cpu_time && !(event->flags & EVENT_OFF_CPU);
    if (UNLIKELY(!summary->has_cpu_time))
        vector_each (samples, &summary->by_frame)
            samples->leaf = samples->called = samples->managed = 0;
    summary->has_cpu_time = true;
    return true;
}

void summary_add(struct summary *summary, const struct profile *profile,
                 const struct sample *sample)
{
    if (UNLIKELY(event_is_bookkeeping(&profile->events.items[sample->event])))
        return;
    uint64_t count = sample_count(sample);
    summary->first_ns =
        summary->samples ? MIN(summary->first_ns, sample->time_ns) : sample->time_ns;
    summary->last_ns = MAX(summary->last_ns, sample->time_ns);
    summary->samples += count;
    summary->stops[sample->stop] += count;
    struct event_total *total = vector_at(&summary->by_event, sample->event);
    total->samples += count;
    total->period += sample->period;
    if (admit_leaf(summary, &profile->events.items[sample->event]))
        add_leaf(summary, profile, sample);
    if (event_is_blocked_time(&profile->events.items[sample->event])) {
        summary->blocked_ns += sample->period;
        summary->uncaught_ns += sample->stop == STOP_NOT_CAUGHT ? sample->period : 0;
    }
    if (sample->thread && sample->thread != summary->last_thread)
        map_set(&summary->pids, (uint32_t)profile->threads.items[sample->thread].pid, true);
    summary->last_thread = sample->thread;
    if (!stop_is_cut(sample->stop))
        return;
    summary->has_symfs = profile->has_symfs;
    frame_id blamed = blamed_frame(profile, sample);
    string_id module = strings_intern(&summary->modules,
                                      profile_text(profile, profile_module(profile, blamed)->path));
    *vector_at(&summary->are_generated, module) =
        module_is_generated(profile_module(profile, blamed)) ||
        module_runtime(profile_module(profile, blamed));
    if (sample->stop == STOP_NO_UNWIND_INFO)
        samples_at(summary, blamed, sample)->cut += count;
    uint64_t key = map_key(sample->stop, module);
    map_set(&summary->cuts, key, map_get(&summary->cuts, key) + count);
}

uint64_t summary_event_samples(const struct summary *summary, event_id event)
{
    return event < summary->by_event.count ? summary->by_event.items[event].samples : 0;
}

uint64_t summary_wanted_stacks(const struct summary *summary)
{
    uint64_t wanted =
        summary->samples - summary->stops[STOP_NOT_REQUESTED] - summary->stops[STOP_OUT_OF_SCOPE];
    return wanted == summary->stops[STOP_UNKNOWN] ? 0 : wanted;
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
                                 .is_generated = summary->are_generated.items[(uint32_t)entry->key],
                                 .samples = entry->value,
                                 .has_symfs = summary->has_symfs});
    vector_sort(&cuts, compare_cuts);
    return cuts;
}

void summary_end_segment(struct summary *summary)
{
    map_deinit(&summary->pids);
    vector_free(&summary->by_frame);
    summary->last_thread = summary->known_modules = 0;
    summary->has_managed_code = false;
}

void summary_deinit(struct summary *summary)
{
    summary_end_segment(summary);
    vector_free(&summary->by_event);
    map_deinit(&summary->cuts);
    strings_deinit(&summary->modules);
    vector_free(&summary->are_generated);
}
