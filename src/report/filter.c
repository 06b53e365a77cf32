#include "report/filter.h"

enum verdict { UNDECIDED, ACCEPTED, REJECTED };

void filter_settings_deinit(struct filter_settings *settings)
{
    vector_free(&settings->events);
    vector_free(&settings->comms);
    vector_free(&settings->modules);
    vector_free(&settings->symbols);
    vector_free(&settings->pids);
    vector_free(&settings->tids);
    vector_free(&settings->cpus);
    vector_free(&settings->spans);
    shape_settings_deinit(&settings->shape);
    vector_free(&settings->times.by_clock);
    vector_free(&settings->times.elapsed);
}

void filter_deinit(struct filter *filter)
{
    vector_free(&filter->by_event);
    vector_free(&filter->by_thread);
    vector_free(&filter->by_module);
    vector_free(&filter->by_stack);
    vector_free(&filter->by_routine);
}

static bool is_listed(const int32_t *ids, size_t count, int32_t id)
{
    for (size_t i = 0; i < count; i++)
        if (ids[i] == id)
            return true;
    return !count;
}

bool filter_settings_accept_pid(const struct filter_settings *settings, int32_t pid)
{
    return is_listed(settings->pids.items, settings->pids.count, pid);
}

/* Each event, thread, module and function is judged once. */
#define REMEMBERED(verdicts, id, test)                                                             \
    ({                                                                                             \
        uint8_t *verdict_ = vector_at(verdicts, id);                                               \
        if (*verdict_ == UNDECIDED)                                                                \
            *verdict_ = (test) ? ACCEPTED : REJECTED;                                              \
        *verdict_ == ACCEPTED;                                                                     \
    })

bool filter_accepts_thread(const struct filter *filter, const struct thread *thread)
{
    const struct filter_settings *settings = filter->settings;
    return filter_settings_accept_pid(settings, thread->pid) &&
           is_listed(settings->tids.items, settings->tids.count, thread->tid) &&
           patterns_admit(&settings->comms, pattern_matches,
                          profile_text(filter->profile, thread->comm));
}

static bool accepts_routine(const struct filter *filter, routine_id routine)
{
    vector_each (pattern, &filter->settings->symbols)
        if (pattern_matches_routine(*pattern, filter->names, routine))
            return true;
    return false;
}

static bool accepts_frame(struct filter *filter, frame_id frame)
{
    const struct locations *locations = names_of(filter->names, frame);
    for (size_t i = 0; i < locations->count; i++) {
        routine_id routine = locations->items[i].routine;
        string_id part = locations->items[i].part;
        if (REMEMBERED(&filter->by_routine, routine, accepts_routine(filter, routine)) ||
            (part && patterns_admit(&filter->settings->symbols, pattern_matches_function,
                                    profile_text(filter->profile, part))))
            return true;
    }
    return false;
}

/* In the order of ids, so that a caller is always judged before its callees. */
static bool accepts_stack(struct filter *filter, stack_id id)
{
    while (filter->by_stack.count <= id) {
        struct stack stack = filter->profile->stacks.items[filter->by_stack.count];
        vector_push(&filter->by_stack,
                    filter->by_stack.count && (filter->by_stack.items[stack.caller] ||
                                               accepts_frame(filter, stack.frame)));
    }
    return filter->by_stack.items[id];
}

static bool accepts_leaf(struct filter *filter, stack_id stack)
{
    const struct profile *profile = filter->profile;
    module_id module = profile_function(profile, profile->stacks.items[stack].frame)->module;
    return REMEMBERED(&filter->by_module, module,
                      patterns_admit(&filter->settings->modules, pattern_matches_path,
                                     profile_text(profile, profile->modules.items[module].path)));
}

bool filter_accepts(struct filter *filter, const struct sample *sample)
{
    const struct filter_settings *settings = filter->settings;
    const struct profile *profile = filter->profile;
    if (!is_listed(settings->cpus.items, settings->cpus.count, sample->cpu))
        return false;
    if (!REMEMBERED(
            &filter->by_event, sample->event,
            patterns_admit(&settings->events, pattern_matches_event,
                           profile_text(profile, profile->events.items[sample->event].name))))
        return false;
    return REMEMBERED(&filter->by_thread, sample->thread,
                      filter_accepts_thread(filter, &profile->threads.items[sample->thread])) &&
           (!settings->modules.count || accepts_leaf(filter, sample->stack)) &&
           (!settings->symbols.count || accepts_stack(filter, sample->stack));
}
