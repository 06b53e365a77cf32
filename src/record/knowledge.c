#include "record/knowledge.h"

#include "profile/names.h"

void knowledge_init(struct knowledge *knowledge, const struct name_settings *names)
{
    struct binary_store_settings settings = {.symfs = names ? names->symfs : NULL};
    *knowledge = (struct knowledge){binary_store_create(&settings)};
    kernel_symbols_init(&knowledge->kernel, !names);
}

void knowledge_deinit(struct knowledge *knowledge)
{
    sites_deinit(&knowledge->sites);
    binary_store_destroy(knowledge->binaries);
    kernel_symbols_deinit(&knowledge->kernel);
}
