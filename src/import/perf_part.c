#include "import/perf_part.h"

void perf_parts_add(struct perf_parts *parts, const struct mapped_file *file, const char *path,
                    struct perf_stream stream)
{
    vector_push(&parts->all, (struct perf_part){.file = *file,
                                                .path = string_copy(path),
                                                .stream = stream,
                                                .pager = pager_create(file)});
}

struct error *perf_parts_add_siblings(struct perf_parts *parts, const char *path)
{
    for (unsigned number = 0; number <= PERF_MAX_PARTS; number++) {
        OWNED_MEMORY char *sibling = string_format("%s.%u", path, number);
        struct mapped_file file;
        if (number && access(sibling, F_OK) < 0)
            return NULL;
        TRY(mapped_file_open(&file, sibling));
        perf_parts_add(parts, &file, sibling, (struct perf_stream){.data = file.span});
        parts->all.items[parts->all.count - 1].owns_file = true;
    }
    return error_new("%s has more parts than the limit of %d", path, PERF_MAX_PARTS);
}

struct perf_part *perf_parts_next(struct perf_parts *parts)
{
    struct perf_part *next = NULL;
    vector_each (part, &parts->all)
        if (!part->has_ended && (!next || part->last_ns < next->last_ns))
            next = part;
    return next;
}

void perf_parts_deinit(struct perf_parts *parts)
{
    vector_each (part, &parts->all) {
        perf_stream_deinit(&part->stream);
        pager_destroy(part->pager);
        if (part->owns_file)
            mapped_file_deinit(&part->file);
        free(part->path);
    }
    vector_free(&parts->all);
}
