#include "profile/row_copier.h"

static void translate(struct row_copier *copier, enum chunk_type table, void *row)
{
    for (const struct column *column = format_tables[table].columns; column->size; column++) {
        if (!column->refers_to)
            continue;
        uint32_t *id = (void *)((char *)row + column->offset);
        *id = row_copier_copy(copier, column->refers_to, *id);
    }
}

#define COPY(set)                                                                                  \
    ({                                                                                             \
        __auto_type copy_ = copier->from->set.items[id];                                           \
        translate(copier, table, &copy_);                                                          \
        row_set_intern(&copier->to->set, copy_);                                                   \
    })

/* From the root down, as a stack can be too deep for recursion. */
static stack_id copy_stack(struct row_copier *copier, stack_id id)
{
    const struct stack *stacks = copier->from->stacks.items;
    uint32_t *known = vector_at(&copier->ids[CHUNK_STACKS], id) - id;
    for (; id && !known[id]; id = stacks[id].caller)
        vector_push(&copier->path, id);
    while (copier->path.count) {
        stack_id callee = copier->path.items[--copier->path.count];
        frame_id frame = row_copier_copy(copier, CHUNK_FRAMES, stacks[callee].frame);
        known[callee] =
            profile_intern_stack(copier->to, (struct stack){.caller = known[id], .frame = frame});
        id = callee;
    }
    return known[id];
}

static uint32_t copy_row(struct row_copier *copier, enum chunk_type table, uint32_t id)
{
    switch (table) {
    case CHUNK_PROPERTIES:
        return COPY(properties);
    case CHUNK_EVENTS:
        return COPY(events);
    case CHUNK_MODULES:
        return COPY(modules);
    case CHUNK_FUNCTIONS:
        return COPY(functions);
    case CHUNK_FRAMES:
        return COPY(frames);
    case CHUNK_STACKS:
        return copy_stack(copier, id);
    case CHUNK_THREADS:
        return COPY(threads);
    case CHUNK_NOTES:
        return COPY(notes);
    default:
        return profile_intern(copier->to, profile_text(copier->from, id));
    }
}

uint32_t row_copier_copy(struct row_copier *copier, enum chunk_type table, uint32_t id)
{
    uint32_t copy = *vector_at(&copier->ids[table], id);
    if (copy || !id)
        return copy;
    copy = copy_row(copier, table, id);
    struct span image =
        table == CHUNK_MODULES ? profile_attachment(copier->from, id) : (struct span){0};
    if (image.size && !profile_attachment(copier->to, copy).size)
        profile_attach(copier->to, copy, image);
    return copier->ids[table].items[id] = copy;
}

void row_copier_deinit(struct row_copier *copier)
{
    for (size_t table = 0; table < ARRAY_COUNT(copier->ids); table++)
        vector_free(&copier->ids[table]);
    vector_free(&copier->path);
}
