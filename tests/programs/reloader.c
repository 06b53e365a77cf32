/* Runs a plugin, waits for a line or the end of input, overwrites the plugin and runs it again. */
#include "reach_spin.h"

#ifdef PLUGIN
SPINNER(PLUGIN)

int run(void)
{
    PLUGIN(60);
    return 1;
}
#else
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define VIA(build)                                                                                 \
    __attribute__((noinline)) void via_##build(void)                                               \
    {                                                                                              \
        /* Without a build id, a file that is written as it is mapped counts as another. */        \
        assert(system("cp " #build ".so plugin.so; sleep 0.02") == 0);                             \
        void *plugin = dlopen("./plugin.so", RTLD_NOW);                                            \
        ((int (*)(void))dlsym(plugin, "run"))();                                                   \
        dlclose(plugin);                                                                           \
    }

VIA(old)
VIA(new)

int main(void)
{
    via_old();
    getchar();
    via_new();
    return 0;
}
#endif
