#include "report/tally.h"

#include "base/text.h"
#include "profile/fields.h"

#include <linux/perf_event.h>

static void split_further(struct tally *tally, const struct sample *sample, struct owner *owner)
{
    if (tally->split & (SPLIT_CMDLINE | SPLIT_TREE_PROCESS)) {
        const struct process_title *title = process_tree_title(&tally->processes, sample);
        owner->cmdline = tally->split & SPLIT_CMDLINE ? title->text : 0;
        owner->process = tally->split & SPLIT_TREE_PROCESS ? title->process : 0;
    }
    for (size_t i = 0; tally->split & SPLIT_FIELDS && i < MAX_SPLIT_FIELDS && tally->field_names[i];
         i++) {
        const struct sample_field *field =
            field_find(tally->profile, sample, tally->field_names[i]);
        owner->fields[i] = field ? row_set_intern(&tally->field_values, *field) + 1 : 0;
    }
}

const struct sample_field *tally_field(const struct tally *tally, const struct owner *owner,
                                       size_t index)
{
    return owner->fields[index] ? &tally->field_values.items[owner->fields[index] - 1] : NULL;
}

struct weight weight_of_sample(const struct profile *profile, const struct sample *sample)
{
    struct weight weight = {.samples = sample_count(sample), .period = sample->period};
    if (UNLIKELY(sample->field_count) && profile->events.items[sample->event].flags & EVENT_HEAP) {
        double error = heap_sample_number(profile, sample, FIELD_ERROR);
        weight.allocations = heap_sample_number(profile, sample, FIELD_ALLOCATIONS);
        weight.variance = error * error;
    }
    return weight;
}

uint32_t tally_add(struct tally *tally, const struct sample *sample)
{
    const struct thread *thread = &tally->profile->threads.items[sample->thread];
    unsigned split = tally->split;
    struct owner owner = {.pid = split & SPLIT_PID ? thread->pid : 0,
                          .tid = split & SPLIT_TID ? thread->tid : 0,
                          .comm = split & SPLIT_COMM ? thread->comm : 0,
                          .process_name = split & SPLIT_PROCESS_NAME ? thread->process_name : 0};
    if (UNLIKELY(split >= SPLIT_CMDLINE))
        split_further(tally, sample, &owner);
    struct tally_key key = {.stack = sample->stack,
                            .owner = row_set_intern(&tally->owners, owner),
                            .event = sample->event,
                            .stop = sample->stop};
    uint32_t index = row_set_intern(&tally->keys, key);
    weight_add(vector_at(&tally->weights, index), weight_of_sample(tally->profile, sample));
    return index;
}

static void add_from_sink(void *tally, const struct sample *sample)
{
    tally_add(tally, sample);
}

static void add_change(void *tally, const struct change *change)
{
    process_tree_add_change(&((struct tally *)tally)->processes, change);
}

struct sink tally_sink(struct tally *tally)
{
    tally->processes.profile = tally->profile;
    bool needs_changes = tally->split & (SPLIT_CMDLINE | SPLIT_TREE_PROCESS);
    return (struct sink){
        .context = tally, .sample = add_from_sink, .change = needs_changes ? add_change : NULL};
}

void tally_deinit(struct tally *tally)
{
    row_set_free(&tally->keys);
    vector_free(&tally->weights);
    row_set_free(&tally->owners);
    row_set_free(&tally->field_values);
    process_tree_deinit(&tally->processes);
}

/* cpu_core/cycles/ and cpu_atom/cycles/ are both cycles. Only hardware has such twins. */
static char *name_without_core_type(const struct profile *profile, const struct event *event)
{
    const char *name = profile_text(profile, event->name);
    const char *open = strchr(name, '/'), *close = strrchr(name, '/');
    if (event->type == PERF_TYPE_SOFTWARE || event->type == PERF_TYPE_TRACEPOINT ||
        event->type == PERF_TYPE_BREAKPOINT || open == close ||
        !(text_starts_with(name, "cpu_") || text_starts_with(name, "armv")))
        return string_copy(name);
    return string_format("%.*s%s%s", (int)(close - open - 1), open + 1, close[1] ? ":" : "",
                         close + 1);
}

bool measure_equals(const struct measure *a, const struct measure *b)
{
    return a->unit == b->unit && a->has_off_cpu == b->has_off_cpu && strcmp(a->name, b->name) == 0;
}

/* The one to which an event belongs, which would be @p alone by itself. */
static struct measure *measure_for(struct measures *measures, struct measure alone, bool joins_time)
{
    vector_each (measure, measures) {
        if (measure_equals(measure, &alone))
            return measure;
        if (joins_time && alone.unit == UNIT_NANOSECONDS && measure->unit == UNIT_NANOSECONDS) {
            OWNED_MEMORY char *old = measure->name;
            measure->name = string_format("%s + %s", old, alone.name);
            measure->has_on_cpu |= alone.has_on_cpu;
            measure->has_off_cpu |= alone.has_off_cpu;
            measure->is_preempted &= alone.is_preempted;
            return measure;
        }
    }
    alone.name = string_copy(alone.name);
    vector_push(measures, alone);
    return &measures->items[measures->count - 1];
}

static struct measures list_measures(const struct tally *tally, bool joins_time, bool keeps_empty)
{
    OWNED_VECTOR VECTOR(struct weight) by_event = {0};
    for (size_t i = 0; i < tally->keys.count; i++)
        weight_add(vector_at(&by_event, tally->keys.items[i].event), tally->weights.items[i]);
    struct measures measures = {0};
    for (event_id id = 0; id < tally->profile->events.count; id++) {
        const struct event *event = &tally->profile->events.items[id];
        bool takes_samples = id && !(event->flags & EVENT_FOLLOWER) && !event_is_bookkeeping(event);
        if (!vector_at(&by_event, id)->samples && !(keeps_empty && takes_samples))
            continue;
        OWNED_MEMORY char *name = name_without_core_type(tally->profile, event);
        struct measure alone = {.name = name,
                                .unit = event_unit(event),
                                .has_on_cpu = !(event->flags & EVENT_OFF_CPU),
                                .has_off_cpu = (event->flags & EVENT_OFF_CPU) != 0,
                                .is_preempted = (event->flags & EVENT_PREEMPTED) != 0,
                                .heap_kind = event_heap_kind(event),
                                .is_unnamed = (event->flags & EVENT_UNNAMED) != 0};
        struct measure *measure = measure_for(&measures, alone, joins_time);
        vector_push(&measure->events, id);
        weight_add(&measure->total, by_event.items[id]);
    }
    return measures;
}

struct measures tally_measures(const struct tally *tally, bool joins_time)
{
    return list_measures(tally, joins_time, false);
}

struct measures tally_all_measures(const struct tally *tally)
{
    return list_measures(tally, false, true);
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
