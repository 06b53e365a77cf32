#include "export/code_samples.h"

#include "profile/branches.h"
#include "profile/module_files.h"

static void count_key(struct code_samples *samples, struct sighting_key key, uint64_t count,
                      bool is_mispredicted)
{
    struct sighting_count *sum = vector_at(&samples->counts, row_set_intern(&samples->keys, key));
    sum->count += count;
    sum->mispredicted += is_mispredicted;
}

static void add_branches(struct code_samples *samples, const struct sample *sample)
{
    const struct profile *profile = samples->context->profile;
    struct branch branches[SAMPLE_MAX_BRANCHES];
    size_t count = branches_of(profile, sample, branches);
    const struct maps *maps =
        perf_addresses_of_process(&samples->addresses, profile->threads.items[sample->thread].pid);
    struct sighting_key later = {0};
    for (const struct branch *branch = branches; branch < branches + count; branch++) {
        struct sighting_key key = {.from = branch->from,
                                   .to = branch->to,
                                   .event = sample->event,
                                   .kind = SIGHTING_BRANCH};
        key.from_module = perf_addresses_locate(maps, &key.from);
        key.to_module = perf_addresses_locate(maps, &key.to);
        count_key(samples, key, 1, branch->is_mispredicted);
        if (later.from_module && later.from_module == key.to_module)
            count_key(samples,
                      (struct sighting_key){.from = key.to,
                                            .to = later.from,
                                            .from_module = key.to_module,
                                            .to_module = key.to_module,
                                            .event = sample->event,
                                            .kind = SIGHTING_RUN},
                      1, false);
        later = key;
    }
}

/* Only the leaf: how often a caller is on the stack says nothing of how often it called. */
static void add_sample(void *context, const struct sample *sample)
{
    struct code_samples *samples = context;
    const struct profile *profile = samples->context->profile;
    tally_add(&samples->by_event, &(struct sample){.event = sample->event});
    if (sample->field_count)
        add_branches(samples, sample);
    struct stack leaf = profile->stacks.items[sample->stack];
    while (module_runtime(profile_module(profile, leaf.frame)))
        leaf = profile->stacks.items[leaf.caller];
    if (!profile->frames.items[leaf.frame].is_call)
        count_key(
            samples,
            (struct sighting_key){.from = profile_address(profile, leaf.frame),
                                  .from_module = profile_function(profile, leaf.frame)->module,
                                  .event = sample->event,
                                  .kind = SIGHTING_SAMPLE},
            sample_count(sample), false);
}

static void add_change(void *context, const struct change *change)
{
    struct code_samples *samples = context;
    perf_addresses_apply(&samples->addresses, change);
    uint32_t pid = change->pid;
    if (change->kind == CHANGE_MAP && !map_get(&samples->has_program, pid))
        *vector_at(&samples->is_program, change->module) = true;
    if (change->kind == CHANGE_MAP || change->kind == CHANGE_EXEC)
        map_set(&samples->has_program, pid, change->kind == CHANGE_MAP);
    else if (change->kind == CHANGE_FORK)
        map_set(&samples->has_program, pid,
                map_get(&samples->has_program, (uint32_t)change->parent_pid));
}

struct sink code_samples_init(struct code_samples *samples, const struct export_context *context)
{
    *samples = (struct code_samples){.context = context,
                                     .by_event = {.profile = context->profile},
                                     .addresses = {.profile = context->profile}};
    context->profile->wants_branches = true;
    return (struct sink){.context = samples, .sample = add_sample, .change = add_change};
}

static struct error *take_busiest_program(struct code_samples *samples,
                                          const struct measure *measure)
{
    struct profile *profile = samples->context->profile;
    OWNED_VECTOR VECTOR(uint64_t) by_module = {0};
    module_id best = 0;
    uint64_t most = 0;
    for (size_t i = 0; i < samples->keys.count; i++) {
        const struct sighting_key *key = &samples->keys.items[i];
        if (!*vector_at(&samples->is_program, key->from_module) ||
            !measure_has(measure, key->event))
            continue;
        uint64_t sum = *vector_at(&by_module, key->from_module) += samples->counts.items[i].count;
        best = sum > most ? key->from_module : best;
        most = MAX(most, sum);
    }
    if (!best)
        return error_new("no program has a sample in its own code; name a library with --binary");
    const char *path = profile_text(profile, profile->modules.items[best].path);
    samples->binary = names_binary(samples->context->names, best);
    if (!samples->binary)
        return error_new("the build of %s that was sampled is not at hand; name it with --binary",
                         path);
    OWNED_MEMORY char *text = string_format("the profile is for %s; --binary names another", path);
    profile_add_note(profile, "export", text);
    return NULL;
}

static struct error *take_named_binary(struct code_samples *samples)
{
    struct image *image;
    TRY(image_open(samples->context->binary, &image));
    const struct name_settings *settings = names_files(samples->context->names)->settings;
    samples->store = binary_store_create(&(struct binary_store_settings){.symfs = settings->symfs});
    samples->binary =
        binary_store_adopt(samples->store, samples->context->binary, BINARY_FILE, image);
    return image_lacks_code(image)
               ? error_new("%s is a debug file: name the program itself", samples->context->binary)
               : NULL;
}

static bool is_of_binary(const struct code_samples *samples, module_id id)
{
    const struct profile *profile = samples->context->profile;
    const struct module *module = &profile->modules.items[id];
    struct image *image = samples->binary->image;
    if (module->kind != BINARY_FILE)
        return false;
    if (module->build_id) {
        struct build_id sampled = build_id_parse(profile_text(profile, module->build_id));
        return build_id_matches(&sampled, &image->build_id);
    }
    if (module->code_hash)
        return module->code_hash == image_code_hash(image);
    struct binary *found = names_binary(samples->context->names, id);
    return found && image_code_hash(found->image) == image_code_hash(image);
}

static uint64_t elf_address(const struct code_samples *samples, module_id module, uint64_t address)
{
    bool is_offset = samples->context->profile->modules.items[module].flags & MODULE_FILE_OFFSETS;
    return !is_offset || image_mapping_address(samples->binary->image, address, 1, &address)
               ? address
               : 0;
}

static struct error *take_sightings(struct code_samples *samples, const struct measure *measure)
{
    OWNED_VECTOR VECTOR(bool) is_own = {0};
    bool was_mapped = false;
    for (module_id id = 0; id < samples->context->profile->modules.count; id++)
        was_mapped |= *vector_at(&is_own, id) = is_of_binary(samples, id);
    vector_each (key, &samples->keys)
        samples->has_branches |= key->kind == SIGHTING_RUN && measure_has(measure, key->event) &&
                                 *vector_at(&is_own, key->from_module);
    for (size_t i = 0; i < samples->keys.count; i++) {
        struct sighting_key key = samples->keys.items[i];
        struct sighting sighting = {.from = *vector_at(&is_own, key.from_module)
                                                ? elf_address(samples, key.from_module, key.from)
                                                : 0,
                                    .to = *vector_at(&is_own, key.to_module)
                                              ? elf_address(samples, key.to_module, key.to)
                                              : 0,
                                    .count = samples->counts.items[i].count,
                                    .mispredicted = samples->counts.items[i].mispredicted,
                                    .kind = key.kind};
        if ((sighting.from || sighting.to) && measure_has(measure, key.event) &&
            (key.kind != SIGHTING_SAMPLE) == samples->has_branches)
            vector_push(&samples->sightings, sighting);
    }
    if (samples->sightings.count)
        return NULL;
    return error_new(was_mapped ? "no sample is in the code of %s"
                                : "%s is not a build that was sampled",
                     samples->binary->path);
}

struct error *code_samples_finish(struct code_samples *samples)
{
    SCOPED(measures) struct measures measures = tally_measures(&samples->by_event, false);
    vector_each (measure, &measures) {
        if (!measure->has_on_cpu || measure->unit == UNIT_BYTES)
            continue;
        TRY(samples->context->binary ? take_named_binary(samples)
                                     : take_busiest_program(samples, measure));
        return take_sightings(samples, measure);
    }
    return error_new("there is no sample of code as it ran");
}

void code_samples_deinit(struct code_samples *samples)
{
    tally_deinit(&samples->by_event);
    perf_addresses_deinit(&samples->addresses);
    row_set_free(&samples->keys);
    vector_free(&samples->counts);
    vector_free(&samples->is_program);
    map_deinit(&samples->has_program);
    binary_store_destroy(samples->store);
    vector_free(&samples->sightings);
}
