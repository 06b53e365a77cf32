#include "binary/store.h"

#include "base/clock.h"
#include "base/row_set.h"
#include "base/strings.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#define DELETED " (deleted)"

/* A build id where there is one. Otherwise the state of the file, as inode numbers are reused. */
struct identity {
    string_id path;
    struct build_id build_id;
    uint64_t code_hash, inode, size, written_ns;
};

struct binary_store {
    struct binary_store_settings settings;
    struct strings paths;
    ROW_SET(struct identity) identities;
    VECTOR(struct binary *) by_identity;
    VECTOR(struct binary *) all;
    VECTOR(struct carried_table *) carried_by_path;
};

struct candidates {
    char *paths[4];
    size_t count;
};

static void candidates_deinit(struct candidates *candidates)
{
    while (candidates->count)
        free(candidates->paths[--candidates->count]);
}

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
                              .carried = binary_store_carried(store, path)};
    if (binary->carried && !binary->carried->layout.has_min_offset) {
        binary->carried->layout.min_offset = query->file_offset;
        binary->carried->layout.has_min_offset = true;
    }
    if (image && !image->build_id.size)
        binary->code_hash = image_code_hash(image);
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
    bool is_64_bit = query->start > UINT32_MAX;
    if (!header || header->e_ident[EI_CLASS] != ELFCLASS64 || !is_64_bit)
        return NULL;
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    OWNED(image) struct image *image = image_from_bytes((struct span){(const void *)header, size});
    bool is_proven =
        image && (query->live_pid || build_id_matches(&image->build_id, &query->build_id));
    return is_proven ? MOVE(image) : NULL;
}

static struct binary *find_in_memory(struct binary_store *store, const char *path,
                                     const struct binary_query *query, struct identity identity)
{
    bool is_vdso = kind_of(store, path) == BINARY_VDSO;
    identity.size = is_vdso && query->start > UINT32_MAX;
    struct binary **slot = slot_of(store, identity);
    if (!*slot) {
        struct image *image = is_vdso ? own_vdso(query) : NULL;
        *slot =
            add_binary(store, path, query, image, is_vdso && !image ? BINARY_MISSING : BINARY_FINE);
    }
    return *slot;
}

static void list_candidates(const struct binary_store *store, const char *path,
                            const struct binary_query *query, struct candidates *out)
{
    if (query->live_pid) {
        /* These reach deleted files and other mount namespaces. The second needs privilege. */
        out->paths[out->count++] = string_format("/proc/%d/root%s", query->live_pid, path);
        out->paths[out->count++] =
            string_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, query->live_pid, query->start,
                          query->start + query->size);
        if (query->build_id.size || query->inode)
            out->paths[out->count++] = string_format("/proc/%d/exe", query->live_pid);
    }
    const char *root = store->settings.symfs;
    out->paths[out->count++] = string_format("%s%s", root ? root : "", path);
}

/* Without a build id, the file must be the very one that was mapped, and unwritten since. */
static bool could_be_mapped_file(const struct binary_store *store, const struct binary_query *query,
                                 const struct stat *status)
{
    if (query->build_id.size || store->settings.symfs)
        return true;
    uint64_t written_ns = MIN(timespec_ns(status->st_mtim), timespec_ns(status->st_ctim));
    return (!query->inode || query->inode == status->st_ino) &&
           (!query->mapped_wall_ns || written_ns <= query->mapped_wall_ns);
}

static struct binary *try_candidate(struct binary_store *store, const char *path,
                                    const struct binary_query *query, struct identity identity,
                                    const char *candidate, enum binary_problem *problem)
{
    struct stat status;
    if (stat(candidate, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    bool is_by_name = text_ends_with(candidate, path);
    if (is_by_name)
        *problem = BINARY_MISMATCH;
    if (!could_be_mapped_file(store, query, &status))
        return NULL;
    if (!query->build_id.size) {
        identity.inode = status.st_ino;
        identity.size = status.st_size;
        identity.written_ns = timespec_ns(status.st_mtim);
    }
    struct binary **slot = slot_of(store, identity);
    if (*slot && binary_image(*slot))
        return *slot;

    OWNED_FD int fd = open(candidate, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    OWNED(image) struct image *image = fd < 0 ? NULL : image_from_fd(fd, status.st_size);
    if (!image && is_by_name && !query->build_id.size)
        *problem = fd < 0 ? BINARY_MISSING : BINARY_NOT_ELF;
    if (!image || (query->build_id.size && !build_id_matches(&image->build_id, &query->build_id)))
        return NULL;
    if (query->code_hash && query->code_hash != image_code_hash(image))
        return NULL;
    image->path = string_copy(candidate);
    *slot = add_binary(store, path, query, MOVE(image), BINARY_FINE);
    return *slot;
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
    if (known && (binary_image(known) || (!query->live_pid && query->build_id.size)))
        return known;

    SCOPED(candidates) struct candidates candidates = {0};
    list_candidates(store, path, query, &candidates);
    /* JIT compilers map their code twice through a memfd. */
    enum binary_problem problem = text_starts_with(path, "/memfd:") && !query->build_id.size
                                      ? BINARY_NOT_ELF
                                      : BINARY_MISSING;
    for (size_t i = 0; i < candidates.count; i++) {
        struct binary *found =
            try_candidate(store, path, query, identity, candidates.paths[i], &problem);
        if (found)
            return found;
    }
    if (!known || known->image)
        known = *slot_of(store, identity) = add_binary(store, path, query, NULL, problem);
    return known;
}
