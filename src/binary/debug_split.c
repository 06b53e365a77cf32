#include "binary/debug_split.h"

#include "base/text.h"

#include <dwarf.h>

static struct image *open_image(struct split_units *split, const char *path)
{
    struct image *image = NULL;
    if (!error_discard(image_open(path, &image)))
        vector_push(&split->images, image);
    return image;
}

static struct debug_file *add_file(struct split_units *split, struct image *image)
{
    struct debug_file *file = NEW(struct debug_file);
    *file = (struct debug_file){.image = image, .is_split = true};
    vector_push(&split->files, file);
    return file;
}

static const struct debug_unit *find_unit(struct debug_file *file,
                                          const struct debug_unit *skeleton)
{
    for (uint64_t offset = 0; offset < debug_file_section(file, DEBUG_INFO).size;
         offset = debug_file_next_unit(file, offset)) {
        struct debug_unit *unit = debug_file_unit(file, offset);
        if (unit && unit->dwo_id == skeleton->dwo_id) {
            unit->skeleton = skeleton;
            return unit;
        }
    }
    return NULL;
}

static uint64_t item_of(struct span array, uint64_t index, size_t size)
{
    struct cursor cursor = cursor_over(span_from(array, index * size));
    return cursor_uint(&cursor, size);
}

/* The row, from 1, of a unit in a package's hash table; or 0. */
static uint64_t find_row(struct span ids, struct span rows, uint64_t id)
{
    uint64_t count = rows.size / 4, mask = count - 1;
    for (uint64_t slot = id & mask; count--; slot = (slot + ((id >> 32) | 1)) & mask) {
        uint64_t row = item_of(rows, slot, 4);
        if (!row || item_of(ids, slot, 8) == id)
            return row;
    }
    return 0;
}

static enum debug_section section_of_column(uint16_t version, uint64_t kind)
{
    if (kind == DW_SECT_RNGLISTS && version == 5)
        return DEBUG_RNGLISTS;
    return kind == DW_SECT_INFO          ? DEBUG_INFO
           : kind == DW_SECT_ABBREV      ? DEBUG_ABBREV
           : kind == DW_SECT_STR_OFFSETS ? DEBUG_STR_OFFSETS
                                         : DEBUG_SECTION_COUNT;
}

/* A unit of a package sees only its own part of each section. */
static const struct debug_unit *find_in_package(struct split_units *split, struct image *package,
                                                const struct debug_unit *skeleton)
{
    struct cursor index = cursor_over(image_section(package, ".debug_cu_index").bytes);
    uint16_t version = cursor_u32(&index);
    uint64_t columns = cursor_u32(&index), units = cursor_u32(&index), slots = cursor_u32(&index);
    struct span ids = cursor_take_array(&index, slots, 8);
    uint64_t row = find_row(ids, cursor_take_array(&index, slots, 4), skeleton->dwo_id);
    struct span kinds = cursor_take_array(&index, columns, 4);
    struct span offsets = cursor_take_array(&index, units, kinds.size);
    struct span sizes = cursor_take_array(&index, units, kinds.size);
    if (!row || index.failed)
        return NULL;
    struct debug_file *file = add_file(split, package);
    for (uint64_t column = 0, cell = (row - 1) * columns; column < columns; column++, cell++) {
        enum debug_section section = section_of_column(version, item_of(kinds, column, 4));
        if (section != DEBUG_SECTION_COUNT)
            file->sections[section] =
                span_slice(debug_file_section(file, section), item_of(offsets, cell, 4),
                           item_of(sizes, cell, 4));
    }
    return find_unit(file, skeleton);
}

static void open_packages(struct split_units *split, struct binary *binary)
{
    const struct image *debug = binary_debug_image(binary);
    const char *paths[] = {binary->image ? binary->image->path : NULL, debug ? debug->path : NULL};
    for (size_t i = 0; i < ARRAY_COUNT(paths); i++) {
        OWNED_MEMORY char *path = paths[i] ? string_format("%s.dwp", paths[i]) : NULL;
        struct image *package = path ? open_image(split, path) : NULL;
        if (package)
            vector_push(&split->packages, package);
    }
    split->has_packages = true;
}

const struct debug_unit *split_units_find(struct split_units *split, struct binary *binary,
                                          const struct debug_unit *skeleton)
{
    if (!split->has_packages)
        open_packages(split, binary);
    const struct debug_unit *unit = NULL;
    vector_each (package, &split->packages)
        if ((unit = find_in_package(split, *package, skeleton)))
            return unit;

    const char *name = debug_unit_string(skeleton, skeleton->root.fields[FIELD_DWO_NAME]);
    const char *directory = debug_unit_string(skeleton, skeleton->root.fields[FIELD_DIRECTORY]);
    OWNED_MEMORY char *path = string_format("%s/%s", *name == '/' ? "" : directory, name);
    SCOPED(search_paths) struct search_paths candidates = {0};
    search_paths_add_rooted(&candidates, &binary->search, path);
    search_paths_add_beside(&candidates, binary->image, name);
    search_paths_add_beside(&candidates, binary->image, text_file_name(name));
    vector_each (candidate, &candidates) {
        struct image *image = open_image(split, *candidate);
        if (image && (unit = find_unit(add_file(split, image), skeleton)))
            break;
    }
    return unit;
}

void split_units_deinit(struct split_units *split)
{
    vector_each (file, &split->files) {
        debug_file_deinit(*file);
        free(*file);
    }
    vector_each (image, &split->images)
        image_destroy(*image);
    vector_free(&split->files);
    vector_free(&split->images);
    vector_free(&split->packages);
}
