#include "pipeline/code_registry.h"

#include "profile/names.h"

void code_registry_init(struct code_registry *registry, const struct name_settings *names)
{
    struct binary_store_settings settings = {0};
    /* Unwinding needs the binaries. Their debug files can wait until a reader wants them. */
    if (names)
        settings = (struct binary_store_settings){
            .symfs = names->symfs,
            .downloads = names->no_download ? DOWNLOAD_NOTHING : DOWNLOAD_BINARIES};
    *registry = (struct code_registry){.binaries = binary_store_create(&settings),
                                       .jit.origin = {.is_live = !names, .symfs = settings.symfs}};
    kernel_symbols_init(&registry->kernel, registry->binaries, !names);
}

void code_registry_deinit(struct code_registry *registry)
{
    sites_deinit(&registry->sites);
    binary_store_destroy(registry->binaries);
    jit_deinit(&registry->jit);
    managed_functions_deinit(&registry->managed);
    kernel_symbols_deinit(&registry->kernel);
}

void code_registry_clear(struct code_registry *registry)
{
    jit_drop_binaries(&registry->jit);
    struct jit jit = registry->jit;
    registry->jit = (struct jit){0};
    code_registry_deinit(registry);
    code_registry_init(registry, NULL);
    registry->jit = jit;
}

struct recorded_table *code_registry_add_recorded_table(struct code_registry *registry,
                                                        const char *path,
                                                        const struct recorded_layout *layout)
{
    return binary_store_add_recorded(registry->binaries,
                                     layout->kind == RECORDED_KERNEL ? KERNEL_NAME : path, layout);
}

void code_registry_add_recorded_kallsyms(struct code_registry *registry, struct span text)
{
    kernel_symbols_set_recorded(&registry->kernel, text);
}

/* Each new site reads a few bytes of its binary, and the kernel maps the 64 KB around them. */
void code_registry_trim(struct code_registry *registry)
{
    enum { SITES_BETWEEN_TRIMS = 1024 };
    size_t count = sites_count(&registry->sites);
    if (count < registry->sites_at_last_trim + SITES_BETWEEN_TRIMS)
        return;
    registry->sites_at_last_trim = count;
    binary_store_release_pages(registry->binaries);
}
