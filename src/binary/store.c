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
struct binary_key {
    string_id path;
    struct build_id build_id;
    uint64_t code_hash, inode, size, written_ns;
    uint64_t member; /* in an archive: the offset of the mapping, plus one */
};

struct binary_store {
    struct binary_store_settings settings;
    struct symfs_index *symfs_index; /* or NULL */
    struct strings paths;
    ROW_SET(struct binary_key) identities;
    VECTOR(struct binary *) by_identity;
    VECTOR(struct binary *) all;
    VECTOR(struct recorded_table *) recorded_by_path;
};

/* A search for the file of one mapping. */
struct file_lookup {
    struct binary_store *store;
    const struct binary_query *query;
    const char *path;
    struct binary_key identity;
    enum binary_problem problem;
};

struct binary_store *binary_store_create(const struct binary_store_settings *settings)
{
    struct binary_store *store = NEW(struct binary_store);
    store->settings = *settings;
    if (settings->symfs) {
        store->symfs_index = NEW(struct symfs_index);
        store->symfs_index->root = settings->symfs;
    }
    return store;
}

void binary_store_destroy(struct binary_store *store)
{
    if (!store)
        return;
    vector_each (binary, &store->all)
        binary_destroy(*binary);
    vector_each (table, &store->recorded_by_path) {
        if (*table)
            recorded_table_deinit(*table);
        free(*table);
    }
    vector_free(&store->recorded_by_path);
    vector_free(&store->all);
    vector_free(&store->by_identity);
    row_set_free(&store->identities);
    strings_deinit(&store->paths);
    if (store->symfs_index)
        symfs_index_deinit(store->symfs_index);
    free(store->symfs_index);
    free(store);
}

struct recorded_table *binary_store_find_recorded(struct binary_store *store, const char *path)
{
    return *vector_at(&store->recorded_by_path, strings_intern(&store->paths, path));
}

struct recorded_table *binary_store_add_recorded(struct binary_store *store, const char *path,
                                                 const struct recorded_layout *layout)
{
    struct recorded_table **table =
        vector_at(&store->recorded_by_path, strings_intern(&store->paths, path));
    if (*table)
        return *table;
    *table = NEW(struct recorded_table);
    (*table)->layout = *layout;
    vector_each (binary, &store->all)
        if (strcmp((*binary)->path, path) == 0)
            (*binary)->recorded = *table;
    return *table;
}

static enum binary_kind kind_of(struct binary_store *store, const char *path)
{
    static const char *const anonymous[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV"};
    if (strcmp(path, "[vdso]") == 0)
        return BINARY_VDSO;
    const struct recorded_table *recorded = binary_store_find_recorded(store, path);
    if (recorded)
        return recorded->layout.kind == RECORDED_ABSOLUTE ? BINARY_ANONYMOUS : BINARY_FILE;
    for (size_t i = 0; i < ARRAY_COUNT(anonymous); i++)
        if (text_starts_with(path, anonymous[i]))
            return BINARY_ANONYMOUS;
    return path[0] == '/' ? BINARY_FILE : BINARY_ANONYMOUS;
}

static struct file_search search_of(const struct binary_store *store,
                                    const struct binary_query *query)
{
    return (struct file_search){.symfs = store->settings.symfs,
                                .symfs_index = store->symfs_index,
                                .downloads = store->settings.downloads,
                                .live_pid = query->live_pid};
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
                              .recorded = binary_store_find_recorded(store, path)};
    if (binary->recorded && !binary->recorded->layout.has_min_offset) {
        binary->recorded->layout.min_offset = query->file_offset;
        binary->recorded->layout.has_min_offset = true;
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

static struct binary **slot_of(struct binary_store *store, struct binary_key identity)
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
    SCOPED(search_paths) struct search_paths candidates = {0};
    if (!image)
        search_paths_add_perf_cache(&candidates, &search, &query->build_id, "vdso");
    vector_each (path, &candidates)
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
                                     const struct binary_query *query, struct binary_key identity)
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
static struct binary *accept_image(struct file_lookup *lookup, struct binary_key identity,
                                   const char *path, struct image *found)
{
    OWNED(image) struct image *image = found;
    if (!image || !is_wanted(lookup->query, image) || image_lacks_code(image))
        return NULL;
    struct binary *binary =
        add_binary(lookup->store, path, lookup->query, MOVE(image), BINARY_FINE);
    *slot_of(lookup->store, identity) = binary;
    return binary;
}

static struct binary *known_as(struct file_lookup *lookup, struct binary_key identity)
{
    struct binary *binary = *slot_of(lookup->store, identity);
    return binary && binary_image(binary) ? binary : NULL;
}

/* How a file came to be tried. */
enum found_by {
    FOUND_BY_PATH,  /* it has the mapping's path */
    FOUND_BY_SYMFS, /* it has that path under the symfs, so the user vouches for it */
    FOUND_BY_OTHER,
};

/* Without an identity, the file must be the very one that was mapped, and unwritten since. */
static bool could_be_mapped_file(const struct binary_query *query, const struct stat *status)
{
    uint64_t written_ns = MIN(timespec_ns(status->st_mtim), timespec_ns(status->st_ctim));
    return (!query->inode || query->inode == status->st_ino) &&
           (!query->mapped_wall_ns || written_ns <= query->mapped_wall_ns);
}

static struct binary *try_archive(struct file_lookup *lookup, struct binary_key identity,
                                  const char *file)
{
    OWNED_MEMORY char *member = NULL;
    struct image *image = apk_open_at(file, lookup->query->file_offset, &member);
    OWNED_MEMORY char *path =
        image ? string_format("%s" APK_SEPARATOR "%s", lookup->path, member) : NULL;
    return accept_image(lookup, identity, path, image);
}

/* @p member is the name of one in the archive @p file, or NULL. */
static struct binary *try_file(struct file_lookup *lookup, const char *file, const char *member,
                               enum found_by found_by)
{
    const struct binary_query *query = lookup->query;
    struct stat status;
    if (stat(file, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    struct binary_key identity = lookup->identity;
    if (!is_identified(query)) {
        if (found_by != FOUND_BY_SYMFS && !could_be_mapped_file(query, &status)) {
            lookup->problem = found_by == FOUND_BY_PATH ? BINARY_MISMATCH : lookup->problem;
            return NULL;
        }
        identity.inode = status.st_ino;
        identity.size = status.st_size;
        identity.written_ns = timespec_ns(status.st_mtim);
    }
    struct binary_key in_archive = identity;
    in_archive.member = query->file_offset + 1;
    struct binary *binary = known_as(lookup, identity);
    if (binary || (binary = known_as(lookup, in_archive)))
        return binary;

    struct image *image = member ? apk_open_named(file, member, query->file_offset) : NULL;
    OWNED(error) struct error *error = member ? NULL : image_open(file, &image);
    if (found_by != FOUND_BY_OTHER && !(error && error->code) &&
        !(image && image_lacks_code(image)))
        lookup->problem = is_identified(query) ? BINARY_MISMATCH : BINARY_NOT_ELF;
    return error ? try_archive(lookup, in_archive, file)
                 : accept_image(lookup, identity, lookup->path, image);
}

/* The mapping's path under @p root. It may be that of a member of an archive. */
static struct binary *try_under(struct file_lookup *lookup, const char *root,
                                enum found_by found_by)
{
    OWNED_MEMORY char *file = string_format("%s%s", root, lookup->path);
    struct binary *binary = try_file(lookup, file, NULL, found_by);
    char *separator = binary ? NULL : strstr(file + strlen(root), APK_SEPARATOR);
    if (!separator)
        return binary;
    *separator = 0;
    return try_file(lookup, file, separator + strlen(APK_SEPARATOR), found_by);
}

static struct binary *try_paths(struct file_lookup *lookup, const struct search_paths *candidates)
{
    struct binary *binary = NULL;
    vector_each (candidate, candidates)
        if ((binary = try_file(lookup, *candidate, NULL, FOUND_BY_OTHER)))
            break;
    return binary;
}

/* These reach other mount namespaces and deleted files; map_files only with privilege. */
static struct binary *try_process(struct file_lookup *lookup)
{
    const struct binary_query *query = lookup->query;
    OWNED_MEMORY char *root = string_format("/proc/%d/root", query->live_pid);
    struct binary *binary = try_under(lookup, root, FOUND_BY_PATH);
    if (binary)
        return binary;
    SCOPED(search_paths) struct search_paths candidates = {0};
    vector_push(&candidates,
                string_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, query->live_pid,
                              query->start, query->start + query->size));
    if (query->build_id.size || query->inode)
        vector_push(&candidates, string_format("/proc/%d/exe", query->live_pid));
    return try_paths(lookup, &candidates);
}

static struct binary *try_backups(struct file_lookup *lookup, const char *symfs)
{
    const char *separator = strstr(lookup->path, APK_SEPARATOR);
    size_t length = separator ? (size_t)(separator - lookup->path) : strlen(lookup->path);
    OWNED_MEMORY char *file = string_format("%s%.*s", symfs, (int)length, lookup->path);
    SCOPED(search_paths) struct search_paths candidates = {0};
    search_paths_add_backups(&candidates, file);
    struct binary *binary = NULL;
    vector_each (candidate, &candidates)
        if ((binary =
                 try_file(lookup, *candidate, separator ? separator + strlen(APK_SEPARATOR) : NULL,
                          FOUND_BY_OTHER)))
            break;
    return binary;
}

static struct binary *try_symfs(struct file_lookup *lookup, const struct file_search *search)
{
    struct binary *binary = try_under(lookup, search->symfs, FOUND_BY_SYMFS);
    if (!binary && is_identified(lookup->query))
        binary = try_backups(lookup, search->symfs);
    SCOPED(search_paths) struct search_paths candidates = {0};
    if (!binary && is_identified(lookup->query))
        search_paths_add_simpleperf(&candidates, search, &lookup->query->build_id, lookup->path);
    /* A file atop the symfs was put there for this mapping, so another build is worth a word. */
    vector_each (candidate, &candidates)
        if ((binary = try_file(lookup, *candidate, NULL, FOUND_BY_SYMFS)))
            break;
    return binary;
}

/* A name alone is the weakest evidence: other directories may have had files of that name. */
static struct binary *try_symfs_by_name(struct file_lookup *lookup, const char *symfs)
{
    OWNED_MEMORY char *file = string_format("%s/%s", symfs, text_file_name(lookup->path));
    return try_file(lookup, file, NULL, FOUND_BY_SYMFS);
}

static struct binary *try_symfs_index(struct file_lookup *lookup, const struct file_search *search)
{
    SCOPED(search_paths) struct search_paths candidates = {0};
    search_paths_add_indexed(&candidates, search, &lookup->query->build_id);
    return try_paths(lookup, &candidates);
}

static struct binary *try_build_id(struct file_lookup *lookup, const struct file_search *search)
{
    const struct build_id *id = &lookup->query->build_id;
    SCOPED(search_paths) struct search_paths candidates = {0};
    search_paths_add_build_id(&candidates, search, id, "");
    search_paths_add_build_id(&candidates, search, id, ".debug");
    search_paths_add_perf_cache(&candidates, search, id, "elf");
    struct binary *binary = try_paths(lookup, &candidates) ?: try_symfs_index(lookup, search);
    if (binary || search->downloads == DOWNLOAD_NOTHING)
        return binary;
    return accept_image(lookup, lookup->identity, lookup->path,
                        download_image(id, DOWNLOAD_EXECUTABLE));
}

/* The last resort of an ordinary user, for a library that was deleted or replaced. */
static struct binary *try_memory(struct file_lookup *lookup)
{
    const struct binary_query *query = lookup->query;
    struct binary_key identity = lookup->identity;
    identity.inode = query->inode;
    struct binary *binary = query->inode ? known_as(lookup, identity) : NULL;
    if (binary || !(query->inode || query->build_id.size))
        return binary;
    return accept_image(
        lookup, identity, lookup->path,
        process_image_read(query->live_pid, query->start, lookup->path, query->inode));
}

static struct binary *lookup_run(struct file_lookup *lookup)
{
    const struct binary_query *query = lookup->query;
    struct file_search search = search_of(lookup->store, query);
    struct binary *binary = query->live_pid ? try_process(lookup) : NULL;
    if (!binary && search.symfs)
        binary = try_symfs(lookup, &search);
    if (!binary && (is_identified(query) || query->inode || !lookup->store->settings.needs_proof))
        binary = try_under(lookup, "", FOUND_BY_PATH);
    if (!binary && search.symfs && !is_identified(query))
        binary = try_symfs_by_name(lookup, search.symfs);
    if (!binary)
        binary = try_build_id(lookup, &search);
    bool is_program = lookup->problem != BINARY_NOT_ELF || strstr(lookup->path, ".so");
    return !binary && query->live_pid && is_program ? try_memory(lookup) : binary;
}

struct binary *binary_store_find(struct binary_store *store, const struct binary_query *query)
{
    OWNED_MEMORY char *path = string_copy(query->path);
    if (text_ends_with(path, DELETED))
        path[strlen(path) - strlen(DELETED)] = 0;
    struct binary_key identity = {.path = strings_intern(&store->paths, path),
                                  .build_id = query->build_id,
                                  .code_hash = query->code_hash};
    if (kind_of(store, path) != BINARY_FILE)
        return find_in_memory(store, path, query, identity);

    /* A live process may show us a file that an earlier one could not. */
    struct binary *known = *slot_of(store, identity);
    if (known && (binary_image(known) || (!query->live_pid && is_identified(query))))
        return known;

    /* JIT compilers map their code twice through a memfd. */
    bool is_generated = text_starts_with(path, "/memfd:") && !query->build_id.size;
    struct file_lookup lookup = {.store = store,
                                 .query = query,
                                 .path = path,
                                 .identity = identity,
                                 .problem = is_generated ? BINARY_NOT_ELF : BINARY_MISSING};
    struct binary *found = lookup_run(&lookup);
    if (found)
        return found;
    if (!known || known->image)
        known = *slot_of(store, identity) = add_binary(store, path, query, NULL, lookup.problem);
    return known;
}

struct file_search binary_store_search(const struct binary_store *store)
{
    return search_of(store, &(struct binary_query){0});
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
