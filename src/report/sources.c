#include "report/sources.h"

#include "base/clock.h"
#include "base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

enum { LONGEST_LINE = 400 };

/* The path comes from another's binary, and may name a device or a pipe. */
static bool load(struct source_file *file, const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || !mapped_file_init(&file->text, fd, status.st_size))
        return false;
    file->path = string_copy(path);
    file->changed_ns = timespec_ns(status.st_mtim);
    vector_push(&file->line_starts, 0);
    return true;
}

static void find(const struct sources *sources, const char *path, struct source_file *file)
{
    for (const char *tail = path; tail; tail = strchr(tail + 1, '/')) {
        for (size_t i = 0; i < sources->directory_count; i++) {
            OWNED_MEMORY char *moved = string_format("%s/%s", sources->directories[i], tail);
            if (load(file, moved))
                return;
        }
    }
    load(file, path);
}

static struct span find_line(struct source_file *file, uint32_t line)
{
    struct span text = file->text.span;
    while (file->line_starts.count <= line) {
        size_t start = file->line_starts.items[file->line_starts.count - 1];
        if (start >= text.size)
            return (struct span){0};
        const uint8_t *end = memchr(text.bytes + start, '\n', text.size - start);
        vector_push(&file->line_starts, end ? (size_t)(end - text.bytes) + 1 : text.size);
    }
    size_t start = file->line_starts.items[line - 1];
    return (struct span){text.bytes + start, file->line_starts.items[line] - start};
}

char *sources_line(struct sources *sources, const char *path, uint32_t line)
{
    if (!*path || !line)
        return NULL;
    size_t id = strings_intern(&sources->paths, path) - 1;
    if (id == sources->files.count)
        find(sources, path, vector_at(&sources->files, id));
    struct source_file *file = &sources->files.items[id];
    struct span text = file->path ? find_line(file, line) : (struct span){0};
    if (!text.size)
        return NULL;
    SCOPED(buffer) struct buffer shown = {0};
    for (size_t at = 0; at < text.size && shown.count < LONGEST_LINE; at++) {
        if (shown.count || !isspace(text.bytes[at]))
            vector_push(&shown, isspace(text.bytes[at]) ? ' ' : text.bytes[at]);
    }
    while (shown.count && shown.items[shown.count - 1] == ' ')
        shown.count--;
    return text_clean(buffer_text(&shown), TEXT_FOR_TERMINAL);
}

void sources_deinit(struct sources *sources)
{
    vector_each (file, &sources->files) {
        free(file->path);
        mapped_file_deinit(&file->text);
        vector_free(&file->line_starts);
    }
    vector_free(&sources->files);
    strings_deinit(&sources->paths);
}
