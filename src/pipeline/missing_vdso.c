#include "pipeline/missing_vdso.h"

#include "kernel/vdso.h"

/* Its own build id makes it another binary, for which no failure to unwind has been cached. */
static struct binary *adopt(struct binary_store *store, struct image *found)
{
    OWNED(image) struct image *image = found;
    if (!image)
        return NULL;
    struct binary *binary =
        binary_store_find(store, &(struct binary_query){"[vdso]", image->build_id});
    if (!binary->image && image->build_id.size) {
        binary->image = MOVE(image);
        binary->problem = BINARY_FINE;
    }
    return binary;
}

static struct binary *find_substitute(struct code_registry *registry, const struct task *task,
                                      const struct mapping *mapping)
{
    /* As perf does, look under --symfs for a file of that name. */
    if (!registry->kernel.is_live)
        return binary_store_find(registry->binaries,
                                 &(struct binary_query){"/[vdso]", mapping->binary->build_id});
    if (mapping->start > UINT32_MAX)
        return NULL;
    /* The process may be gone by now, or not ours to trace. */
    struct image *image = vdso_of_process(task->tid);
    if (image && image->word_size != 4)
        image_destroy(MOVE(image));
    return adopt(registry->binaries, image ? image : vdso_for_32_bit_programs());
}

void missing_vdso_replace(struct missing_vdsos *known, struct code_registry *registry,
                          struct task *task)
{
    task->process->lacks_vdso = false;
    maps_each (mapping, &task->process->maps) {
        struct binary *missing = mapping->binary;
        if (missing->kind != BINARY_VDSO || missing->image)
            continue;
        struct binary *binary = map_get_pointer(&known->substitutes, missing->id);
        if (!binary) {
            binary = find_substitute(registry, task, mapping);
            /* On ARM, a perf.data gives the 64-bit vDSO's build id to both. */
            uint8_t word_size = mapping->start > UINT32_MAX ? 8 : 4;
            if (!binary || !binary->image || binary->image->word_size != word_size)
                binary = missing;
            map_set_pointer(&known->substitutes, missing->id, binary);
        }
        if (binary != missing)
            maps_insert(&task->process->maps,
                        mapping_create(binary, mapping->start, mapping->end - mapping->start, 0));
        return;
    }
}

void missing_vdsos_deinit(struct missing_vdsos *known)
{
    map_deinit(&known->substitutes);
}
