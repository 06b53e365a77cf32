#include "profile/module_pairs.h"

#include "base/sort.h"
#include "base/text.h"

/* All modules of one file name. */
struct group {
    string_id parent;   /* another group of the same module, or 0 */
    uint64_t inputs;    /* a bit for each, or for each 64th of them */
    struct map symbols; /* the hashes of those that were sampled */
};

struct pairing {
    struct strings names;
    VECTOR(struct group) groups; /* by name */
    paired_modules modules;
};

static void pairing_deinit(struct pairing *pairing)
{
    vector_each (group, &pairing->groups)
        map_deinit(&group->symbols);
    vector_free(&pairing->groups);
    strings_deinit(&pairing->names);
    vector_free(&pairing->modules);
}

/* libz.so.1.2 and libz.so.1.3 are both libz.so. */
static string_id name_of(struct pairing *pairing, const char *path)
{
    const char *name = text_file_name(path), *version = strstr(name, ".so.");
    size_t length = version ? version - name + strlen(".so") : strlen(name);
    return strings_intern_sized(&pairing->names, name, length);
}

static void add_module(struct pairing *pairing, struct paired_module module, size_t input_count)
{
    const struct profile *profile = module.files->profile;
    uint32_t kind = paired_module_row(&module)->kind;
    if (kind != BINARY_FILE && kind != BINARY_KERNEL)
        return;
    module.pair = name_of(pairing, paired_module_path(&module));
    if (!module.pair)
        return;
    vector_push(&pairing->modules, module);
    struct group *group = vector_at(&pairing->groups, module.pair);
    group->inputs |= UINT64_C(1) << module.input * UINT64_C(64) / input_count;
    vector_each (frame, &module.use->functions) {
        const char *symbol = profile_text(profile, profile_function(profile, *frame)->symbol);
        /* Every program has these. */
        if (*symbol && strcmp(symbol, "_start") != 0 && !text_ends_with(symbol, PLT_SUFFIX))
            map_set(&group->symbols, module_symbol_key(symbol), true);
    }
}

static string_id root_of(const struct pairing *pairing, string_id group)
{
    while (pairing->groups.items[group].parent)
        group = pairing->groups.items[group].parent;
    return group;
}

/* What one input has both of are two modules. */
static void join_if_apart(struct pairing *pairing, string_id left, string_id right)
{
    string_id root = root_of(pairing, left);
    struct group *a = &pairing->groups.items[root];
    struct group *b = &pairing->groups.items[root_of(pairing, right)];
    if (a->inputs & b->inputs)
        return;
    a->inputs |= b->inputs;
    b->parent = root;
}

static bool share_most_symbols(const struct group *a, const struct group *b)
{
    size_t larger = MAX(a->symbols.count, b->symbols.count), shared = 0, position = 0;
    if (2 * MIN(a->symbols.count, b->symbols.count) <= larger)
        return false;
    for (const struct map_entry *entry; (entry = map_next(&a->symbols, &position));)
        shared += map_get(&b->symbols, entry->key) != 0;
    return 2 * shared > larger;
}

static void join_by_symbols(struct pairing *pairing)
{
    const struct group *groups = pairing->groups.items;
    for (string_id a = 1; a < pairing->groups.count; a++)
        for (string_id b = a + 1; b < pairing->groups.count; b++)
            if (!(groups[a].inputs & groups[b].inputs) &&
                share_most_symbols(&groups[a], &groups[b]))
                join_if_apart(pairing, a, b);
}

static bool has_mapped(struct pairing *pairing, const struct profile *profile, string_id name)
{
    vector_each (module, &profile->modules)
        if (name_of(pairing, profile_text(profile, module->path)) == name)
            return true;
    return false;
}

/* Of the programs of @p own that @p other lacks, the one with the most frames; or 0. */
static string_id main_program(struct pairing *pairing, const struct module_files *own,
                              const struct module_files *other)
{
    string_id program = 0;
    size_t max_frames = 0;
    vector_each (module, &pairing->modules) {
        size_t frames = module->use->named_frames + module->use->unnamed_frames;
        if (module->files != own || frames <= max_frames ||
            paired_module_row(module)->kind != BINARY_FILE ||
            text_ends_with(strings_get(&pairing->names, module->pair), ".so") ||
            has_mapped(pairing, other->profile, module->pair))
            continue;
        program = module->pair;
        max_frames = frames;
    }
    return program;
}

paired_modules modules_pair(const struct surveyed_profile *profiles, size_t count)
{
    SCOPED(pairing) struct pairing pairing = {0};
    size_t input_count = 0, first_input = 0;
    for (size_t i = 0; i < count; i++)
        input_count += profiles[i].usage->inputs;
    for (size_t i = 0; i < count; first_input += profiles[i++].usage->inputs)
        vector_each (use, &profiles[i].usage->uses)
            add_module(&pairing,
                       (struct paired_module){.input = first_input + use->input - 1,
                                              .files = profiles[i].files,
                                              .use = use},
                       input_count);
    join_by_symbols(&pairing);
    for (size_t i = 1; i < count; i++) {
        string_id first = main_program(&pairing, profiles[0].files, profiles[i].files);
        string_id other = main_program(&pairing, profiles[i].files, profiles[0].files);
        if (first && other)
            join_if_apart(&pairing, first, other);
    }
    vector_each (module, &pairing.modules)
        module->pair = root_of(&pairing, module->pair);
    paired_modules modules = pairing.modules;
    pairing.modules = (paired_modules){0};
    sort_by_leading_key(modules.items, modules.count, sizeof *modules.items);
    return modules;
}
