/* Finds the builds of each module in several inputs, though they were moved or renamed. */
#pragma once

#include "profile/module_files.h"
#include "profile/module_usage.h"

/** A profile, which was read from one or more inputs. */
struct surveyed_profile {
    struct module_files *files;
    const struct module_usage *usage;
};

/** One module in one input. */
struct paired_module {
    uint64_t pair;  /* equal for the builds of one module */
    uint32_t input; /* among those of all profiles */
    struct module_files *files;
    const struct module_use *use;
};

typedef VECTOR(struct paired_module) paired_modules;

/**
 * In the order of `pair`, and then of `input`. Several @p profiles are to be compared, so their
 * programs are taken for one whatever they are called.
 */
paired_modules modules_pair(const struct surveyed_profile *profiles, size_t count);

static inline const struct module *paired_module_row(const struct paired_module *module)
{
    return &module->files->profile->modules.items[module->use->module];
}

static inline const char *paired_module_path(const struct paired_module *module)
{
    return profile_text(module->files->profile, paired_module_row(module)->path);
}
