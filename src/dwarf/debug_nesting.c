#include "dwarf/debug_nesting.h"

#include <dwarf.h>

static bool gives_scope(uint32_t tag)
{
    return tag == DW_TAG_subprogram || tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
           tag == DW_TAG_namespace || tag == DW_TAG_union_type || tag == DW_TAG_module;
}

static struct debug_parent *parent_at(const struct debug_nesting *nesting, size_t number)
{
    return number ? &nesting->parents.items[number - 1] : NULL;
}

static void close_parent(struct debug_nesting *nesting, struct debug_parent *parent, uint64_t end)
{
    parent->end = end;
    nesting->open = parent->outer;
    if (!parent->has_function)
        nesting->parents.count = parent - nesting->parents.items;
    else if (parent->outer)
        parent_at(nesting, parent->outer)->has_function = true;
}

void debug_nesting_add(struct debug_nesting *nesting, const struct debug_entry *entry,
                       uint64_t offset)
{
    struct debug_parent *open = parent_at(nesting, nesting->open);
    if (!entry->tag) {
        if (open && open->depth == nesting->depth)
            close_parent(nesting, open, offset);
        nesting->depth--;
        return;
    }
    if (open && entry->tag == DW_TAG_subprogram)
        open->has_function = true;
    nesting->depth += entry->has_children;
    if (!entry->has_children || !gives_scope(entry->tag))
        return;
    vector_push(&nesting->parents, (struct debug_parent){.offset = offset,
                                                         .end = UINT64_MAX,
                                                         .outer = nesting->open,
                                                         .tag = entry->tag,
                                                         .depth = nesting->depth});
    nesting->open = nesting->parents.count;
}

void debug_nesting_add_unit(struct debug_nesting *nesting, const struct debug_unit *unit)
{
    struct debug_entry entry;
    for (struct cursor cursor = cursor_over(unit->children); cursor.left;) {
        uint64_t offset = unit->bytes.size - cursor.left;
        if (!debug_read_entry(unit, &cursor, false, &entry))
            break;
        debug_nesting_add(nesting, &entry, offset);
    }
}

const struct debug_parent *debug_nesting_find(const struct debug_nesting *nesting, uint64_t offset)
{
    const struct debug_parent *parent =
        offset ? parent_at(nesting, vector_rank(&nesting->parents, offset, offset - 1)) : NULL;
    while (parent && parent->end <= offset)
        parent = parent_at(nesting, parent->outer);
    return parent;
}

void debug_nesting_deinit(struct debug_nesting *nesting)
{
    vector_free(&nesting->parents);
}
