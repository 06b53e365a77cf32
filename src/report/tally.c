#include "report/tally.h"

#include "base/text.h"

void tally_add(struct tally *tally, const struct sample *sample)
{
    const struct thread *thread = &tally->profile->threads.items[sample->thread];
    unsigned split = tally->split;
    struct thread owner = {split & SPLIT_PID ? thread->pid : 0, split & SPLIT_TID ? thread->tid : 0,
                           split & SPLIT_COMM ? thread->comm : 0,
                           split & SPLIT_PROCESS_NAME ? thread->process_name : 0};
    struct tally_key key = {sample->stack, row_set_intern(&tally->owners, owner), sample->event,
                            sample->stop};
    weight_add(vector_at(&tally->weights, row_set_intern(&tally->keys, key)),
               (struct weight){sample_count(sample), sample->period});
}

static void add_from_sink(void *tally, const struct sample *sample)
{
    tally_add(tally, sample);
}

struct sink tally_sink(struct tally *tally)
{
    return (struct sink){tally, add_from_sink};
}

void tally_deinit(struct tally *tally)
{
    row_set_free(&tally->keys);
    vector_free(&tally->weights);
    row_set_free(&tally->owners);
}

/* cpu_core/cycles/ and cpu_atom/cycles/ are both cycles. */
static char *name_without_core_type(const char *name)
{
    const char *open = strchr(name, '/'), *close = strrchr(name, '/');
    if (open == close || !(text_starts_with(name, "cpu_") || text_starts_with(name, "armv")))
        return string_copy(name);
    return string_format("%.*s%s%s", (int)(close - open - 1), open + 1, close[1] ? ":" : "",
                         close + 1);
}

static struct measure *measure_for(struct measures *measures, const char *name, bool counts_time,
                                   bool joins_time)
{
    vector_each (measure, measures) {
        if (strcmp(measure->name, name) == 0)
            return measure;
        if (joins_time && counts_time && measure->counts_time) {
            OWNED_MEMORY char *old = measure->name;
            measure->name = string_format("%s + %s", old, name);
            return measure;
        }
    }
    vector_push(measures, (struct measure){string_copy(name), .counts_time = counts_time});
    return &measures->items[measures->count - 1];
}

struct measures tally_measures(const struct tally *tally, bool joins_time)
{
    OWNED_VECTOR VECTOR(struct weight) by_event = {0};
    for (size_t i = 0; i < tally->keys.count; i++)
        weight_add(vector_at(&by_event, tally->keys.items[i].event), tally->weights.items[i]);
    struct measures measures = {0};
    for (event_id id = 0; id < by_event.count; id++) {
        if (!by_event.items[id].samples)
            continue;
        const struct event *event = &tally->profile->events.items[id];
        OWNED_MEMORY char *name = name_without_core_type(profile_text(tally->profile, event->name));
        struct measure *measure =
            measure_for(&measures, name, event->flags & EVENT_COUNTS_TIME, joins_time);
        vector_push(&measure->events, id);
        weight_add(&measure->total, by_event.items[id]);
        measure->has_off_cpu |= (event->flags & EVENT_OFF_CPU) != 0;
    }
    return measures;
}

bool measure_has(const struct measure *measure, event_id event)
{
    vector_each (member, &measure->events)
        if (*member == event)
            return true;
    return false;
}

void measures_deinit(struct measures *measures)
{
    vector_each (measure, measures) {
        free(measure->name);
        vector_free(&measure->events);
    }
    vector_free(measures);
}
