#include "reach/inputs.h"

#include "base/text.h"
#include "reach/dump.h"
#include "reach/recording.h"

#include <dirent.h>
#include <sys/stat.h>

static struct error *add_file(const struct reach_inputs *inputs, const char *path)
{
    SCOPED(mapped_file) struct mapped_file file = {0};
    TRY(mapped_file_open(&file, path));
    if (dump_has_magic(file.span))
        return error_wrap(dump_read(file.span, inputs->coverage), "%s", path);
    return reach_add_recording(inputs, &file, path);
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static bool has_known_suffix(const char *path)
{
    return text_ends_with(path, REACH_SUFFIX) || text_ends_with(path, ".data") ||
           text_ends_with(path, ".sonde");
}

static struct error *add_directory(const struct reach_inputs *inputs, const char *path)
{
    OWNED_MEMORY struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_visible, alphasort);
    if (count < 0)
        return error_errno("cannot read %s", path);
    for (int i = 0; i < count; i++) {
        OWNED_MEMORY char *member = string_format("%s/%s", path, entries[i]->d_name);
        free(entries[i]);
        struct stat status;
        OWNED(error) struct error *error = NULL;
        /* Links to directories are not followed: they can form a loop. */
        if (lstat(member, &status) == 0 && S_ISDIR(status.st_mode))
            error = add_directory(inputs, member);
        else if (has_known_suffix(member) && stat(member, &status) == 0 && S_ISREG(status.st_mode))
            error = add_file(inputs, member);
        if (error)
            inputs->warn(error);
    }
    return NULL;
}

struct error *reach_inputs_add(const struct reach_inputs *inputs, const char *path)
{
    struct stat status;
    bool is_directory = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    return is_directory ? add_directory(inputs, path) : add_file(inputs, path);
}
