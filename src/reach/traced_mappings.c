#include "reach/traced_mappings.h"

#include "base/text.h"
#include "perf/proc_maps.h"
#include "reach/identity.h"
#include "unwind/maps.h"

#include <fnmatch.h>
#include <limits.h>

static bool is_wanted_library(const struct exact_scope *scope, const char *path)
{
    for (size_t i = 0; i < scope->library_glob_count; i++)
        if (fnmatch(scope->library_globs[i], text_file_name(path), 0) == 0 ||
            fnmatch(scope->library_globs[i], path, 0) == 0)
            return true;
    return false;
}

/* Copies of one build share their breakpoints. */
static struct breakpoints *breakpoints_for(struct traced_binaries *binaries, struct binary *binary,
                                           bool covers_functions, bool hooks_loader)
{
    struct breakpoints *found = map_get_pointer(&binaries->by_binary, binary->id);
    if (found)
        return found;
    struct reach_identity identity = reach_identity_of(binary->image);
    vector_each (known, &binaries->all)
        if (memcmp(&identity, &(*known)->identity, sizeof identity) == 0)
            found = *known;
    if (!found) {
        found = breakpoints_create(binary, covers_functions, hooks_loader);
        vector_push(&binaries->all, found);
    }
    map_set_pointer(&binaries->by_binary, binary->id, found);
    return found;
}

static bool resolve_mapping(struct traced_binaries *binaries, const struct binary_query *mapping,
                            bool is_program, bool is_after_exec, struct maps *lower,
                            struct traced_mapping *out)
{
    bool follows_libraries = binaries->scope.library_glob_count;
    /* The kernel maps two files: the program and its loader. */
    if (is_after_exec && !is_program && follows_libraries)
        map_set(&binaries->loaders_by_inode, mapping->inode, true);
    bool is_loader = map_get(&binaries->loaders_by_inode, mapping->inode);
    bool is_wanted = is_program || is_wanted_library(&binaries->scope, mapping->path);
    if (!is_wanted && !is_loader)
        return false;
    struct binary *binary = binary_store_find(binaries->store, mapping);
    uint64_t address;
    if (!binary_image(binary) ||
        !image_mapping_address(binary->image, mapping->file_offset, mapping->size, &address))
        return false;
    struct mapping placed =
        mapping_create_among(lower, binary, mapping->start, mapping->size, mapping->file_offset);
    maps_insert(lower, placed);
    bool hooks_loader = follows_libraries && (is_loader || is_program);
    *out = (struct traced_mapping){.start = mapping->start,
                                   .end = mapping->start + mapping->size,
                                   .bias = -placed.bias,
                                   .breakpoints =
                                       breakpoints_for(binaries, binary, is_wanted, hooks_loader)};
    return true;
}

struct refresh {
    const struct traced_mappings *former;
    struct traced_mappings fresh;
    struct maps resolved;
    struct traced_binaries *binaries;
    char program[PATH_MAX];
    bool is_after_exec;
};

static void take_mapping(void *context, const struct record *record)
{
    struct refresh *refresh = context;
    struct binary_query mapping = {.path = record_text(record),
                                   .inode = record->map.inode,
                                   .start = record->map.start,
                                   .size = record->map.size,
                                   .file_offset = record->map.file_offset,
                                   .live_pid = record->tid};
    struct traced_mapping traced;
    if (mapping.path[0] != '/' ||
        !resolve_mapping(refresh->binaries, &mapping, strcmp(mapping.path, refresh->program) == 0,
                         refresh->is_after_exec, &refresh->resolved, &traced))
        return;
    size_t after = vector_rank(&refresh->former->known, start, traced.start);
    const struct traced_mapping *former = after ? &refresh->former->known.items[after - 1] : NULL;
    traced.is_planted = former && former->is_planted && former->bias == traced.bias &&
                        former->breakpoints == traced.breakpoints && traced.end <= former->end;
    vector_push(&refresh->fresh.known, traced);
}

void traced_mappings_refresh(struct traced_mappings *mappings, struct traced_binaries *binaries,
                             pid_t tid, bool is_after_exec)
{
    struct refresh refresh = {
        .former = mappings, .binaries = binaries, .is_after_exec = is_after_exec};
    OWNED_MEMORY char *link = string_format("/proc/%d/exe", tid);
    if (readlink(link, refresh.program, sizeof refresh.program - 1) < 0)
        return;
    proc_read_maps(tid, tid, take_mapping, &refresh);
    maps_deinit(&refresh.resolved);
    vector_free(&mappings->known);
    *mappings = refresh.fresh;
}

struct breakpoint *traced_mappings_find(const struct traced_mappings *mappings, uint64_t address,
                                        struct breakpoints **owner)
{
    size_t after = vector_rank(&mappings->known, start, address);
    const struct traced_mapping *traced = after ? &mappings->known.items[after - 1] : NULL;
    if (!traced || address >= traced->end)
        return NULL;
    *owner = traced->breakpoints;
    return breakpoints_find(*owner, address - traced->bias);
}

bool traced_mappings_write(struct traced_mappings *mappings, int memory_fd, bool is_planting)
{
    vector_each (traced, &mappings->known) {
        if (is_planting && traced->is_planted)
            continue;
        if (!traced_mapping_write(traced, memory_fd, is_planting))
            return false;
        traced->is_planted = is_planting;
    }
    return true;
}

void traced_binaries_deinit(struct traced_binaries *binaries)
{
    vector_each (breakpoints, &binaries->all)
        breakpoints_destroy(*breakpoints);
    vector_free(&binaries->all);
    map_deinit(&binaries->by_binary);
    map_deinit(&binaries->loaders_by_inode);
    binary_store_destroy(binaries->store);
}
