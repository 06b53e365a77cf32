#include "reach/recording.h"

#include "base/text.h"
#include "import/perf_data.h"
#include "profile/reader.h"
#include "reach/identity.h"

#include <xxhash.h>

struct collector {
    const struct profile *profile;
    VECTOR(bool) seen_stacks, seen_frames;
    uint64_t samples;
    VECTOR(uint64_t) samples_by_leaf_module;
};

static void take_sample(void *context, const struct sample *sample)
{
    struct collector *collector = context;
    const struct stack *stacks = collector->profile->stacks.items;
    collector->samples += sample_count(sample);
    /* As under the library, time in the kernel counts for the code that entered it. */
    stack_id user = sample->stack;
    while (user && profile_frame_kind(collector->profile, stacks[user].frame) == FRAME_KERNEL)
        user = stacks[user].caller;
    module_id leaf = profile_function(collector->profile, stacks[user].frame)->module;
    *vector_at(&collector->samples_by_leaf_module, leaf) += sample_count(sample);
    for (stack_id at = sample->stack; at && !*vector_at(&collector->seen_stacks, at);
         at = stacks[at].caller) {
        collector->seen_stacks.items[at] = true;
        *vector_at(&collector->seen_frames, stacks[at].frame) = true;
    }
}

static void collector_deinit(struct collector *collector)
{
    vector_free(&collector->seen_stacks);
    vector_free(&collector->seen_frames);
    vector_free(&collector->samples_by_leaf_module);
}

/* False for the kernel, code made at run time, and files whose addresses or build are unknown. */
static bool identify(const struct reach_inputs *inputs, const struct profile *profile,
                     const struct module *module, struct reach_identity *out)
{
    if ((module->kind != BINARY_FILE && module->kind != BINARY_VDSO) ||
        (module->flags & MODULE_FILE_OFFSETS))
        return false;
    struct build_id id = build_id_parse(profile_text(profile, module->build_id));
    if (id.size || !module->code_hash) {
        *out = (struct reach_identity){
            .machine = module->machine, .kind = REACH_ID_BUILD_ID, .id = id};
        return id.size;
    }
    /* Dumps hash code in another way, so only the file itself can tell that both mean it. */
    *out = reach_identity_from_hash(module->machine, REACH_ID_TEXT_HASH, module->code_hash);
    struct binary *binary =
        reach_identity_find(out, profile_text(profile, module->path), inputs->store);
    if (binary)
        *out = reach_identity_of(binary->image);
    return true;
}

static run_number add_run(struct coverage *coverage, const struct collector *collector,
                          struct span bytes, const char *path)
{
    enum { IDENTIFYING_BYTES = 1 << 20 };
    struct reach_run run = {.id = XXH3_64bits(bytes.bytes, MIN(bytes.size, IDENTIFYING_BYTES)),
                            .samples = collector->samples,
                            .source = REACH_FROM_RECORDING,
                            .name = strings_intern(&coverage->strings, text_file_name(path))};
    run.started_wall_ns = profile_number(collector->profile, "start_wall_ns", 0);
    for (size_t i = 0; i < collector->samples_by_leaf_module.count; i++) {
        enum binary_kind kind = collector->profile->modules.items[i].kind;
        if (kind != BINARY_FILE && kind != BINARY_VDSO)
            run.unplaced += collector->samples_by_leaf_module.items[i];
    }
    return coverage_add_run(coverage, run);
}

static void add_frames(const struct reach_inputs *inputs, const struct collector *collector,
                       run_number run)
{
    const struct profile *profile = collector->profile;
    /* For each of the profile's modules: the coverage's index plus one, or 0. */
    OWNED_MEMORY uint32_t *numbers = memory_new(profile->modules.count, sizeof *numbers);
    for (size_t i = 0; i < profile->modules.count; i++) {
        const struct module *module = &profile->modules.items[i];
        struct reach_identity identity;
        if (!identify(inputs, profile, module, &identity))
            continue;
        numbers[i] = 1 + coverage_add_module(inputs->coverage, &identity,
                                             profile_text(profile, module->path));
        coverage_visit(inputs->coverage, run, numbers[i] - 1, false);
    }
    for (frame_id frame = 1; frame < collector->seen_frames.count; frame++) {
        uint32_t number = numbers[profile_function(profile, frame)->module];
        if (!number || !collector->seen_frames.items[frame])
            continue;
        struct visit visit = coverage_visit(inputs->coverage, run, number - 1, false);
        visit_add_sampled(&visit, profile_address(profile, frame));
    }
}

struct error *reach_add_recording(const struct reach_inputs *inputs, const struct mapped_file *file,
                                  const char *path)
{
    SCOPED(profile) struct profile profile;
    profile_init(&profile);
    SCOPED(collector) struct collector collector = {.profile = &profile};
    struct sink sink = {.context = &collector, .sample = take_sample};
    struct name_settings names = {.symfs = inputs->symfs};
    if (file->span.size && recording_recognise(file->span))
        TRY(recording_read(file, path, &profile, &sink));
    else if (perf_data_recognise(file->span))
        TRY(perf_data_read(file, path, &names, &profile, &sink));
    else
        return error_new("%s is not a reach dump, a Sonde recording or a perf.data", path);
    if (profile.damage) {
        OWNED(error) struct error *damage = error_new("%s", profile.damage);
        inputs->warn(damage);
    } else if (profile.interrupted) {
        OWNED(error) struct error *cut = error_new("%s was interrupted: its end is missing", path);
        inputs->warn(cut);
    }
    add_frames(inputs, &collector, add_run(inputs->coverage, &collector, file->span, path));
    return NULL;
}
