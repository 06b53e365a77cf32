#include "pipeline/resolve.h"

#include "pipeline/heap_samples.h"

void resolver_deinit(struct resolver *resolver)
{
    symbolizer_deinit(&resolver->symbolizer);
    managed_frames_deinit(&resolver->managed);
    stack_interner_deinit(&resolver->interner);
    wakers_deinit(&resolver->wakers);
    vector_free(&resolver->frames);
}

static void add_kernel_frames(struct resolver *resolver, const struct raw_sample *raw)
{
    const struct record *record = &raw->record;
    struct symbolizer *symbolizer = &resolver->symbolizer;
    struct cursor cursor = cursor_over(raw->kernel_chain);
    if (!cursor.left && record->in_kernel)
        vector_push(&resolver->frames,
                    symbolizer_kernel_address(symbolizer, record->sample.ip, false));
    for (bool is_call = false; cursor.left; is_call = true) {
        uint64_t entry = cursor_u64(&cursor);
        if (entry)
            vector_push(
                &resolver->frames,
                symbolizer_kernel_address(
                    symbolizer, is_call ? record_call_address(record, entry) : entry, is_call));
    }
}

/* The kernel drops the old program, and starts a command's events, before it reports an exec. */
static bool is_dropping_old_program(const struct resolver *resolver, const struct record *record)
{
    if (record->sample.call_graph == CALL_GRAPH_NONE || !record_lacks_user_stack(record))
        return false;
    const struct profile *profile = resolver->symbolizer.profile;
    vector_each (frame, &resolver->frames)
        if (!strcmp(profile_text(profile, profile_function(profile, *frame)->symbol),
                    "begin_new_exec"))
            return true;
    return false;
}

static void add_user_frames(struct resolver *resolver, const struct raw_sample *raw)
{
    struct symbolizer *symbolizer = &resolver->symbolizer;
    if (raw->has_unmapped_leaf)
        vector_push(&resolver->frames, symbolizer_unmapped(symbolizer, raw->unmapped_leaf));
    struct code_context context = {
        .pid = raw->record.pid, .maps = &raw->maps, .time_ns = raw->record.time_ns};
    vector_each (frame, &raw->mixed)
        vector_push(&resolver->frames,
                    managed_frames_name(&resolver->managed, symbolizer, frame, &context));
    size_t count = raw->mixed.count ? 0 : raw->user.sites.count;
    vector_reserve(&resolver->frames, resolver->frames.count + count);
    for (size_t i = 0; i < count; i++)
        resolver->frames.items[resolver->frames.count + i] =
            symbolizer_site(symbolizer, raw->user.sites.items[i], &context);
    resolver->frames.count += count;
}

static void resolve_stack(struct resolver *resolver, struct raw_sample *raw)
{
    resolver->frames.count = 0;
    if (!raw->record.sample.omits_kernel_frames)
        add_kernel_frames(resolver, raw);
    raw->sample.stop = STOP_NO_USER_STACK;
    if (!is_dropping_old_program(resolver, &raw->record)) {
        raw->sample.stop = raw->user.stop;
        add_user_frames(resolver, raw);
    }
    if (UNLIKELY(raw->record.sample.block))
        resolver->frames.count = heap_samples_drop_own_frames(
            resolver->symbolizer.profile, resolver->frames.items, resolver->frames.count);
    raw->sample.stack =
        stack_interner_intern(&resolver->interner, resolver->symbolizer.profile, raw->record.tid,
                              resolver->frames.items, resolver->frames.count);
}

static void resolve_samples(struct resolver *resolver, struct raw_batch *batch, size_t *next,
                            size_t end)
{
    for (; *next < end; ++*next) {
        struct raw_sample *raw = &batch->samples[*next];
        if (raw->wants_stack)
            resolve_stack(resolver, raw);
        if (raw->is_wait &&
            !wakers_finish_sample(&resolver->wakers, resolver->symbolizer.profile, raw))
            continue;
        if (resolver->sink.sample)
            resolver->sink.sample(resolver->sink.context, &raw->sample);
    }
}

static void resolve_change(struct resolver *resolver, struct raw_change *raw)
{
    if (raw->is_loss) {
        profile_add_loss(resolver->symbolizer.profile, &resolver->sink, &raw->loss);
        return;
    }
    if (raw->binary)
        raw->change.module = symbolizer_module(&resolver->symbolizer, raw->binary);
    if (resolver->sink.change)
        resolver->sink.change(resolver->sink.context, &raw->change);
}

void resolver_run(struct resolver *resolver, struct raw_batch *batch)
{
    size_t next = 0;
    vector_each (change, &batch->changes) {
        resolve_samples(resolver, batch, &next, change->samples_before);
        resolve_change(resolver, change);
    }
    resolve_samples(resolver, batch, &next, batch->sample_count);
}
