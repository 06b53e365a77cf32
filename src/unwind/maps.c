#include "unwind/maps.h"

/* A tree of two levels, so that a change copies the root and a leaf, and shares the rest. */
enum { LEAF_MAPPINGS = 64 };

/* It never changes, and is never empty. */
struct leaf {
    size_t users, count;
    struct mapping items[];
};

struct leaf_entry {
    uint64_t end; /* of its last mapping */
    struct leaf *leaf;
};

struct maps_root {
    VECTOR(struct leaf_entry) leaves;
    size_t mapping_count;
    size_t users;
};

struct mapping mapping_create(struct binary *binary, uint64_t start, uint64_t size,
                              uint64_t file_offset)
{
    uint64_t own_start = binary->kind == BINARY_FILE ? file_offset : start;
    if (binary->kind == BINARY_VDSO)
        own_start = file_offset = 0;
    if (binary->image)
        image_mapping_address(binary->image, file_offset, size, &own_start);
    return (struct mapping){.start = start,
                            .end = start + MIN(size, UINT64_MAX - start),
                            .bias = own_start - start,
                            .binary = binary,
                            .file_bias = file_offset - start};
}

static bool is_loaded_with_bias(const struct maps *maps, const struct binary *binary, uint64_t bias)
{
    vector_each (segment, &binary->image->segments) {
        const struct mapping *mapping = maps_find(maps, segment->address - bias);
        if (mapping && mapping->binary == binary && mapping->bias == bias)
            return true;
    }
    return false;
}

/* All segments of a loaded file have one bias, which is 0 if it is where it was linked to be. */
struct mapping mapping_create_among(const struct maps *maps, struct binary *binary, uint64_t start,
                                    uint64_t size, uint64_t file_offset)
{
    struct mapping mapping = mapping_create(binary, start, size, file_offset);
    if (!binary->image || binary->kind != BINARY_FILE || !mapping.bias)
        return mapping;
    uint64_t offset = file_offset - binary->image->member_offset;
    vector_each (segment, &binary->image->segments) {
        uint64_t bias = segment->address - segment->file_offset + offset - start;
        if (bias != mapping.bias && segment->executable &&
            segment_overlaps(segment, offset, size) &&
            (!bias || is_loaded_with_bias(maps, binary, bias))) {
            mapping.bias = bias;
            break;
        }
    }
    return mapping;
}

static struct leaf_entry leaf_create(const struct mapping *mappings, size_t count)
{
    struct leaf *leaf = memory_resize(NULL, 1, sizeof *leaf + count * sizeof *mappings);
    leaf->users = 1;
    leaf->count = count;
    memcpy(leaf->items, mappings, count * sizeof *mappings);
    return (struct leaf_entry){.end = mappings[count - 1].end, .leaf = leaf};
}

static void leaf_release(struct leaf *leaf)
{
    if (!--leaf->users)
        free(leaf);
}

/* A root that others share is left to them. */
static struct maps_root *unshare_root(struct maps *maps)
{
    struct maps_root *shared = maps->root;
    if (shared && shared->users == 1)
        return shared;
    struct maps_root *root = maps->root = NEW(struct maps_root);
    root->users = 1;
    if (!shared)
        return root;
    shared->users--;
    root->mapping_count = shared->mapping_count;
    vector_reserve(&root->leaves, shared->leaves.count + 1);
    vector_each (entry, &shared->leaves) {
        entry->leaf->users++;
        vector_push(&root->leaves, *entry);
    }
    return root;
}

/* Put @p count @p mappings in place of the leaves from @p first to before @p after. */
static void replace_leaves(struct maps_root *root, size_t first, size_t after,
                           const struct mapping *mappings, size_t count)
{
    for (size_t at = first; at < after; at++) {
        root->mapping_count -= root->leaves.items[at].leaf->count;
        leaf_release(root->leaves.items[at].leaf);
    }
    root->mapping_count += count;
    size_t added = (count + LEAF_MAPPINGS - 1) / LEAF_MAPPINGS, above = root->leaves.count - after;
    vector_reserve(&root->leaves, first + added + above);
    root->leaves.count = first + added + above;
    struct leaf_entry *entries = root->leaves.items;
    if (first + added != after)
        memmove(entries + first + added, entries + after, above * sizeof *entries);
    for (size_t i = 0; i < added; i++) {
        size_t from = count * i / added;
        entries[first + i] = leaf_create(mappings + from, count * (i + 1) / added - from);
    }
}

void maps_insert(struct maps *maps, struct mapping mapping)
{
    if (mapping.start >= mapping.end)
        return;
    struct maps_root *root = unshare_root(maps);
    struct mapping merged[2 * LEAF_MAPPINGS + 1];
    if (!root->leaves.count) {
        replace_leaves(root, 0, 0, &mapping, 1);
        return;
    }
    size_t first = vector_rank(&root->leaves, end, mapping.start);
    size_t last = vector_rank(&root->leaves, end, mapping.end - 1);
    first = MIN(first, root->leaves.count - 1);
    last = MIN(last, root->leaves.count - 1);

    size_t count = 0;
    const struct leaf *low = root->leaves.items[first].leaf, *high = root->leaves.items[last].leaf;
    for (size_t i = 0; i < low->count && low->items[i].start < mapping.start; i++) {
        merged[count] = low->items[i];
        merged[count++].end = MIN(low->items[i].end, mapping.start);
    }
    merged[count++] = mapping;
    for (size_t i = vector_rank(high, end, mapping.end); i < high->count; i++) {
        merged[count] = high->items[i];
        merged[count++].start = MAX(high->items[i].start, mapping.end);
    }
    replace_leaves(root, first, last + 1, merged, count);
}

void maps_copy(struct maps *to, const struct maps *from)
{
    struct maps_root *root = from->root;
    if (root)
        root->users++;
    maps_deinit(to);
    to->root = root;
}

static void root_release(struct maps_root *root)
{
    if (!root || --root->users)
        return;
    vector_each (entry, &root->leaves)
        leaf_release(entry->leaf);
    vector_free(&root->leaves);
    free(root);
}

void maps_lay_over(struct maps *maps, const struct maps *overlay)
{
    if (overlay->root)
        overlay->root->users++;
    root_release(maps->overlay);
    maps->overlay = overlay->root;
}

void maps_deinit(struct maps *maps)
{
    root_release(MOVE(maps->root));
    root_release(MOVE(maps->overlay));
}

size_t maps_count(const struct maps *maps)
{
    return maps->root ? maps->root->mapping_count : 0;
}

uint64_t maps_end(const struct maps *maps)
{
    return maps->root ? maps->root->leaves.items[maps->root->leaves.count - 1].end : 0;
}

const struct mapping *maps_find_from(const struct maps *maps, uint64_t address)
{
    if (address >= maps_end(maps))
        return NULL;
    const struct maps_root *root = maps->root;
    const struct leaf *leaf = root->leaves.items[vector_rank(&root->leaves, end, address)].leaf;
    /* Without branches, which a stack's hops between libraries would mispredict. */
    const struct mapping *low = leaf->items;
    for (size_t count = leaf->count, half; (half = count / 2); count -= half)
        low += low[half - 1].end <= address ? half : 0;
    return low;
}

const struct mapping *maps_find_in_overlay(const struct maps *maps, const struct mapping *under,
                                           uint64_t address)
{
    if (!binary_is_generated(under->binary))
        return under;
    const struct mapping *over = maps_find_from(&(struct maps){.root = maps->overlay}, address);
    return over && over->start <= address && over->binary ? over : under;
}
