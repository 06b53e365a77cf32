#include "binary/symfs_index.h"

#include "elf/image.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* A symfs may be a whole machine's root. */
enum { MAX_ENTRIES = 200 * 1000 };

struct walk {
    struct symfs_index *index;
    VECTOR(char *) directories;
    size_t entry_count;
};

/* They are most of a build tree, and none has a build id. */
static bool is_source_or_object(const char *name)
{
    static const char *const endings[] = {".c", ".cc", ".cpp", ".h",  ".hpp", ".rs",
                                          ".o", ".a",  ".d",   ".py", ".dwo"};
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending && i < ARRAY_COUNT(endings); i++)
        if (strcmp(ending, endings[i]) == 0)
            return true;
    return false;
}

static void add_file(struct symfs_index *index, const char *path, uint64_t size)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char magic[SELFMAG];
    if (fd < 0 || pread(fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
        return;
    OWNED(image) struct image *image = image_from_fd(fd, size);
    if (image && image->build_id.size)
        vector_push(&index->files,
                    (struct symfs_file){.build_id = image->build_id, .path = string_copy(path)});
}

/* Links to directories are not followed, since they can form circles. */
static void add_entry(struct walk *walk, const char *directory, const char *name)
{
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || strcmp(name, ".git") == 0)
        return;
    OWNED_MEMORY char *path = string_format("%s/%s", directory, name);
    struct stat status;
    if (lstat(path, &status) < 0)
        return;
    if (S_ISDIR(status.st_mode))
        vector_push(&walk->directories, MOVE(path));
    else if ((!S_ISLNK(status.st_mode) || stat(path, &status) == 0) && S_ISREG(status.st_mode) &&
             status.st_size >= (off_t)sizeof(Elf32_Ehdr))
        add_file(walk->index, path, status.st_size);
}

/* Reading one of the kernel's files can have effects. */
static bool is_of_kernel(const char *directory)
{
    struct statfs status;
    return statfs(directory, &status) == 0 &&
           (status.f_type == PROC_SUPER_MAGIC || status.f_type == SYSFS_MAGIC);
}

static void add_directory(struct walk *walk, const char *directory)
{
    struct dirent **entries = NULL;
    int count = is_of_kernel(directory) ? 0 : scandir(directory, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        const struct dirent *entry = entries[i];
        if ((entry->d_type != DT_REG || !is_source_or_object(entry->d_name)) &&
            walk->entry_count++ < MAX_ENTRIES)
            add_entry(walk, directory, entry->d_name);
        free(entries[i]);
    }
    free(entries);
}

const symfs_file_list *symfs_index_files(struct symfs_index *index)
{
    if (once_begin(&index->once)) {
        struct walk walk = {.index = index};
        vector_push(&walk.directories, string_copy(index->root));
        for (size_t i = 0; i < walk.directories.count; i++) {
            OWNED_MEMORY char *directory = walk.directories.items[i];
            if (walk.entry_count < MAX_ENTRIES)
                add_directory(&walk, directory);
        }
        vector_free(&walk.directories);
        once_end(&index->once);
    }
    return &index->files;
}

void symfs_index_deinit(struct symfs_index *index)
{
    vector_each (file, &index->files)
        free(file->path);
    vector_free(&index->files);
}
