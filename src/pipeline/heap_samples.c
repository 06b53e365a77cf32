#include "pipeline/heap_samples.h"

#include "base/text.h"
#include "inprocess/sampler_channel.h"
#include "profile/heap_events.h"

void heap_samples_set_fields(struct profile *profile, const struct record *record,
                             struct raw_sample *raw)
{
    raw->fields[0] = (struct sample_field){.value = record->sample.block,
                                           .name = profile_intern(profile, FIELD_BLOCK)};
    raw->sample.fields = raw->fields;
    raw->sample.field_count = 1;
    if (record->kind == RECORD_SAMPLE)
        raw->fields[raw->sample.field_count++] =
            (struct sample_field){.value = record->sample.block_size,
                                  .name = profile_intern(profile, FIELD_SIZE),
                                  .unit = UNIT_BYTES};
}

void heap_samples_add_stackless(struct profile *profile, const struct record *record,
                                struct raw_batch *batch)
{
    struct thread process = {.pid = record->pid, .tid = record->pid};
    struct raw_sample *raw = raw_batch_add_sample(
        batch, &(struct sample){.time_ns = record->time_ns,
                                .period = record->sample.period,
                                .event = record->event,
                                .thread = row_set_intern(&profile->threads, process),
                                .cpu = -1,
                                .stop = STOP_NOT_REQUESTED});
    if (record->sample.block)
        heap_samples_set_fields(profile, record, raw);
}

/* C++'s `new` and Rust's shims, which only call malloc(). */
static bool is_forwarder(const char *symbol)
{
    /* Newer compilers mangle these. */
    static const char *const shims[] = {"__rdl_", "__rg_alloc", "__rust_alloc", "__rust_realloc"};
    for (size_t i = 0; i < ARRAY_COUNT(shims); i++)
        if (strstr(symbol, shims[i]))
            return true;
    return text_starts_with(symbol, "_Znw") || text_starts_with(symbol, "_Zna");
}

static bool is_mapper(const char *symbol)
{
    return text_starts_with(symbol, "mmap") || strcmp(symbol, "mremap") == 0;
}

size_t heap_samples_drop_own_frames(const struct profile *profile, frame_id *frames, size_t count)
{
    module_id own = count ? profile_function(profile, frames[0])->module : 0;
    if (!strstr(profile_text(profile, profile->modules.items[own].path), HEAP_LIBRARY_STEM))
        return count;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const struct function *function = profile_function(profile, frames[i]);
        const char *symbol = profile_text(profile, function->symbol);
        if (function->module == own ? is_mapper(symbol) : kept || !is_forwarder(symbol))
            frames[kept++] = frames[i];
    }
    return kept ?: count;
}
