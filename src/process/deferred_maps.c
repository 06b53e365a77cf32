#include "process/deferred_maps.h"

/* A JIT compiler maps code for as long as it runs. */
enum { MOST_BYTES = 256 * 1024 };

/* Its path follows it. */
struct deferred_map {
    uint64_t time_ns;
    __typeof__(((struct record *)NULL)->map) map;
};

void deferred_maps_add(struct process *process, const struct record *map)
{
    if (process->deferred_maps.count > MOST_BYTES) {
        buffer_deinit(&process->deferred_maps);
        process->is_stale = true;
    }
    struct deferred_map head = {map->time_ns, map->map};
    const char *path = record_text(map);
    buffer_put(&process->deferred_maps, &head, sizeof head);
    buffer_put(&process->deferred_maps, path, strlen(path) + 1);
}

const char *deferred_maps_first_path(const struct process *process)
{
    return span_string(buffer_span(&process->deferred_maps), sizeof(struct deferred_map));
}

void deferred_maps_take(struct process *process, int32_t tid,
                        void (*each)(void *context, const struct record *map), void *context)
{
    SCOPED(buffer) struct buffer taken = process->deferred_maps;
    process->deferred_maps = (struct buffer){0};
    for (struct cursor cursor = cursor_over(buffer_span(&taken)); cursor.left;) {
        struct deferred_map head;
        memcpy(&head, cursor_take(&cursor, sizeof head).bytes, sizeof head);
        const char *path = cursor_string(&cursor);
        struct record record = {.kind = RECORD_MAP,
                                .time_ns = head.time_ns,
                                .pid = process->pid,
                                .tid = tid,
                                .cpu = -1,
                                .map = head.map};
        record.parts[PART_TEXT] = (struct span){(const uint8_t *)path, strlen(path) + 1};
        each(context, &record);
    }
}

void deferred_maps_put_back(struct process *process)
{
    SCOPED(buffer) struct buffer newer = process->deferred_maps;
    process->deferred_maps = (struct buffer){0};
    vector_each (mapping, &process->maps.sorted) {
        const struct binary *binary = mapping->binary;
        struct record record = {.map = {mapping->start, mapping->end - mapping->start,
                                        mapping->start + mapping->file_bias}};
        record.parts[PART_TEXT] =
            (struct span){(const uint8_t *)binary->path, strlen(binary->path) + 1};
        if (binary->kind == BINARY_FILE)
            record.map.build_id = binary->build_id;
        /* Without a build id, only the inode in /proc proves that a file is still the same. */
        if (binary->kind == BINARY_FILE && !binary->build_id.size)
            process->is_stale = true;
        else
            deferred_maps_add(process, &record);
    }
    maps_deinit(&process->maps);
    buffer_put(&process->deferred_maps, newer.items, newer.count);
}
