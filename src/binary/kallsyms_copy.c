#include "binary/kallsyms_copy.h"

#include "binary/places.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* Only the per-CPU symbols of older x86 kernels come before _stext. */
enum { HEAD_BYTES = 64 * 1024, HEAD_STEP = 1024 };

static size_t line_start(struct span text, size_t offset)
{
    const uint8_t *newline = memrchr(text.bytes, '\n', offset);
    return newline ? newline + 1 - text.bytes : 0;
}

static size_t next_line(struct span text, size_t offset)
{
    const uint8_t *newline = memchr(text.bytes + offset, '\n', text.size - offset);
    return newline ? (size_t)(newline + 1 - text.bytes) : text.size;
}

/* The kernel's own lines are in order. Those of modules follow, and count as beyond them all. */
static uint64_t line_address(struct span text, size_t line)
{
    size_t end = next_line(text, line);
    if (end - line < 4 || text.bytes[end - 1] != '\n' || text.bytes[end - 2] == ']')
        return UINT64_MAX;
    char digits[17] = {0};
    return strtoull(memcpy(digits, text.bytes + line, MIN(end - line, 16)), NULL, 16);
}

static size_t first_line_above(struct span text, uint64_t address)
{
    size_t low = 0, high = text.size;
    while (low < high) {
        size_t middle = line_start(text, low + (high - low) / 2);
        if (line_address(text, middle) <= address)
            low = next_line(text, middle);
        else
            high = middle;
    }
    return low;
}

const struct symbol *kallsyms_copy_find(struct kallsyms_copy *copy, uint64_t address)
{
    struct span text = copy->file.span;
    size_t above = address < copy->start.stext ? 0 : first_line_above(text, address);
    if (!above || line_address(text, above) == UINT64_MAX)
        return NULL;
    size_t first = line_start(text, above - 1);
    uint64_t start = line_address(text, first);
    while (first && line_address(text, line_start(text, first - 1)) == start)
        first = line_start(text, first - 1);
    kallsyms_deinit(&copy->nearby);
    kallsyms_init_text(&copy->nearby, span_slice(text, first, next_line(text, above) - first));
    return kallsyms_find(&copy->nearby, address);
}

static bool open_file(struct kallsyms_copy *copy, const char *path)
{
    if (error_discard(mapped_file_open(&copy->file, path)))
        return false;
    struct span text = copy->file.span;
    struct span head = {text.bytes, MIN(text.size, HEAD_BYTES)};
    const uint8_t *stext = head.size ? memmem(head.bytes, head.size, " _stext\n", 8) : NULL;
    if (stext) {
        /* _text can come just after it. */
        head.size = line_start(text, MIN((size_t)(stext - text.bytes) + HEAD_STEP, text.size));
        kallsyms_init_text(&copy->nearby, head);
        copy->start = copy->nearby.start;
    }
    if (!copy->start.stext)
        kallsyms_copy_deinit(copy);
    return copy->start.stext;
}

static bool is_own(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid == geteuid();
}

/* NULL where there is none. Under sudo, HOME can be another user's. */
static char *cache_directory(bool create)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (!(cache && *cache == '/') && !(home && *home == '/' && is_own(home)))
        return NULL;
    OWNED_MEMORY char *base =
        cache && *cache == '/' ? string_copy(cache) : string_format("%s/.cache", home);
    OWNED_MEMORY char *directory = string_format("%s/sonde", base);
    if (create) {
        mkdir(base, 0700);
        if (is_own(base))
            mkdir(directory, 0700);
    }
    return is_own(directory) ? MOVE(directory) : NULL;
}

static char *own_path(const struct build_id *id, bool create)
{
    OWNED_MEMORY char *directory = id->size ? cache_directory(create) : NULL;
    char hex[BUILD_ID_TEXT_SIZE];
    build_id_format(id, hex);
    return directory ? string_format("%s/kallsyms-%s", directory, hex) : NULL;
}

bool kallsyms_copy_open(struct kallsyms_copy *copy, const struct build_id *id)
{
    SCOPED(places) struct places places = {0};
    char *own = own_path(id, false);
    if (own)
        vector_push(&places, own);
    places_add_perf_cache(&places, &(struct file_search){0}, id, "kallsyms");
    vector_each (path, &places)
        if (open_file(copy, *path))
            return true;
    return false;
}

static bool write_running_table(int to)
{
    OWNED_FD int from = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
    uint8_t block[16 * 1024];
    ssize_t got;
    while ((got = fd_read_full(from, block, sizeof block)) > 0)
        if (!fd_write_all(to, (struct span){block, got}))
            return false;
    return got == 0;
}

bool kallsyms_copy_make(struct kallsyms_copy *copy, const struct build_id *id)
{
#ifdef SONDE_STATIC
    const bool is_guest = true; /* An agent leaves nothing on its target. */
#else
    const bool is_guest = false;
#endif
    OWNED_MEMORY char *path = is_guest ? NULL : own_path(id, true);
    if (!path)
        return false;
    /* Its mode is 0600, as the addresses are a secret. */
    OWNED_MEMORY char *temporary = string_format("%s.XXXXXX", path);
    OWNED_FD int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_kept = write_running_table(fd) && rename(temporary, path) == 0;
    if (!is_kept)
        unlink(temporary);
    return is_kept && open_file(copy, path);
}

void kallsyms_copy_deinit(struct kallsyms_copy *copy)
{
    kallsyms_deinit(&copy->nearby);
    mapped_file_deinit(&copy->file);
    *copy = (struct kallsyms_copy){0};
}
