#include "symfs/search_index.h"

#include "base/hash.h"
#include "elf/image.h"

#include <fts.h>
#include <sys/stat.h>

/* By the headers alone: image_section() would decompress gigabytes to answer this. */
static void read_sections(struct elf_file *file, struct image *image)
{
    size_t names;
    file->has_code = true;
    if (elf_getshdrstrndx(image->elf, &names) != 0)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(image->elf, names, header.sh_name) : NULL;
        if (!name)
            continue;
        if (header.sh_type == SHT_NOBITS)
            file->has_code &= strcmp(name, ".text") != 0;
        else if (header.sh_type == SHT_SYMTAB)
            file->richness = MAX(file->richness, HAS_SYMBOLS);
        else if (strcmp(name, ".debug_info") == 0 || strcmp(name, ".zdebug_info") == 0)
            file->richness = HAS_DEBUG_INFO;
    }
}

bool elf_file_init(struct elf_file *file, const char *path, bool wants_code_hash)
{
    *file = (struct elf_file){0};
    struct stat status;
    OWNED(image) struct image *image = NULL;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        error_discard(image_open(path, &image)))
        return false;
    /* An object file, of which a build directory has thousands. A kernel module has an id. */
    if (!image->segments.count && !image->build_id.size)
        return false;
    read_sections(file, image);
    file->identity.build_id = image->build_id;
    if (wants_code_hash && file->has_code)
        file->identity.code_hash = image_code_hash(image);
    file->path = realpath(path, NULL);
    return file->path;
}

void elf_file_deinit(struct elf_file *file)
{
    free(MOVE(file->path));
}

/* So that of equal matches the same one is chosen each time. */
static int compare_entries(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Links can lead to one directory by very many ways. */
static bool is_first_visit(struct map *visited, const struct stat *status)
{
    uint64_t key = hash_mix(status->st_dev) ^ status->st_ino;
    bool is_first = !map_get(visited, key);
    map_set(visited, key, true);
    return is_first;
}

struct error *search_index_add(struct search_index *index, const char *directory,
                               const char *skipped)
{
    FTS *walk = access(directory, R_OK) < 0
                    ? NULL
                    : fts_open((char *[]){(char *)directory, NULL}, FTS_LOGICAL, compare_entries);
    if (!walk)
        return error_errno("cannot search %s", directory);
    SCOPED(map) struct map visited = {0};
    struct stat status;
    if (stat(skipped, &status) == 0)
        is_first_visit(&visited, &status);
    for (FTSENT *entry; (entry = fts_read(walk));) {
        struct elf_file file;
        if (entry->fts_info == FTS_D && !is_first_visit(&visited, entry->fts_statp) &&
            entry->fts_level > 0)
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F && elf_file_init(&file, entry->fts_path, false))
            vector_push(&index->files, file);
    }
    fts_close(walk);
    return NULL;
}

static void hash_all_code(struct search_index *index)
{
    index->has_code_hashes = true;
    vector_each (file, &index->files) {
        SCOPED(elf_file) struct elf_file hashed = {0};
        if (elf_file_init(&hashed, file->path, true))
            file->identity.code_hash = hashed.identity.code_hash;
    }
}

const struct elf_file *search_index_find(struct search_index *index,
                                         const struct binary_identity *identity, bool has_code)
{
    if (!identity->build_id.size && identity->code_hash && !index->has_code_hashes)
        hash_all_code(index);
    const struct elf_file *best = NULL;
    vector_each (file, &index->files)
        if (file->has_code == has_code && binary_identity_matches(identity, &file->identity) &&
            (!best || file->richness > best->richness))
            best = file;
    return best;
}

void search_index_deinit(struct search_index *index)
{
    vector_each (file, &index->files)
        elf_file_deinit(file);
    vector_free(&index->files);
}
