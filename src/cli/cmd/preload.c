#include "engine/preload.h"
#include "cli/command.h"
#include "engine/heap_library.h"
#include "inprocess/heap_door.h"
#include "inprocess/seccomp_count.h"
#include "os/launch.h"

#include <stdio.h>

static const struct option_spec specs[] = {
    {"heap-library", 0, "FILE", option_text, 0, HEAP_LIBRARY_HELP},
    {0},
};

static struct error *run_preload(struct call *call)
{
    char **command = call->operands.count ? call->operands.items : NULL;
    OWNED_MEMORY char *libraries = NULL, *sanitizer = preload_sanitizer_options();
    TRY(heap_library_preload(*(const char **)call->settings, command ? *command : NULL,
                             &libraries));
    OWNED_MEMORY char *filters = string_format(SECCOMP_COUNT_FORMAT, seccomp_count_filters());
    const char *const settings[][2] = {
        {"LD_PRELOAD", libraries}, {"ASAN_OPTIONS", sanitizer}, {HEAP_FILTERS_VARIABLE, filters}};
    for (size_t i = 0; i < ARRAY_COUNT(settings); i++)
        if (command)
            setenv(settings[i][0], settings[i][1], true);
        else
            printf("%s=%s\n", settings[i][0], settings[i][1]);
    return command ? launch_in_place(command) : NULL;
}

COMMAND({
    .name = "preload",
    .summary = "start a program so that record --heap -p can attach to it later",
    .synopsis = "preload [OPTIONS] [[--] COMMAND...]",
    .examples = {{"preload -- ./server",
                  "become the server, with the heap's library dormant in it"},
                 {"preload", "print the environment that does the same"}},
    .groups = {{specs}},
    .takes_command = true,
    .settings_size = sizeof(const char *),
    .run = run_preload,
});
