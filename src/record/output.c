#include "record/output.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

static struct error *open_stream(struct output *output, const char *path)
{
    output->fd = strcmp(path, "-") == 0 ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)
                                        : open(path, O_WRONLY | O_CLOEXEC);
    if (output->fd < 0)
        return error_errno("cannot write %s", path);
    return isatty(output->fd)
               ? error_usage("a recording is binary, and is not written to a terminal")
               : NULL;
}

static void remove_file(void *path)
{
    unlink(path);
}

struct error *output_init(struct output *output, const char *path)
{
    *output = (struct output){.fd = -1};
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (strcmp(path, "-") == 0 || (exists && !S_ISREG(status.st_mode)))
        return open_stream(output, path);
    if (exists ? access(path, W_OK) < 0 : errno != ENOENT)
        return error_errno("cannot write %s", path);

    /* A symbolic link stays, and leads to the new recording. */
    output->path = exists ? realpath(path, NULL) : string_copy(path);
    if (!output->path)
        return error_errno("cannot write %s", path);
    int directory_length = text_file_name(output->path) - output->path;
    OWNED_MEMORY char *temporary =
        string_format("%.*s.sonde-XXXXXX", directory_length, output->path);
    output->fd = mkostemp(temporary, O_CLOEXEC);
    if (output->fd < 0)
        return error_errno("cannot write %s", path);
    output->temporary_path = MOVE(temporary);
    last_words_add(&output->last_words, remove_file, output->temporary_path);
    return NULL;
}

struct error *output_commit(struct output *output)
{
    if (!output->temporary_path)
        return NULL;
    OWNED_MEMORY char *old = string_format("%s.old", output->path);
    struct stat status;
    if (stat(output->path, &status) == 0 && status.st_size && rename(output->path, old) < 0)
        return error_errno("cannot keep the earlier recording as %s", old);
    if (rename(output->temporary_path, output->path) < 0)
        return error_errno("cannot write %s", output->path);
    last_words_withdraw(&output->last_words);
    free(MOVE(output->temporary_path));
    return NULL;
}

void output_deinit(struct output *output)
{
    if (output->temporary_path)
        unlink(output->temporary_path);
    last_words_withdraw(&output->last_words);
    fd_cleanup(&output->fd);
    free(MOVE(output->temporary_path));
    free(MOVE(output->path));
}
