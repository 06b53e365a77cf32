#include "binary/store.h"

#include "base/clock.h"
#include "base/row_set.h"
#include "base/strings.h"
#include "base/text.h"
#include "binary/download.h"
#include "binary/process_image.h"
#include "elf/apk.h"

#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#define DELETED " (deleted)"

/* A build id where there is one. Otherwise the state of the file, as inode numbers are reused. */
struct identity {
    string_id path;
    struct build_id build_id;
    uint64_t code_hash, inode, size, written_ns;
    uint64_t member; /* in an archive: the offset of the mapping, plus one */
};

struct binary_store {
    struct binary_store_settings settings;
    struct strings paths;
    ROW_SET(struct identity) identities;
    VECTOR(struct binary *) by_identity;
    VECTOR(struct binary *) all;
    VECTOR(struct carried_table *) carried_by_path;
};

/* A search for the file of one mapping. */
struct hunt {
    struct binary_store *store;
    const struct binary_query *query;
    const char *path;
    struct identity identity;
    enum binary_problem problem;
};

struct binary_store *binary_store_create(const struct binary_store_settings *settings)
{
    struct binary_store *store = NEW(struct binary_store);
    store->settings = *settings;
    return store;
}

void binary_store_destroy(struct binary_store *store)
{
    if (!store)
        return;
    vector_each (binary, &store->all)
        binary_destroy(*binary);
    vector_each (table, &store->carried_by_path) {
        if (*table)
            carried_table_deinit(*table);
        free(*table);
    }
    vector_free(&store->carried_by_path);
    vector_free(&store->all);
    vector_free(&store->by_identity);
    row_set_free(&store->identities);
    strings_deinit(&store->paths);
    free(store);
}

struct carried_table *binary_store_carried(struct binary_store *store, const char *path)
{
    return *vector_at(&store->carried_by_path, strings_intern(&store->paths, path));
}

struct carried_table *binary_store_carry(struct binary_store *store, const char *path,
                                         const struct carried_layout *layout)
{
    struct carried_table **table =
        vector_at(&store->carried_by_path, strings_intern(&store->paths, path));
    if (*table)
        return *table;
    *table = NEW(struct carried_table);
    (*table)->layout = *layout;
    vector_each (binary, &store->all)
        if (strcmp((*binary)->path, path) == 0)
            (*binary)->carried = *table;
    return *table;
}

static enum binary_kind kind_of(struct binary_store *store, const char *path)
{
    static const char *const anonymous[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV"};
    if (strcmp(path, "[vdso]") == 0)
        return BINARY_VDSO;
    const struct carried_table *carried = binary_store_carried(store, path);
    if (carried)
        return carried->layout.kind == CARRIED_ABSOLUTE ? BINARY_ANONYMOUS : BINARY_FILE;
    for (size_t i = 0; i < ARRAY_COUNT(anonymous); i++)
        if (text_starts_with(path, anonymous[i]))
            return BINARY_ANONYMOUS;
    return path[0] == '/' ? BINARY_FILE : BINARY_ANONYMOUS;
}

static struct file_search search_of(const struct binary_store *store,
                                    const struct binary_query *query)
{
    return (struct file_search){store->settings.symfs, store->settings.downloads, query->live_pid};
}

static struct binary *add_binary(struct binary_store *store, const char *path,
                                 const struct binary_query *query, struct image *image,
                                 enum binary_problem problem)
{
    struct binary *binary = NEW(struct binary);
    vector_push(&store->all, binary);
    *binary = (struct binary){.id = store->all.count,
                              .kind = kind_of(store, path),
                              .problem = problem,
                              .path = string_copy(path),
                              .build_id = image ? image->build_id : query->build_id,
                              .image = image,
                              .search = search_of(store, query),
                              .carried = binary_store_carried(store, path)};
    if (binary->carried && !binary->carried->layout.has_min_offset) {
        binary->carried->layout.min_offset = query->file_offset;
        binary->carried->layout.has_min_offset = true;
    }
    if (image && !image->build_id.size)
        binary->code_hash = image_code_hash(image);
    return binary;
}

struct binary *binary_store_adopt(struct binary_store *store, const char *path,
                                  enum binary_kind kind, struct image *image)
{
    if (!image)
        return NULL;
    struct binary *binary = add_binary(store, path, &(struct binary_query){0}, image, BINARY_FINE);
    binary->kind = kind;
    return binary;
}

static struct binary **slot_of(struct binary_store *store, struct identity identity)
{
    return vector_at(&store->by_identity, row_set_intern(&store->identities, identity));
}

/* Every process of one word size has the same vDSO, so ours serves for theirs. */
static struct image *own_vdso(const struct binary_query *query)
{
    const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    if (!header || header->e_ident[EI_CLASS] != ELFCLASS64)
        return NULL;
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    OWNED(image) struct image *image = image_from_bytes((struct span){(const void *)header, size});
    bool is_same_kind = (query->live_pid || query->is_of_this_boot) && query->word_size == 8;
    bool is_proven =
        image && (is_same_kind || build_id_matches(&image->build_id, &query->build_id));
    return is_proven ? MOVE(image) : NULL;
}

static struct image *find_vdso(const struct binary_store *store, const struct binary_query *query)
{
    struct image *image = own_vdso(query);
    struct file_search search = search_of(store, query);
    SCOPED(places) struct places places = {0};
    if (!image)
        places_add_perf_cache(&places, &search, &query->build_id, "vdso");
    vector_each (path, &places)
        if ((image = image_open_build(*path, &query->build_id)))
            break;
    return image;
}

static struct binary *add_vdso(struct binary_store *store, const char *path,
                               struct binary_query query)
{
    struct image *image = find_vdso(store, &query);
    /* A perf.data can give the 64-bit vDSO's build id to both. No reader may go by it either. */
    if (image && query.word_size && image->word_size != query.word_size) {
        image_destroy(MOVE(image));
        query.build_id = (struct build_id){0};
    }
    return add_binary(store, path, &query, image, image ? BINARY_FINE : BINARY_MISSING);
}

static struct binary *find_in_memory(struct binary_store *store, const char *path,
                                     const struct binary_query *query, struct identity identity)
{
    bool is_vdso = kind_of(store, path) == BINARY_VDSO;
    identity.size = is_vdso ? query->word_size : 0;
    struct binary **slot = slot_of(store, identity);
    if (!*slot)
        *slot = is_vdso ? add_vdso(store, path, *query)
                        : add_binary(store, path, query, NULL, BINARY_FINE);
    return *slot;
}

static bool is_identified(const struct binary_query *query)
{
    return query->build_id.size || query->code_hash;
}

static bool is_wanted(const struct binary_query *query, struct image *image)
{
    if (query->build_id.size)
        return build_id_matches(&image->build_id, &query->build_id);
    return !query->code_hash || query->code_hash == image_code_hash(image);
}

/* Takes over @p found. */
static struct binary *accept_image(struct hunt *hunt, struct identity identity, const char *path,
                                   struct image *found)
{
    OWNED(image) struct image *image = found;
    if (!image || !is_wanted(hunt->query, image) || image_lacks_code(image))
        return NULL;
    struct binary *binary = add_binary(hunt->store, path, hunt->query, MOVE(image), BINARY_FINE);
    *slot_of(hunt->store, identity) = binary;
    return binary;
}

static struct binary *known_as(struct hunt *hunt, struct identity identity)
{
    struct binary *binary = *slot_of(hunt->store, identity);
    return binary && binary_image(binary) ? binary : NULL;
}

/* How a file came to be tried. */
enum lead {
    LEAD_NAME,  /* it has the mapping's path */
    LEAD_SYMFS, /* it has that path under the symfs, so the user vouches for it */
    LEAD_OTHER,
};

/* Without an identity, the file must be the very one that was mapped, and unwritten since. */
static bool could_be_mapped_file(const struct binary_query *query, const struct stat *status)
{
    uint64_t written_ns = MIN(timespec_ns(status->st_mtim), timespec_ns(status->st_ctim));
    return (!query->inode || query->inode == status->st_ino) &&
           (!query->mapped_wall_ns || written_ns <= query->mapped_wall_ns);
}

static struct binary *try_archive(struct hunt *hunt, struct identity identity, const char *file)
{
    OWNED_MEMORY char *member = NULL;
    struct image *image = apk_open_at(file, hunt->query->file_offset, &member);
    OWNED_MEMORY char *path =
        image ? string_format("%s" APK_SEPARATOR "%s", hunt->path, member) : NULL;
    return accept_image(hunt, identity, path, image);
}

/* @p member is the name of one in the archive @p file, or NULL. */
static struct binary *try_file(struct hunt *hunt, const char *file, const char *member,
                               enum lead lead)
{
    const struct binary_query *query = hunt->query;
    struct stat status;
    if (stat(file, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    struct identity identity = hunt->identity;
    if (!is_identified(query)) {
        if (lead != LEAD_SYMFS && !could_be_mapped_file(query, &status)) {
            hunt->problem = lead == LEAD_NAME ? BINARY_MISMATCH : hunt->problem;
            return NULL;
        }
        identity.inode = status.st_ino;
        identity.size = status.st_size;
        identity.written_ns = timespec_ns(status.st_mtim);
    }
    struct identity in_archive = identity;
    in_archive.member = query->file_offset + 1;
    struct binary *binary = known_as(hunt, identity);
    if (binary || (binary = known_as(hunt, in_archive)))
        return binary;

    struct image *image = member ? apk_open_named(file, member, query->file_offset) : NULL;
    OWNED(error) struct error *error = member ? NULL : image_open(file, &image);
    if (lead != LEAD_OTHER && !(error && error->code) && !(image && image_lacks_code(image)))
        hunt->problem = is_identified(query) ? BINARY_MISMATCH : BINARY_NOT_ELF;
    return error ? try_archive(hunt, in_archive, file)
                 : accept_image(hunt, identity, hunt->path, image);
}

/* The mapping's path under @p root. It may be that of a member of an archive. */
static struct binary *try_under(struct hunt *hunt, const char *root, enum lead lead)
{
    OWNED_MEMORY char *file = string_format("%s%s", root, hunt->path);
    struct binary *binary = try_file(hunt, file, NULL, lead);
    char *separator = binary ? NULL : strstr(file + strlen(root), APK_SEPARATOR);
    if (!separator)
        return binary;
    *separator = 0;
    return try_file(hunt, file, separator + strlen(APK_SEPARATOR), lead);
}

static struct binary *try_places(struct hunt *hunt, const struct places *places)
{
    struct binary *binary = NULL;
    vector_each (place, places)
        if ((binary = try_file(hunt, *place, NULL, LEAD_OTHER)))
            break;
    return binary;
}

/* These reach other mount namespaces and deleted files; map_files only with privilege. */
static struct binary *try_process(struct hunt *hunt)
{
    const struct binary_query *query = hunt->query;
    OWNED_MEMORY char *root = string_format("/proc/%d/root", query->live_pid);
    struct binary *binary = try_under(hunt, root, LEAD_NAME);
    if (binary)
        return binary;
    SCOPED(places) struct places places = {0};
    vector_push(&places, string_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, query->live_pid,
                                       query->start, query->start + query->size));
    if (query->build_id.size || query->inode)
        vector_push(&places, string_format("/proc/%d/exe", query->live_pid));
    return try_places(hunt, &places);
}

static struct binary *try_backups(struct hunt *hunt, const char *symfs)
{
    const char *separator = strstr(hunt->path, APK_SEPARATOR);
    size_t length = separator ? (size_t)(separator - hunt->path) : strlen(hunt->path);
    OWNED_MEMORY char *file = string_format("%s%.*s", symfs, (int)length, hunt->path);
    SCOPED(places) struct places places = {0};
    places_add_backups(&places, file);
    struct binary *binary = NULL;
    vector_each (place, &places)
        if ((binary = try_file(hunt, *place, separator ? separator + strlen(APK_SEPARATOR) : NULL,
                               LEAD_OTHER)))
            break;
    return binary;
}

static struct binary *try_symfs(struct hunt *hunt, const struct file_search *search)
{
    struct binary *binary = try_under(hunt, search->symfs, LEAD_SYMFS);
    if (!binary && is_identified(hunt->query))
        binary = try_backups(hunt, search->symfs);
    SCOPED(places) struct places places = {0};
    if (!binary && is_identified(hunt->query))
        places_add_simpleperf(&places, search, &hunt->query->build_id, hunt->path);
    /* A file atop the symfs was put there for this mapping, so another build is worth a word. */
    vector_each (place, &places)
        if ((binary = try_file(hunt, *place, NULL, LEAD_SYMFS)))
            break;
    return binary;
}

static struct binary *try_build_id(struct hunt *hunt, const struct file_search *search)
{
    const struct build_id *id = &hunt->query->build_id;
    SCOPED(places) struct places places = {0};
    places_add_build_id(&places, search, id, "");
    places_add_build_id(&places, search, id, ".debug");
    places_add_perf_cache(&places, search, id, "elf");
    struct binary *binary = try_places(hunt, &places);
    if (binary || search->downloads == DOWNLOAD_NOTHING)
        return binary;
    return accept_image(hunt, hunt->identity, hunt->path, download_image(id, DOWNLOAD_EXECUTABLE));
}

/* The last resort of an ordinary user, for a library that was deleted or replaced. */
static struct binary *try_memory(struct hunt *hunt)
{
    const struct binary_query *query = hunt->query;
    struct identity identity = hunt->identity;
    identity.inode = query->inode;
    struct binary *binary = query->inode ? known_as(hunt, identity) : NULL;
    if (binary || !(query->inode || query->build_id.size))
        return binary;
    return accept_image(
        hunt, identity, hunt->path,
        process_image_read(query->live_pid, query->start, hunt->path, query->inode));
}

static struct binary *hunt_down(struct hunt *hunt)
{
    const struct binary_query *query = hunt->query;
    struct file_search search = search_of(hunt->store, query);
    struct binary *binary = query->live_pid ? try_process(hunt) : NULL;
    if (!binary && search.symfs)
        binary = try_symfs(hunt, &search);
    if (!binary && (is_identified(query) || query->inode || !hunt->store->settings.needs_proof))
        binary = try_under(hunt, "", LEAD_NAME);
    if (!binary)
        binary = try_build_id(hunt, &search);
    bool is_program = hunt->problem != BINARY_NOT_ELF || strstr(hunt->path, ".so");
    return !binary && query->live_pid && is_program ? try_memory(hunt) : binary;
}

struct binary *binary_store_find(struct binary_store *store, const struct binary_query *query)
{
    OWNED_MEMORY char *path = string_copy(query->path);
    if (text_ends_with(path, DELETED))
        path[strlen(path) - strlen(DELETED)] = 0;
    struct identity identity = {strings_intern(&store->paths, path), query->build_id,
                                query->code_hash};
    if (kind_of(store, path) != BINARY_FILE)
        return find_in_memory(store, path, query, identity);

    /* A live process may show us a file that an earlier one could not. */
    struct binary *known = *slot_of(store, identity);
    if (known && (binary_image(known) || (!query->live_pid && is_identified(query))))
        return known;

    /* JIT compilers map their code twice through a memfd. */
    bool is_generated = text_starts_with(path, "/memfd:") && !query->build_id.size;
    struct hunt hunt = {store, query, path, identity,
                        is_generated ? BINARY_NOT_ELF : BINARY_MISSING};
    struct binary *found = hunt_down(&hunt);
    if (found)
        return found;
    if (!known || known->image)
        known = *slot_of(store, identity) = add_binary(store, path, query, NULL, hunt.problem);
    return known;
}

size_t binary_store_count(const struct binary_store *store)
{
    return store->all.count;
}

void binary_store_release_pages(const struct binary_store *store)
{
    vector_each (binary, &store->all)
        if ((*binary)->image)
            mapped_file_release(&(*binary)->image->file, (*binary)->image->bytes);
}
