#include "profile/aliases.h"

/* Identical code folding can give an address thousands of names. */
enum { MAX_ALIASES = 32 };

static const char *symbol_of(const struct paired_module *module, frame_id frame)
{
    const struct profile *profile = module->files->profile;
    return profile_text(profile, profile_function(profile, frame)->symbol);
}

/* The keys of the names of its sampled functions. */
static struct map recorded_names(const struct paired_module *module)
{
    struct map names = {0};
    vector_each (frame, &module->use->functions)
        map_set(&names, module_symbol_key(symbol_of(module, *frame)), true);
    return names;
}

/* Where @p module has no sample under the name of a function of @p other, it may under an alias. */
static void adopt_names(const struct paired_module *module, const struct paired_module *other)
{
    const struct module_file *file = module_files_find(other->files, other->use->module);
    if (!file->binary || paired_module_row(other)->kind != BINARY_FILE)
        return;
    SCOPED(map) struct map ours = recorded_names(module), theirs = recorded_names(other);
    vector_each (frame, &other->use->functions) {
        const char *name = symbol_of(other, *frame);
        uint64_t address = profile_address(other->files->profile, *frame);
        if (!*name || map_get(&ours, module_symbol_key(name)) ||
            !module_file_address(file, paired_module_row(other), &address))
            continue;
        const struct symbol *preferred = binary_find_symbol(file->binary, address), *alias;
        for (size_t i = 0; i < MAX_ALIASES && (alias = binary_find_alias(file->binary, address, i));
             i++) {
            uint64_t key = module_symbol_key(alias->name);
            if (!map_get(&ours, key) || map_get(&theirs, key))
                continue;
            module_files_prefer_alias(module->files, module->use->module, alias->name,
                                      preferred->name);
            /* That can move the profile's strings. */
            module_files_prefer_alias(other->files, other->use->module, symbol_of(other, *frame),
                                      preferred->name);
            file = module_files_find(other->files, other->use->module);
            break;
        }
    }
}

void aliases_equalise(const struct paired_module *builds, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        adopt_names(&builds[0], &builds[i]);
        adopt_names(&builds[i], &builds[0]);
    }
}
