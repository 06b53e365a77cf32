#include "report/sources.h"

#include "base/clock.h"
#include "base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

/* From libiberty, which installs no header for it. */
void *md5_buffer(const char *bytes, size_t size, void *digest);

enum { LONGEST_LINE = 400, MD5_WORDS = 4, MAX_MISFITS_IN_A_ROW = 2, TAB_COLUMNS = 8 };

const char *source_state_meaning(enum source_state state)
{
    static const char *const meanings[] = {
        [SOURCE_MISSING] = "it was not found",
        [SOURCE_FINE] = "",
        [SOURCE_OTHER_CHECKSUM] = "its checksum is not that of the version that was compiled",
        [SOURCE_OTHER_LAYOUT] = "its code is not where it was in the version that was compiled",
        [SOURCE_NEWER] = "it is newer than the build, which has no checksum of it",
    };
    return meanings[state];
}

static void source_file_deinit(struct source_file *file)
{
    free(file->path);
    mapped_file_deinit(&file->text);
    vector_free(&file->line_starts);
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

static bool has_checksum(struct span text, const uint8_t *md5)
{
    uint32_t digest[MD5_WORDS];
    md5_buffer((const char *)text.bytes, text.size, digest);
    return memcmp(digest, md5, sizeof digest) == 0;
}

static bool is_in_word(uint8_t byte)
{
    return isalnum(byte) || byte == '_';
}

static bool starts_token(struct span line, uint32_t column)
{
    const uint8_t *text = line.bytes;
    if (column > line.size || isspace(text[column - 1]))
        return false;
    /* Clang ends a defaulted function at the last letter of that word. */
    size_t length = strlen("default");
    return column == 1 || !is_in_word(text[column - 1]) || !is_in_word(text[column - 2]) ||
           (column >= length && memcmp(text + column - length, "default", length) == 0);
}

/* Elsewhere they may be those of generated code, or of a statement's end. */
static bool has_exact_columns(const char *path)
{
    static const char *const endings[] = {".c",  ".h",   ".cc",  ".cpp", ".cxx", ".C",
                                          ".hh", ".hpp", ".hxx", ".tcc", ".inl"};
    for (size_t i = 0; i < ARRAY_COUNT(endings); i++)
        if (text_ends_with(path, endings[i]))
            return true;
    return !strchr(text_file_name(path), '.');
}

/*
 * Code comes from the start of a token. Once a line is added or removed, hardly any later one fits.
 * A few may not fit in the true file either, if macros were expanded in a pass of their own.
 */
static bool has_layout(struct source_file *file, const struct source_evidence *evidence)
{
    enum { NO_CODE, FITS, MISFITS };
    OWNED_VECTOR VECTOR(uint8_t) verdicts = {0};
    bool checks_columns = has_exact_columns(file->path);
    vector_each (position, &evidence->positions) {
        struct span line = find_line(file, position->line);
        if (!line.size)
            return false;
        if (checks_columns && position->column) {
            uint8_t *verdict = vector_at(&verdicts, position->line);
            *verdict = *verdict != MISFITS && starts_token(line, position->column) ? FITS : MISFITS;
        }
    }
    size_t lines = 0, misfits = 0, in_a_row = 0;
    vector_each (verdict, &verdicts) {
        lines += *verdict != NO_CODE;
        misfits += *verdict == MISFITS;
        in_a_row = *verdict == FITS ? 0 : in_a_row + (*verdict == MISFITS);
        if (in_a_row > MAX_MISFITS_IN_A_ROW)
            return false;
    }
    /* A shift near the end has few lines to show in. */
    return !in_a_row && misfits * 4 <= lines;
}

/* The path comes from another's binary, and may name a device or a pipe. */
static struct source_file load(const char *path, const struct source_evidence *evidence,
                               uint64_t built_wall_ns)
{
    struct source_file file = {0};
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return file;
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || !mapped_file_init(&file.text, fd, status.st_size))
        return file;
    file.path = string_copy(path);
    vector_push(&file.line_starts, 0);
    if (evidence->md5)
        file.state =
            has_checksum(file.text.span, evidence->md5) ? SOURCE_FINE : SOURCE_OTHER_CHECKSUM;
    else if (!has_layout(&file, evidence))
        file.state = SOURCE_OTHER_LAYOUT;
    else if (built_wall_ns && timespec_ns(status.st_mtim) > built_wall_ns)
        file.state = SOURCE_NEWER;
    else
        file.state = SOURCE_FINE;
    return file;
}

/* Keep the first that is fine, or else the first that exists. True once one is fine. */
static bool keep_better(struct source_file *file, struct source_file other)
{
    bool is_better = other.state == SOURCE_FINE || file->state == SOURCE_MISSING;
    source_file_deinit(is_better ? file : &other);
    if (is_better)
        *file = other;
    return file->state == SOURCE_FINE;
}

static void find(const struct sources *sources, const char *path,
                 const struct source_evidence *evidence, struct source_file *file)
{
    for (const char *tail = path; tail; tail = strchr(tail + 1, '/')) {
        for (size_t i = 0; i < sources->directory_count; i++) {
            OWNED_MEMORY char *moved = string_format("%s/%s", sources->directories[i], tail);
            /* A checkout that the user names is as a rule newer than the build, and still its own.
             */
            if (keep_better(file, load(moved, evidence, 0)))
                return;
        }
    }
    keep_better(file, load(path, evidence, sources->built_wall_ns));
}

void sources_add(struct sources *sources, const char *path, struct debug_info *dwarf,
                 uint64_t address)
{
    if (!*path || strings_intern(&sources->paths, path) <= sources->files.count)
        return;
    struct source_evidence evidence =
        dwarf ? debug_info_evidence(dwarf, address, path) : (struct source_evidence){0};
    find(sources, path, &evidence, vector_at(&sources->files, sources->files.count));
    vector_free(&evidence.positions);
}

static struct span fine_line(struct sources *sources, const char *path, uint32_t line)
{
    if (!*path || !line)
        return (struct span){0};
    struct source_file *file =
        vector_at(&sources->files, strings_intern(&sources->paths, path) - 1);
    return file->state == SOURCE_FINE ? find_line(file, line) : (struct span){0};
}

int sources_indent(struct sources *sources, const char *path, uint32_t line)
{
    struct span text = fine_line(sources, path, line);
    int columns = 0;
    for (size_t at = 0; at < text.size && isblank(text.bytes[at]) && columns < LONGEST_LINE; at++)
        columns += text.bytes[at] == '\t' ? TAB_COLUMNS - columns % TAB_COLUMNS : 1;
    return columns;
}

char *sources_line(struct sources *sources, const char *path, uint32_t line)
{
    struct span text = fine_line(sources, path, line);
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
    vector_each (file, &sources->files)
        source_file_deinit(file);
    vector_free(&sources->files);
    strings_deinit(&sources->paths);
}
