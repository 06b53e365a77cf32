#include "pipeline/code_registry.h"

#include "profile/names.h"

void knowledge_init(struct knowledge *knowledge, const struct name_settings *names)
{
    struct binary_store_settings settings = {0};
    /* Unwinding needs the binaries. Their debug files can wait until a reader wants them. */
    if (names)
        settings = (struct binary_store_settings){
            names->symfs, names->no_download ? DOWNLOAD_NOTHING : DOWNLOAD_BINARIES};
    *knowledge =
        (struct knowledge){binary_store_create(&settings), .jit = {!names, settings.symfs}};
    kernel_symbols_init(&knowledge->kernel, knowledge->binaries, !names);
}

void knowledge_deinit(struct knowledge *knowledge)
{
    sites_deinit(&knowledge->sites);
    binary_store_destroy(knowledge->binaries);
    jit_deinit(&knowledge->jit);
    kernel_symbols_deinit(&knowledge->kernel);
}

struct carried_table *knowledge_carry_table(struct knowledge *knowledge, const char *path,
                                            const struct carried_layout *layout)
{
    return binary_store_carry(knowledge->binaries,
                              layout->kind == CARRIED_KERNEL ? KERNEL_NAME : path, layout);
}

void knowledge_carry_kallsyms(struct knowledge *knowledge, struct span text)
{
    kernel_symbols_carry(&knowledge->kernel, text);
}

/* Each new site reads a few bytes of its binary, and the kernel maps the 64 KB around them. */
void knowledge_trim(struct knowledge *knowledge)
{
    enum { SITES_BETWEEN_TRIMS = 1024 };
    if (knowledge->sites.all.count < knowledge->sites_at_last_trim + SITES_BETWEEN_TRIMS)
        return;
    knowledge->sites_at_last_trim = knowledge->sites.all.count;
    binary_store_release_pages(knowledge->binaries);
}
