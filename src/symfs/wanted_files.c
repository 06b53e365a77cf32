#include "symfs/wanted_files.h"

#include "base/text.h"
#include "binary/kallsyms.h"
#include "import/input.h"

#include <fnmatch.h>
#include <sys/utsname.h>

struct census {
    VECTOR(bool) is_stack_sampled;
    bool wants_binaries;
};

bool identity_is_known(const struct identity *identity)
{
    return identity->build_id.size || identity->code_hash;
}

bool identity_matches(const struct identity *wanted, const struct identity *found)
{
    if (wanted->build_id.size)
        return build_id_matches(&wanted->build_id, &found->build_id);
    return wanted->code_hash && wanted->code_hash == found->code_hash;
}

static bool is_lasting_file(const char *path)
{
    static const char *const fleeting[] = {"/",
                                           "//anon*",
                                           "/anon_hugepage*",
                                           "/SYSV*",
                                           "/dev/*",
                                           "/memfd:*",
                                           "*/perf-[0-9]*.map",
                                           "*/jit-[0-9]*.dump",
                                           "*/TemporaryFile-*",
                                           "*_jit_app_cache*",
                                           "*_jit_zygote_cache*",
                                           "/proc/*",
                                           "/sys/*"};
    /* Programs are run from there as from any other directory. */
    bool is_in_shared_memory = text_starts_with(path, "/dev/shm/");
    for (size_t i = 0; i < ARRAY_COUNT(fleeting) && !is_in_shared_memory; i++)
        if (fnmatch(fleeting[i], path, 0) == 0)
            return false;
    return *path == '/';
}

static struct need *find(struct needs *needs, const char *path, const struct identity *identity)
{
    size_t at = *vector_at(&needs->first_by_path, strings_intern(&needs->texts, path));
    for (; at; at = needs->all.items[at - 1].next_same_path) {
        const struct identity *known = &needs->all.items[at - 1].identity;
        if (identity_is_known(identity) ? identity_matches(known, identity)
                                        : !identity_is_known(known))
            return &needs->all.items[at - 1];
    }
    return NULL;
}

static struct need *add(struct needs *needs, const char *path, const struct identity *identity)
{
    struct need *known = find(needs, path, identity);
    if (known)
        return known;
    string_id id = strings_intern(&needs->texts, path);
    size_t *first = vector_at(&needs->first_by_path, id);
    vector_push(&needs->all,
                (struct need){strings_get(&needs->texts, id), *identity, .next_same_path = *first});
    *first = needs->all.count;
    return &needs->all.items[*first - 1];
}

struct need *needs_add(struct needs *needs, const char *path, const struct identity *identity)
{
    return is_lasting_file(path) ? add(needs, path, identity) : NULL;
}

static void count_sample(void *context, const struct sample *sample)
{
    struct census *census = context;
    *vector_at(&census->is_stack_sampled, sample->stack) = true;
    census->wants_binaries |= sample->stop == STOP_NO_BINARY;
}

/* With a sink for changes, a perf.data names the modules that it merely maps. */
static void ignore_change(void *context, const struct change *change)
{
    (void)context, (void)change;
}

static bool *sampled_modules(const struct profile *profile, struct census *census)
{
    bool *is_sampled = memory_new(profile->modules.count, sizeof *is_sampled);
    for (size_t id = census->is_stack_sampled.count; id-- > 1;) {
        if (!census->is_stack_sampled.items[id])
            continue;
        const struct stack *stack = &profile->stacks.items[id];
        census->is_stack_sampled.items[stack->caller] = true;
        is_sampled[profile_function(profile, stack->frame)->module] = true;
    }
    return is_sampled;
}

static bool was_recorded_here(const struct profile *profile)
{
    struct utsname system;
    uname(&system);
    const char *host = profile_property(profile, "host");
    const char *kernel = profile_property(profile, "kernel");
    return host && kernel && strcmp(host, system.nodename) == 0 &&
           strcmp(kernel, system.release) == 0;
}

static struct need *add_module(struct needs *needs, const struct profile *profile,
                               const struct module *module, bool is_identity_recorded)
{
    const char *path = profile_text(profile, module->path);
    struct identity identity = {build_id_parse(profile_text(profile, module->build_id)),
                                module->code_hash};
    if (module->kind == BINARY_KERNEL) {
        /* kallsyms serves for the kernel's modules too. */
        if (strcmp(path, KERNEL_NAME) != 0)
            return NULL;
        struct need *need = add(needs, KERNEL_NAME, &identity);
        need->is_kernel = true;
        return need;
    }
    bool is_generated = module->problem == BINARY_NOT_ELF && !strstr(path, ".apk");
    if (module->kind != BINARY_FILE || is_generated)
        return NULL;
    /* The identity may be that of a file in the tree, where the recording has none. */
    struct need *unidentified =
        is_identity_recorded ? NULL : find(needs, path, &(struct identity){0});
    return unidentified ? unidentified : needs_add(needs, path, &identity);
}

struct error *needs_add_recording(struct needs *needs, const char *path, const char *symfs,
                                  bool *wants_binaries)
{
    SCOPED(profile) struct profile profile;
    profile_init(&profile);
    struct census census = {0};
    struct name_settings names = {symfs, .no_download = true};
    OWNED(error)
    struct error *error =
        input_read(path, &names, &profile, &(struct sink){&census, count_sample, ignore_change});
    OWNED_MEMORY bool *is_sampled = sampled_modules(&profile, &census);
    vector_free(&census.is_stack_sampled);
    *wants_binaries = census.wants_binaries;
    bool is_from_here = was_recorded_here(&profile);
    for (size_t id = 1; !error && id < profile.modules.count; id++) {
        struct need *need = add_module(needs, &profile, &profile.modules.items[id], !symfs);
        if (!need)
            continue;
        need->has_samples |= is_sampled[id];
        need->is_from_here |= is_from_here;
    }
    if (profile.damage && !needs->damage)
        needs->damage = MOVE(profile.damage);
    return MOVE(error);
}

void needs_deinit(struct needs *needs)
{
    vector_free(&needs->all);
    vector_free(&needs->first_by_path);
    strings_deinit(&needs->texts);
    free(needs->damage);
}
