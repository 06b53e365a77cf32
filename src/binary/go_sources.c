#include "binary/go_sources.h"

static const struct source_function *function_named(struct go_sources *sources, const char *name)
{
    struct source_function *function = map_get_pointer(&sources->functions, (uintptr_t)name);
    if (!function) {
        function =
            arena_copy(&sources->arena, &(struct source_function){.name = name, .is_go = true},
                       sizeof *function);
        map_set_pointer(&sources->functions, (uintptr_t)name, function);
    }
    return function;
}

bool go_sources_find(struct go_sources *sources, uint64_t address, bool with_lines,
                     source_frame_list *out)
{
    struct go_function function;
    if (!go_table_find(sources->table, address, &function))
        return false;
    go_table_positions(sources->table, &function, address, &sources->positions);
    vector_each (position, &sources->positions)
        vector_push(out,
                    (struct source_frame){.function = function_named(sources, position->function),
                                          .file = with_lines ? position->file : NULL,
                                          .line = with_lines ? position->line : 0});
    return true;
}

void go_sources_deinit(struct go_sources *sources)
{
    map_deinit(&sources->functions);
    vector_free(&sources->positions);
    arena_deinit(&sources->arena);
}
