#include "export/perf_addresses.h"

#include "export/kernel_addresses.h"

bool perf_addresses_is_kernel(const struct profile *profile, frame_id frame)
{
    const struct function *function = profile_function(profile, frame);
    return frame_may_reveal_kernel(profile, frame) ||
           module_runtime(profile_module(profile, frame)) ||
           (function->symbol && !function->start && !profile_module(profile, frame)->path);
}

bool perf_addresses_in_image(struct perf_addresses *addresses, frame_id frame, uint64_t *offset)
{
    const struct profile *profile = addresses->profile;
    const struct module *module = profile_module(profile, frame);
    if (!module->build_id || !frame_kernel_offset(profile, addresses->names, frame, offset))
        return false;
    if (!addresses->kernel)
        addresses->kernel = profile_function(profile, frame)->module;
    return module->build_id == profile->modules.items[addresses->kernel].build_id;
}

routine_id perf_addresses_routine(const struct perf_addresses *addresses, frame_id frame)
{
    const struct locations *locations = names_of(addresses->names, frame);
    return locations->items[locations->count - 1].routine;
}

uint64_t perf_addresses_of_routine(routine_id routine)
{
    return UINT64_C(0xfffffff000000000) + (uint64_t)routine * MADE_UP_FUNCTION_SIZE;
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
    (*binary)->id = module;
    return *binary;
}

void perf_addresses_apply(struct perf_addresses *addresses, const struct change *change)
{
    struct maps *maps = perf_addresses_of_process(addresses, change->pid);
    if (change->kind == CHANGE_MAP)
        maps_insert(maps, (struct mapping){.start = change->start,
                                           .end = change->start + change->size,
                                           .bias = change->address - change->start,
                                           .binary = stand_in(addresses, change->module)});
    else if (change->kind == CHANGE_FORK && change->pid != change->parent_pid)
        maps_copy(maps, perf_addresses_of_process(addresses, change->parent_pid));
    else if (change->kind == CHANGE_EXEC)
        maps_deinit(maps);
}

static uint64_t mapped_address(struct perf_addresses *addresses, const struct maps *maps,
                               module_id module, uint64_t address)
{
    const struct binary *binary = stand_in(addresses, module);
    uint64_t *last_start = vector_at(&addresses->hints, module);
    const struct mapping *mapping = maps_find_from(maps, *last_start);
    for (size_t left = maps_count(maps); left; left--) {
        mapping = mapping ? mapping : maps_find_from(maps, 0);
        if (mapping->binary == binary && mapping_holds(mapping, address - mapping->bias)) {
            *last_start = mapping->start;
            return address - mapping->bias;
        }
        mapping = maps_find_from(maps, mapping->end);
    }
    return 0;
}

uint64_t perf_addresses_of_frame(struct perf_addresses *addresses, const struct maps *maps,
                                 frame_id frame)
{
    const struct profile *profile = addresses->profile;
    const struct frame *row = &profile->frames.items[frame];
    uint64_t offset;
    if (perf_addresses_is_kernel(profile, frame))
        return perf_addresses_in_image(addresses, frame, &offset)
                   ? MADE_UP_KERNEL_START + offset + row->is_call
                   : perf_addresses_of_routine(perf_addresses_routine(addresses, frame));
    module_id module = profile_function(profile, frame)->module;
    uint64_t address = profile_address(profile, frame);
    enum binary_kind kind = profile->modules.items[module].kind;
    if (kind == BINARY_FILE || kind == BINARY_VDSO)
        address = mapped_address(addresses, maps, module, address);
    return address ? address + row->is_call : 0;
}

module_id perf_addresses_locate(const struct maps *maps, uint64_t *address)
{
    const struct mapping *mapping = maps_find(maps, *address);
    *address = mapping ? *address + mapping->bias : 0;
    return mapping ? mapping->binary->id : 0;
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
