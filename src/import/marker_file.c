#include "import/marker_file.h"

#include "base/text.h"

#define BLANKS " \t\r"

static struct error *take_number(char **rest, const char *what, uint64_t max, uint64_t *out)
{
    const char *word = *rest ? strsep(rest, BLANKS) : "";
    if (!*word)
        return error_new("%s is missing", what);
    if (!text_to_uint(word, out) || *out > max)
        return error_new("%s is '%.40s', which is not a whole number in range", what, word);
    if (*rest)
        *rest += strspn(*rest, BLANKS);
    return NULL;
}

static struct error *add_line(char *line, struct profile *profile)
{
    char *rest = line + strspn(line, BLANKS);
    if (!*rest || *rest == '#')
        return NULL;
    uint64_t start_ns = 0, end_ns = 0, tid = 0;
    TRY(take_number(&rest, "START_NS", UINT64_MAX, &start_ns));
    TRY(take_number(&rest, "END_NS", UINT64_MAX, &end_ns));
    TRY(take_number(&rest, "TID", INT32_MAX, &tid));
    size_t length = rest ? strlen(rest) : 0;
    while (length && strchr(BLANKS, rest[length - 1]))
        length--;
    if (!length)
        return error_new("NAME is missing");
    if (end_ns < start_ns)
        return error_new("it ends before it starts");
    vector_push(&profile->spans,
                (struct time_span){.start_ns = start_ns,
                                   .duration_ns = end_ns - start_ns,
                                   .pid = -1,
                                   .tid = tid,
                                   .name = strings_intern_sized(&profile->strings, rest, length)});
    return NULL;
}

struct error *marker_file_read(const char *path, struct profile *profile)
{
    SCOPED(mapped_file) struct mapped_file file = {0};
    TRY(mapped_file_open(&file, path));
    SCOPED(buffer) struct buffer line = {0};
    struct span rest = file.span;
    for (size_t number = 1; rest.size; number++) {
        const uint8_t *end = memchr(rest.bytes, '\n', rest.size);
        size_t length = end ? (size_t)(end - rest.bytes) : rest.size;
        line.count = 0;
        buffer_put(&line, rest.bytes, length);
        struct error *error = memchr(rest.bytes, 0, length) ? error_new("it is not text")
                                                            : add_line(buffer_text(&line), profile);
        TRY(error_wrap(error, "%s: line %zu is not 'START_NS END_NS TID NAME'", path, number));
        rest = span_from(rest, length + (end != NULL));
    }
    return NULL;
}
