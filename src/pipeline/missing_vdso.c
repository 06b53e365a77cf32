#include "pipeline/missing_vdso.h"

#include "process/vdso.h"

/* Its own build id makes it another binary, for which no failure to unwind has been cached. */
static struct binary *adopt(struct binary_store *store, struct image *found)
{
    OWNED(image) struct image *image = found;
    if (!image)
        return NULL;
    struct binary *binary = binary_store_find(
        store, &(struct binary_query){
                   .path = "[vdso]", .build_id = image->build_id, .word_size = image->word_size});
    if (!binary->image && image->build_id.size) {
        binary->image = MOVE(image);
        binary->problem = BINARY_FINE;
    }
    return binary;
}

static struct binary *find_elsewhere(struct code_registry *registry, const struct task *task,
                                     const struct build_id *build_id, uint8_t word_size)
{
    /* As perf does, look under --symfs for a file of that name. */
    if (!registry->kernel.is_live)
        return binary_store_find(registry->binaries,
                                 &(struct binary_query){.path = "/[vdso]", .build_id = *build_id});
    if (word_size != 4)
        return NULL;
    /* The process may be gone by now, or not ours to trace. */
    struct image *image = vdso_of_process(task->tid);
    if (image && image->word_size != 4)
        image_destroy(MOVE(image));
    return adopt(registry->binaries, image ? image : vdso_for_32_bit_programs());
}

static struct binary *find_substitute(struct code_registry *registry, const struct task *task,
                                      const struct binary *mapped, uint8_t word_size)
{
    struct binary_query query = {.path = "[vdso]",
                                 .build_id = mapped->build_id,
                                 .word_size = word_size,
                                 .is_of_this_boot = registry->kernel.is_live};
    struct binary *usual = binary_store_find(registry->binaries, &query);
    struct binary *other =
        usual->image ? NULL : find_elsewhere(registry, task, &mapped->build_id, word_size);
    /* A perf.data can give the 64-bit vDSO's build id to both. */
    return other && other->image && other->image->word_size == word_size ? other : usual;
}

void missing_vdso_replace(struct missing_vdsos *known, struct code_registry *registry,
                          struct task *task, uint8_t word_size)
{
    task->process->lacks_vdso = false;
    maps_each (mapping, &task->process->maps) {
        struct binary *mapped = mapping->binary;
        if (mapped->kind != BINARY_VDSO)
            continue;
        if (mapped->image && mapped->image->word_size == word_size)
            return;
        uint64_t key = map_key(mapped->id, word_size);
        struct binary *binary = map_get_pointer(&known->substitutes, key);
        if (!binary) {
            binary = find_substitute(registry, task, mapped, word_size);
            map_set_pointer(&known->substitutes, key, binary);
        }
        if (binary != mapped)
            maps_insert(&task->process->maps,
                        mapping_create(binary, mapping->start, mapping->end - mapping->start, 0));
        return;
    }
}

void missing_vdsos_deinit(struct missing_vdsos *known)
{
    map_deinit(&known->substitutes);
}
