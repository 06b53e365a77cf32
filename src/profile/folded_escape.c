#include "profile/folded_escape.h"

#include "profile/marker.h"

static bool holds(struct span text, const char *part)
{
    return text.size && memmem(text.bytes, text.size, part, strlen(part));
}

static bool needs_escape(struct span first_frame)
{
    static const char *const starts[] = {"#", "//", " ", "\xef\xbb\xbf"};
    /* So that a name which only looks escaped comes back too. */
    if (holds(first_frame, "\\x3b") || holds(first_frame, "\\x5c"))
        return true;
    while (span_starts_with(first_frame, "\\", 1))
        first_frame = span_from(first_frame, 1);
    for (size_t i = 0; i < ARRAY_COUNT(starts); i++)
        if (span_starts_with(first_frame, starts[i], strlen(starts[i])))
            return true;
    return (first_frame.size && first_frame.bytes[first_frame.size - 1] == ' ') ||
           marker_parse(first_frame) != MARKER_COUNT || holds(first_frame, ";");
}

void folded_put_escaped(struct buffer *out, struct span first_frame)
{
    bool escapes = needs_escape(first_frame);
    buffer_put_text(out, escapes ? "\\" : "");
    for (size_t i = 0; i < first_frame.size; i++) {
        struct span rest = span_from(first_frame, i);
        if (escapes && (*rest.bytes == ';' || span_starts_with(rest, "\\x", 2)))
            buffer_put_format(out, "\\x%02x", *rest.bytes);
        else
            buffer_put(out, rest.bytes, 1);
    }
}

bool folded_put_unescaped(struct buffer *out, struct span first_frame)
{
    if (!span_starts_with(first_frame, "\\", 1))
        return false;
    size_t start = out->count;
    for (size_t i = 1; i < first_frame.size; i++) {
        struct span rest = span_from(first_frame, i);
        const char *escaped = span_starts_with(rest, "\\x3b", 4)   ? ";"
                              : span_starts_with(rest, "\\x5c", 4) ? "\\"
                                                                   : NULL;
        buffer_put(out, escaped ?: (const char *)rest.bytes, 1);
        i += escaped ? 3 : 0;
    }
    bool is_escaped = needs_escape(span_from(buffer_span(out), start));
    out->count = is_escaped ? out->count : start;
    return is_escaped;
}
