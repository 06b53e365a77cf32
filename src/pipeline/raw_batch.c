#include "pipeline/raw_batch.h"

struct raw_sample *raw_batch_add_sample(struct raw_batch *batch, const struct sample *sample)
{
    struct raw_sample *raw = &batch->samples[batch->sample_count++];
    raw->sample = *sample;
    raw->wants_stack = raw->is_wait = false;
    return raw;
}

void raw_batch_add_change(struct raw_batch *batch, struct raw_change change)
{
    change.samples_before = batch->sample_count;
    vector_push(&batch->changes, change);
}

void raw_batch_clear(struct raw_batch *batch)
{
    for (size_t i = 0; i < batch->sample_count; i++)
        maps_deinit(&batch->samples[i].maps);
    batch->sample_count = batch->changes.count = 0;
}

void raw_batch_deinit(struct raw_batch *batch)
{
    raw_batch_clear(batch);
    for (size_t i = 0; i < BATCH_SAMPLES; i++) {
        buffer_deinit(&batch->samples[i].parts);
        buffer_deinit(&batch->samples[i].code);
        vector_free(&batch->samples[i].mixed);
        unwound_deinit(&batch->samples[i].user);
    }
    vector_free(&batch->changes);
}

void raw_sample_want_stack(struct raw_sample *raw, const struct record *record,
                           const struct maps *maps)
{
    struct span chain = record->parts[PART_CHAIN], registers = record->parts[PART_REGISTERS];
    raw->wants_stack = true;
    raw->record = *record;
    raw->parts.count = raw->code.count = raw->mixed.count = 0;
    buffer_put(&raw->parts, chain.bytes, chain.size);
    buffer_put(&raw->parts, registers.bytes, registers.size);
    raw->record.parts[PART_CHAIN] = span_slice(buffer_span(&raw->parts), 0, chain.size);
    raw->record.parts[PART_REGISTERS] = span_from(buffer_span(&raw->parts), chain.size);
    raw->record.parts[PART_COUNTERS] = (struct span){0};
    maps_copy(&raw->maps, maps);
}
