#include "pipeline/moved_text.h"

#include "base/clock.h"

/* A mapping can be reported before it is filled, so it is checked again, at doubling intervals. */
enum { MAX_CHECKS = 14, PAGE_BYTES = 4096, READ_BYTES = 256 * 1024 };

struct text_check {
    struct task *task;
    struct proc_gate *gate;
    struct binary_store *store;
    struct maps *restored;
    struct buffer memory;
    bool has_differences;
    struct record previous; /* in /proc's list */
};

static bool could_be_copy(const struct mapping *mapping)
{
    return mapping && !mapping->binary->image && mapping->binary->kind != BINARY_VDSO;
}

static struct mapping clipped(struct mapping mapping, uint64_t start, uint64_t end)
{
    mapping.start = MAX(mapping.start, start);
    mapping.end = MIN(mapping.end, end);
    return mapping;
}

void moved_text_note_mapping(struct process *process, const struct mapping *mapping,
                             bool is_from_proc)
{
    /* Every x86-64 process has [vsyscall], which is not worth a look. */
    if (!could_be_copy(mapping) || strcmp(mapping->binary->path, "[vsyscall]") == 0)
        return;
    struct moved_text *moved = &process->moved_text;
    bool is_suspect = is_from_proc;
    maps_each_between (under, &process->maps, mapping->start, mapping->end) {
        if (under->binary->kind == BINARY_FILE && under->binary->image) {
            maps_insert(&moved->replaced, clipped(*under, mapping->start, mapping->end));
            is_suspect = true;
        }
    }
    /* A copy is made read-only once it is filled, and runs from then on. */
    maps_each_between (awaited, &moved->replaced, mapping->start, mapping->end)
        moved->next_check_ns = 0;
    moved->has_unknown_past |= is_from_proc;
    if (is_suspect) {
        moved->checks_left = MAX_CHECKS;
        moved->next_check_ns = 0;
    }
}

/* @p text lies within a segment of its binary. Runs of equal pages become one mapping each. */
static void compare_pages(struct text_check *check, struct mapping text)
{
    const struct task *task = check->task;
    uint64_t run = text.start, at = text.start;
    while (at < text.end &&
           proc_gate_memory(check->gate, task->process->pid, task->tid, at,
                            MIN(text.end - at, READ_BYTES - at % PAGE_BYTES), &check->memory)) {
        for (struct cursor rest = cursor_over(buffer_span(&check->memory)); rest.left;) {
            struct span page = cursor_take(&rest, MIN(rest.left, PAGE_BYTES - at % PAGE_BYTES));
            struct span original = image_bytes_at(text.binary->image, at + text.bias);
            if (!span_starts_with(original, page.bytes, page.size)) {
                maps_insert(check->restored, clipped(text, run, at));
                run = at + page.size;
                check->has_differences = true;
            }
            at += page.size;
        }
    }
    maps_insert(check->restored, clipped(text, run, at));
    check->has_differences |= at < text.end;
}

/* Whatever stands in the place of the code that @p place would have. */
static void compare_with_file(struct text_check *check, struct mapping place)
{
    const struct image *image = binary_image(place.binary);
    if (!image)
        return;
    vector_each (segment, &image->segments) {
        if (!segment->executable)
            continue;
        uint64_t start = segment->address - place.bias;
        struct mapping text = clipped(place, start, start + segment->file_size);
        text.file_bias = image->member_offset + segment->file_offset - start;
        maps_each_between (mapping, &check->task->process->maps, text.start, text.end)
            if (could_be_copy(mapping))
                compare_pages(check, clipped(text, mapping->start, mapping->end));
    }
}

/* Any part of a file that is still mapped tells where its code would be. */
static void compare_with_neighbour(struct text_check *check, const struct record *neighbour,
                                   const struct record *copy)
{
    const struct maps *maps = &check->task->process->maps;
    if (!neighbour->map.inode || !could_be_copy(maps_find(maps, copy->map.start)))
        return;
    uint64_t offset = neighbour->map.file_offset;
    struct binary *binary =
        binary_store_find(check->store, &(struct binary_query){.path = record_text(neighbour),
                                                               .inode = neighbour->map.inode,
                                                               .start = neighbour->map.start,
                                                               .size = neighbour->map.size,
                                                               .file_offset = offset,
                                                               .live_pid = check->task->tid});
    if (!binary->image)
        return;
    offset -= binary->image->member_offset;
    vector_each (segment, &binary->image->segments) {
        uint64_t bias = segment->address - segment->file_offset + offset - neighbour->map.start;
        if (segment_overlaps(segment, offset, neighbour->map.size) &&
            !maps_find(check->restored, copy->map.start))
            compare_with_file(check,
                              (struct mapping){.end = UINT64_MAX, .bias = bias, .binary = binary});
    }
}

static void take_listed_mapping(void *context, const struct record *map)
{
    struct text_check *check = context;
    compare_with_neighbour(check, &check->previous, map);
    compare_with_neighbour(check, map, &check->previous);
    check->previous = *map;
}

void moved_text_check(struct task *task, uint64_t time_ns, struct proc_gate *gate,
                      struct binary_store *store, struct maps *restored)
{
    struct process *process = task->process;
    struct moved_text *moved = &process->moved_text;
    struct text_check check = {.task = task, .gate = gate, .store = store, .restored = restored};
    if (moved->has_unknown_past)
        proc_gate_all_maps(gate, process->pid, task->tid, take_listed_mapping, &check);
    moved->has_unknown_past = check.has_differences = false;
    maps_each (place, &moved->replaced)
        compare_with_file(&check, *place);
    buffer_deinit(&check.memory);
    maps_each (mapping, restored)
        maps_insert(&process->maps, *mapping);
    moved->next_check_ns = time_ns + (NS_PER_MS << (MAX_CHECKS - moved->checks_left));
    if (!--moved->checks_left || !check.has_differences)
        moved_text_deinit(moved);
}
