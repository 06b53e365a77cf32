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

bool binary_identity_is_known(const struct binary_identity *identity)
{
    return identity->build_id.size || identity->code_hash;
}

bool binary_identity_matches(const struct binary_identity *wanted,
                             const struct binary_identity *found)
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

static struct wanted_file *find(struct wanted_files *wanted_files, const char *path,
                                const struct binary_identity *identity)
{
    size_t at =
        *vector_at(&wanted_files->first_by_path, strings_intern(&wanted_files->texts, path));
    for (; at; at = wanted_files->all.items[at - 1].next_same_path) {
        const struct binary_identity *known = &wanted_files->all.items[at - 1].identity;
        if (binary_identity_is_known(identity) ? binary_identity_matches(known, identity)
                                               : !binary_identity_is_known(known))
            return &wanted_files->all.items[at - 1];
    }
    return NULL;
}

static struct wanted_file *add(struct wanted_files *wanted_files, const char *path,
                               const struct binary_identity *identity)
{
    struct wanted_file *known = find(wanted_files, path, identity);
    if (known)
        return known;
    string_id id = strings_intern(&wanted_files->texts, path);
    size_t *first = vector_at(&wanted_files->first_by_path, id);
    vector_push(&wanted_files->all,
                (struct wanted_file){.path = strings_get(&wanted_files->texts, id),
                                     .identity = *identity,
                                     .next_same_path = *first});
    *first = wanted_files->all.count;
    return &wanted_files->all.items[*first - 1];
}

struct wanted_file *wanted_files_add(struct wanted_files *wanted_files, const char *path,
                                     const struct binary_identity *identity)
{
    return is_lasting_file(path) ? add(wanted_files, path, identity) : NULL;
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

static struct wanted_file *add_module(struct wanted_files *wanted_files,
                                      const struct profile *profile, const struct module *module,
                                      bool is_identity_recorded)
{
    const char *path = profile_text(profile, module->path);
    struct binary_identity identity = {.build_id =
                                           build_id_parse(profile_text(profile, module->build_id)),
                                       .code_hash = module->code_hash};
    if (module->kind == BINARY_KERNEL) {
        /* kallsyms serves for the kernel's modules too. */
        if (strcmp(path, KERNEL_NAME) != 0)
            return NULL;
        struct wanted_file *wanted_file = add(wanted_files, KERNEL_NAME, &identity);
        wanted_file->is_kernel = true;
        return wanted_file;
    }
    bool is_generated = module->problem == BINARY_NOT_ELF && !strstr(path, ".apk");
    if (module->kind != BINARY_FILE || is_generated)
        return NULL;
    /* The identity may be that of a file in the tree, where the recording has none. */
    struct wanted_file *unidentified =
        is_identity_recorded ? NULL : find(wanted_files, path, &(struct binary_identity){0});
    return unidentified ? unidentified : wanted_files_add(wanted_files, path, &identity);
}

struct error *wanted_files_add_recording(struct wanted_files *wanted_files, const char *path,
                                         const char *symfs, bool *wants_binaries)
{
    SCOPED(profile) struct profile profile;
    profile_init(&profile);
    struct census census = {0};
    struct name_settings names = {.symfs = symfs, .no_download = true};
    OWNED(error)
    struct error *error = input_read(
        path, &names, &profile,
        &(struct sink){.context = &census, .sample = count_sample, .change = ignore_change});
    OWNED_MEMORY bool *is_sampled = sampled_modules(&profile, &census);
    vector_free(&census.is_stack_sampled);
    *wants_binaries = census.wants_binaries;
    bool is_from_here = was_recorded_here(&profile);
    for (size_t id = 1; !error && id < profile.modules.count; id++) {
        struct wanted_file *wanted_file =
            add_module(wanted_files, &profile, &profile.modules.items[id], !symfs);
        if (!wanted_file)
            continue;
        wanted_file->has_samples |= is_sampled[id];
        wanted_file->is_from_here |= is_from_here;
    }
    if (profile.damage && !wanted_files->damage)
        wanted_files->damage = MOVE(profile.damage);
    return MOVE(error);
}

void wanted_files_deinit(struct wanted_files *wanted_files)
{
    vector_free(&wanted_files->all);
    vector_free(&wanted_files->first_by_path);
    strings_deinit(&wanted_files->texts);
    free(wanted_files->damage);
}
