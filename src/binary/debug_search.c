#include "binary/debug_search.h"

#include "base/text.h"
#include "binary/download.h"
#include "cache/cache.h"
#include "elf/unpack.h"

#include <zlib.h>

enum { MAX_MINI_BYTES = 256 << 20 };

struct debug_link {
    const char *name;
    uint32_t checksum;
};

static struct debug_link read_link(struct image *image)
{
    struct span bytes = image ? image_section(image, ".gnu_debuglink").bytes : (struct span){0};
    struct cursor checksum = cursor_over(span_from(bytes, bytes.size - 4));
    return (struct debug_link){.name = span_string(bytes, 0), .checksum = cursor_u32(&checksum)};
}

static void add_rooted(struct search_paths *candidates, const struct debug_query *query,
                       const char *tree, const char *subdirectory, const char *name)
{
    int length = (int)(text_file_name(query->path) - query->path);
    OWNED_MEMORY char *path =
        string_format("%s%.*s%s%s", tree, length, query->path, subdirectory, name);
    search_paths_add_rooted(candidates, &query->search, path);
}

static void add_named(struct search_paths *candidates, const struct debug_query *query,
                      const char *name)
{
    add_rooted(candidates, query, "", "", name);
    add_rooted(candidates, query, "", ".debug/", name);
    add_rooted(candidates, query, "/usr/lib/debug", "", name);
    search_paths_add_beside(candidates, query->image, name);
    if (query->search.symfs)
        vector_push(candidates, string_format("%s/%s", query->search.symfs, name));
}

static void list_paths(const struct debug_query *query, const char *link, struct search_paths *out)
{
    const struct build_id *id = &query->build_id;
    search_paths_add_build_id(out, &query->search, id, ".debug");
    if (*link)
        add_named(out, query, link);
    if (!id->size)
        return;
    OWNED_MEMORY char *name = string_format("%s.debug", text_file_name(query->path));
    search_paths_add_simpleperf(out, &query->search, id, query->path);
    if (*query->path == '/') {
        add_named(out, query, name);
        add_named(out, query, text_file_name(query->path));
    }
    search_paths_add_perf_cache(out, &query->search, id, "debug");
    search_paths_add_perf_cache(out, &query->search, id, "elf");
}

static struct image *open_linked(const char *path, struct debug_link link)
{
    OWNED(image) struct image *image = NULL;
    if (error_discard(image_open(path, &image)))
        return NULL;
    uint32_t checksum = crc32_z(0, image->bytes.bytes, image->bytes.size);
    mapped_file_release(&image->file, image->bytes);
    return checksum == link.checksum ? MOVE(image) : NULL;
}

static struct image *unpack_mini(struct span packed)
{
    SCOPED(buffer) struct buffer bytes = unpack_xz(packed, MAX_MINI_BYTES);
    return image_from_buffer(&bytes);
}

static struct image *open_mini(struct image *image)
{
    struct span packed = image_section(image, ".gnu_debugdata").bytes;
    if (!packed.size)
        return NULL;
    if (!image->fingerprint)
        return unpack_mini(packed);
    struct cache_key key = {
        .kind = "mini_debug_info", .build_id = image->build_id, .fingerprint = image->fingerprint};
    SCOPED(cache_entry) struct cache_entry entry = {0};
    /* A copy costs a hundredth of unpacking, and cannot be cut short. */
    OWNED(image)
    struct image *mini = cache_get(&key, &entry) ? image_from_bytes(entry.bytes) : NULL;
    if (!mini || !cache_entry_is_intact(&entry)) {
        image_destroy(mini);
        if (!(mini = unpack_mini(packed)))
            return NULL;
        cache_put(&key, mini->bytes);
    }
    mini->fingerprint = ~image->fingerprint | 1;
    return MOVE(mini);
}

/* The first with DWARF. The first that has only symbols goes to @p with_symbols, if that is empty.
 */
static struct image *open_first(const struct debug_query *query, const struct image *own,
                                struct debug_link link, const struct search_paths *candidates,
                                struct image **with_symbols)
{
    vector_each (path, candidates) {
        OWNED(image)
        struct image *image = query->build_id.size ? image_open_build(*path, &query->build_id)
                                                   : open_linked(*path, link);
        if (!image || (own && own->bytes.size == image->bytes.size && own->path &&
                       strcmp(text_file_name(own->path), text_file_name(*path)) == 0))
            continue;
        if (image_has_section(image, ".debug_info"))
            return MOVE(image);
        if (!*with_symbols && image->has_symtab)
            *with_symbols = MOVE(image);
    }
    return NULL;
}

struct image *debug_search(const struct debug_query *query)
{
    struct image *own = query->image && image_is_intact(query->image) ? query->image : NULL;
    struct debug_link link = read_link(own);
    SCOPED(search_paths) struct search_paths candidates = {0}, indexed = {0};
    list_paths(query, link.name, &candidates);
    OWNED(image) struct image *with_symbols = NULL;
    struct image *found = open_first(query, own, link, &candidates, &with_symbols);
    if (!found && !(own && image_has_section(own, ".debug_info"))) {
        search_paths_add_indexed(&indexed, &query->search, &query->build_id);
        found = open_first(query, own, link, &indexed, &with_symbols);
        if (!found && query->search.downloads == DOWNLOAD_ALL)
            found = download_image(&query->build_id, DOWNLOAD_DEBUG_FILE);
    }
    if (!found)
        found = MOVE(with_symbols);
    return found || !own ? found : open_mini(own);
}

/* DWARF 5 has a section of its own for what GNU's holds: a path and an id. */
static const char *read_supplement_link(struct image *image, struct build_id *id)
{
    struct cursor link = cursor_over(image_section(image, ".gnu_debugaltlink").bytes);
    bool is_standard = !link.left;
    if (is_standard)
        link = cursor_over(span_from(image_section(image, ".debug_sup").bytes, 3));
    const char *name = cursor_string(&link);
    *id = build_id_from(cursor_take(&link, is_standard ? cursor_uleb(&link) : link.left));
    return name;
}

struct image *debug_search_supplement(const struct file_search *search, struct image *image)
{
    struct build_id id;
    const char *name = read_supplement_link(image, &id);
    if (!id.size)
        return NULL;
    SCOPED(search_paths) struct search_paths candidates = {0};
    if (*name == '/')
        search_paths_add_rooted(&candidates, search, name);
    search_paths_add_beside(&candidates, image, *name == '/' ? text_file_name(name) : name);
    search_paths_add_build_id(&candidates, search, &id, ".debug");
    vector_each (path, &candidates) {
        OWNED(image) struct image *found = NULL;
        if (error_discard(image_open(*path, &found)))
            continue;
        struct build_id own_id = found->build_id;
        if (!own_id.size)
            read_supplement_link(found, &own_id);
        if (build_id_matches(&own_id, &id))
            return MOVE(found);
    }
    return search->downloads == DOWNLOAD_ALL ? download_image(&id, DOWNLOAD_DEBUG_FILE) : NULL;
}
