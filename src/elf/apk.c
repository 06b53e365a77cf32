#include "elf/apk.h"

#include <fcntl.h>
#include <limits.h>
#include <minizip/unzip.h>
#include <sys/stat.h>

struct member {
    char name[PATH_MAX];
    uint64_t offset, size;
};

/* Only a member that is stored as it is can be mapped. */
static bool read_member(unzFile archive, const char *wanted_name, struct member *out)
{
    unz_file_info64 info;
    if (unzGetCurrentFileInfo64(archive, &info, out->name, sizeof out->name, NULL, 0, NULL, 0) ||
        info.size_filename >= sizeof out->name || info.compression_method ||
        (wanted_name && strcmp(out->name, wanted_name) != 0) || unzOpenCurrentFile(archive))
        return false;
    out->offset = unzGetCurrentFileZStreamPos64(archive);
    out->size = info.uncompressed_size;
    unzCloseCurrentFile(archive);
    return true;
}

/* By @p name, or where that is NULL by @p file_offset. */
static struct image *open_member(const char *path, const char *name, uint64_t file_offset,
                                 struct member *member)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    char magic[2];
    if (fd < 0 || fstat(fd, &status) < 0 || pread(fd, magic, 2, 0) != 2 ||
        memcmp(magic, "PK", 2) != 0)
        return NULL;
    unzFile archive = unzOpen64(path);
    bool is_found = false;
    for (int step = unzGoToFirstFile(archive); step == UNZ_OK && !is_found;
         step = unzGoToNextFile(archive))
        is_found = read_member(archive, name, member) &&
                   (name || file_offset - member->offset < member->size);
    unzClose(archive);
    struct image *image =
        is_found ? image_from_member(fd, status.st_size, member->offset, member->size) : NULL;
    if (image)
        image->path = string_format("%s" APK_SEPARATOR "%s", path, member->name);
    return image;
}

struct image *apk_open_at(const char *path, uint64_t file_offset, char **name)
{
    struct member member;
    struct image *image = open_member(path, NULL, file_offset, &member);
    if (image)
        *name = string_copy(member.name);
    return image;
}

struct image *apk_open_named(const char *path, const char *name, uint64_t file_offset)
{
    struct member member;
    struct image *image = open_member(path, name, 0, &member);
    /* simpleperf counts offsets from the member; the kernel, and so our exports, from the archive.
     */
    if (image && (image_starts_code_at(image, file_offset) ||
                  !image_starts_code_at(image, file_offset - member.offset)))
        image->member_offset = 0;
    return image;
}
