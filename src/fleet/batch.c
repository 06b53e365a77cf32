#include "fleet/batch.h"

#include "base/clock.h"
#include "profile/heap_ledger.h"
#include "profile/names.h"
#include "profile/reader.h"
#include "profile/shaper.h"

#include <xxhash.h>

struct builder {
    struct batch *batch;
    struct shaper shaper;
    struct heap_ledger heap;
    struct names *names;              /* NULL unless the batch has lines */
    VECTOR(stack_id) function_stacks; /* by stack id; 0 until known */
    VECTOR(stack_id) pending;
    size_t known_properties;
    uint64_t wall_offset_ns, shard_count, shard_chosen;
};

static void builder_deinit(struct builder *builder)
{
    shaper_deinit(&builder->shaper);
    heap_ledger_deinit(&builder->heap);
    names_destroy(builder->names);
    vector_free(&builder->function_stacks);
    vector_free(&builder->pending);
}

static void read_properties(struct builder *builder)
{
    const struct profile *profile = &builder->batch->profile;
    builder->known_properties = profile->properties.count;
    builder->wall_offset_ns =
        profile_number(profile, "start_wall_ns", 0) - profile_number(profile, "start_ns", 0);
    builder->shard_count = MIN(profile_number(profile, "shard_count", 0), UINT32_MAX);
    builder->shard_chosen = profile_number(profile, "shard_chosen", 0);
}

/* A named function is one and the same in every build, wherever it lies. */
static struct function portable_function(struct profile *profile, frame_id frame)
{
    struct function function = *profile_function(profile, frame);
    const struct module *known = &profile->modules.items[function.module];
    struct module module = {.path = known->path, .kind = known->kind};
    function.module = row_set_intern(&profile->modules, module);
    function.start = function.symbol ? 0 : function.start;
    function.position = function.first_line = 0;
    if (function.namesakes < 2)
        function.file = function.ordinal = function.siblings = function.namesakes = 0;
    return function;
}

static stack_id add_call(struct profile *profile, stack_id caller, struct function function,
                         bool is_inlined)
{
    struct frame frame = {.function = row_set_intern(&profile->functions, function),
                          .flags = is_inlined ? FRAME_INLINED : 0};
    return profile_intern_stack(
        profile,
        (struct stack){.caller = caller, .frame = row_set_intern(&profile->frames, frame)});
}

/* The server has no binaries, so each inlined call becomes a frame that bears its name and line. */
static stack_id add_lines(struct builder *builder, stack_id caller, frame_id frame)
{
    struct profile *profile = &builder->batch->profile;
    const struct locations *locations = names_of(builder->names, frame);
    struct function outermost = portable_function(profile, frame);
    for (size_t i = locations->count; i--;) {
        const struct location *location = &locations->items[i];
        struct function function = outermost;
        string_id name = names_routine(builder->names, location->routine)->name;
        if (name && (i + 1 < locations->count || !outermost.symbol))
            function = (struct function){.module = outermost.module, .symbol = name};
        if (location->file) {
            OWNED_MEMORY char *position =
                string_format("%s:%u", profile_text(profile, location->file), location->line);
            function.position = profile_intern(profile, position);
        }
        caller = add_call(profile, caller, function, location->is_inlined);
    }
    return caller;
}

static stack_id function_stack(struct builder *builder, stack_id id)
{
    struct profile *profile = &builder->batch->profile;
    for (; id && !*vector_at(&builder->function_stacks, id); id = profile->stacks.items[id].caller)
        vector_push(&builder->pending, id);
    stack_id result = *vector_at(&builder->function_stacks, id);
    while (builder->pending.count) {
        id = builder->pending.items[--builder->pending.count];
        frame_id frame = profile->stacks.items[id].frame;
        result = builder->function_stacks.items[id] =
            builder->names ? add_lines(builder, result, frame)
                           : add_call(profile, result, portable_function(profile, frame), false);
    }
    return result;
}

/*
 * A process is in the drawn shard with a chance of 1 in N, and then stands for N. One that got its
 * stacks by another rule must stand for none otherwise, or it would count twice.
 */
static uint32_t weight_of(const struct builder *builder, int32_t pid)
{
    if (builder->shard_count < 2)
        return 1;
    return (uint32_t)pid % builder->shard_count == builder->shard_chosen ? builder->shard_count : 0;
}

static void add_sample(void *context, const struct sample *sample)
{
    struct builder *builder = context;
    struct batch *batch = builder->batch;
    uint64_t position = batch->file_samples++;
    if (position < batch->first || position >= batch->end)
        return;
    if (builder->known_properties != batch->profile.properties.count)
        read_properties(builder);
    uint64_t wall_ns = sample->time_ns + builder->wall_offset_ns;
    batch->first_wall_ns = batch->first_wall_ns ? batch->first_wall_ns : wall_ns;

    struct thread thread = batch->profile.threads.items[sample->thread];
    uint32_t weight = weight_of(builder, thread.pid);
    if (!weight && sample->stop == STOP_OUT_OF_SCOPE)
        return;
    thread.tid = -1;
    struct batch_key key = {.time =
                                wall_ns / NS_PER_SECOND / BATCH_STEP_SECONDS * BATCH_STEP_SECONDS,
                            .event = sample->event,
                            .thread = row_set_intern(&batch->profile.threads, thread),
                            .stop = sample->stop};
    key.stack = function_stack(builder, shaper_shape(&builder->shaper, sample->stack));
    struct batch_counts *counts = vector_at(&batch->counts, row_set_intern(&batch->keys, key));
    *counts = (struct batch_counts){.samples = counts->samples + sample_count(sample),
                                    .period = counts->period + sample->period,
                                    .weight = weight};
}

static void take_sample(void *context, const struct sample *sample)
{
    struct builder *builder = context;
    if (builder->batch->profile.events.items[sample->event].flags & EVENT_HEAP)
        heap_ledger_add(&builder->heap, sample,
                        &(struct sink){.context = builder, .sample = add_sample});
    else
        add_sample(builder, sample);
}

static void finish_heap(struct builder *builder)
{
    heap_ledger_finish(&builder->heap, &(struct sink){.context = builder, .sample = add_sample});
}

static void take_change(void *builder, const struct change *change)
{
    if (change->kind == CHANGE_RUN)
        finish_heap(builder);
}

static void forget_samples(struct batch *batch)
{
    profile_deinit(&batch->profile);
    row_set_free(&batch->keys);
    vector_free(&batch->counts);
    batch->file_samples = batch->first_wall_ns = 0;
}

static struct error *add_up(struct batch *batch, uint64_t first, uint64_t end)
{
    profile_init(&batch->profile);
    batch->first = first;
    batch->end = end;
    SCOPED(builder)
    struct builder builder = {
        .batch = batch,
        .heap = {.profile = &batch->profile, .end_ns = UINT64_MAX},
        .shaper = {.profile = &batch->profile, .hidden_flags = FRAME_INTERPRETER}};
    if (batch->has_lines)
        builder.names = names_create(
            &batch->profile, &(struct name_settings){.symfs = batch->symfs, .no_demangle = true});
    TRY(recording_read(
        &batch->file, batch->path, &batch->profile,
        &(struct sink){.context = &builder, .sample = take_sample, .change = take_change}));
    /* The file may grow, and a server could not take back what was live in its prefix. */
    if (!batch->profile.interrupted)
        finish_heap(&builder);
    /* A batch keeps no fields, so these go on as plain bytes, without counts of allocations. */
    vector_each (event, &batch->profile.events)
        if (!event_is_bookkeeping(event))
            event->flags &= ~EVENT_HEAP;
    batch->end = MIN(end, batch->file_samples);
    return batch->profile.damage ? error_new("%s", batch->profile.damage) : NULL;
}

struct error *batch_init(struct batch *batch, const char *path,
                         const struct batch_settings *settings)
{
    *batch =
        (struct batch){.path = path, .symfs = settings->symfs, .has_lines = settings->wants_lines};
    TRY(mapped_file_open(&batch->file, path));
    if (!recording_recognise(batch->file.span))
        return error_new(
            "%s is not a Sonde recording, and only those say when and where they were made", path);
    TRY(add_up(batch, 0, UINT64_MAX));
    const char *own_host = profile_property(&batch->profile, "host") ?: "";
    batch->id = XXH3_64bits_withSeed(own_host, strlen(own_host), batch->first_wall_ns) ^
                hash_mix(profile_number(&batch->profile, "start_wall_ns", 0));
    return error_wrap(label_set_init(&batch->series, &batch->profile, &settings->labels), "%s",
                      path);
}

struct error *batch_select(struct batch *batch, uint64_t first, uint64_t end, bool has_lines)
{
    if (first == batch->first && end == batch->end && has_lines == batch->has_lines)
        return NULL;
    batch->has_lines = has_lines;
    forget_samples(batch);
    return add_up(batch, first, end);
}

void batch_deinit(struct batch *batch)
{
    forget_samples(batch);
    mapped_file_deinit(&batch->file);
    label_set_deinit(&batch->series);
}
