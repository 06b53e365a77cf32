#include "session/sorter.h"

#include "base/sort.h"

void sorter_add_sample(struct sorter *sorter, const struct sample *sample)
{
    vector_push(&sorter->samples,
                (struct held_sample){.sample = *sample, .first_field = sorter->fields.count});
    for (size_t i = 0; i < sample->field_count; i++)
        vector_push(&sorter->fields, sample->fields[i]);
}

void sorter_drain(struct sorter *sorter, const struct sink *sink)
{
    if (sorter->changes.count)
        sort_by_leading_key(sorter->changes.items, sorter->changes.count, sizeof(struct change));
    vector_each (change, &sorter->changes)
        sink->change(sink->context, change);
    if (sorter->samples.count)
        sort_by_leading_key(sorter->samples.items, sorter->samples.count,
                            sizeof(struct held_sample));
    vector_each (held, &sorter->samples) {
        if (held->sample.field_count)
            held->sample.fields = sorter->fields.items + held->first_field;
        sink->sample(sink->context, &held->sample);
    }
    sorter->changes.count = sorter->samples.count = sorter->fields.count = 0;
}

void sorter_deinit(struct sorter *sorter)
{
    vector_free(&sorter->samples);
    vector_free(&sorter->fields);
    vector_free(&sorter->changes);
}
