#include "export/perf_addresses.h"

bool function_has_no_address(const struct profile *profile, function_id id)
{
    const struct function *function = &profile->functions.items[id];
    return function->symbol && !function->start && !profile->modules.items[function->module].path;
}

uint64_t function_made_up_address(function_id function)
{
    return UINT64_C(0xfffffff000000000) + (uint64_t)function * MADE_UP_FUNCTION_SIZE;
}

struct maps *perf_addresses_of_process(struct perf_addresses *addresses, int32_t pid)
{
    struct maps *maps = map_get_pointer(&addresses->maps_by_pid, (uint32_t)pid);
    if (!maps)
        map_set_pointer(&addresses->maps_by_pid, (uint32_t)pid, maps = NEW(struct maps));
    return maps;
}

static struct binary *stand_in(struct perf_addresses *addresses, module_id module)
{
    struct binary **binary = vector_at(&addresses->stand_ins, module);
    if (!*binary)
        *binary = NEW(struct binary);
    return *binary;
}

void perf_addresses_apply(struct perf_addresses *addresses, const struct change *change)
{
    struct maps *maps = perf_addresses_of_process(addresses, change->pid);
    if (change->kind == CHANGE_MAP)
        maps_insert(maps, (struct mapping){change->start, change->start + change->size,
                                           change->address - change->start,
                                           stand_in(addresses, change->module)});
    else if (change->kind == CHANGE_FORK && change->pid != change->parent_pid)
        maps_copy(maps, perf_addresses_of_process(addresses, change->parent_pid));
    else if (change->kind == CHANGE_EXEC)
        maps->sorted.count = 0;
}

static uint64_t mapped_address(struct perf_addresses *addresses, const struct maps *maps,
                               module_id module, uint64_t address)
{
    const struct binary *binary = stand_in(addresses, module);
    size_t *hint = vector_at(&addresses->hints, module);
    for (size_t tried = 0; tried < maps->sorted.count; tried++, ++*hint) {
        *hint = *hint < maps->sorted.count ? *hint : 0;
        const struct mapping *mapping = &maps->sorted.items[*hint];
        if (mapping->binary == binary && mapping_holds(mapping, address - mapping->bias))
            return address - mapping->bias;
    }
    return 0;
}

uint64_t perf_addresses_of_frame(struct perf_addresses *addresses, const struct maps *maps,
                                 frame_id frame)
{
    const struct profile *profile = addresses->profile;
    const struct frame *row = &profile->frames.items[frame];
    if (function_has_no_address(profile, row->function))
        return function_made_up_address(row->function);
    module_id module = profile_function(profile, frame)->module;
    uint64_t address = profile_address(profile, frame);
    enum binary_kind kind = profile->modules.items[module].kind;
    if (kind == BINARY_FILE || kind == BINARY_VDSO)
        address = mapped_address(addresses, maps, module, address);
    return address ? address + row->is_call : 0;
}

void perf_addresses_deinit(struct perf_addresses *addresses)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&addresses->maps_by_pid, &position));) {
        maps_deinit(map_entry_pointer(entry));
        free(map_entry_pointer(entry));
    }
    map_deinit(&addresses->maps_by_pid);
    vector_each (binary, &addresses->stand_ins)
        free(*binary);
    vector_free(&addresses->stand_ins);
    vector_free(&addresses->hints);
}
