#include "perf/trace_format.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

static bool is_word_size(unsigned size)
{
    return size == 1 || size == 2 || size == 4 || size == 8;
}

/* The count can be a constant's name, and a dynamic array has none. */
static uint8_t item_size_of(const char *type, unsigned long count, unsigned size)
{
    if (count && is_word_size(size / count))
        return size / count;
    if (strstr(type, "64") || strstr(type, "long"))
        return 8;
    if (strstr(type, "32") || strstr(type, "int "))
        return 4;
    return strstr(type, "16") || strstr(type, "short") ? 2 : 1;
}

/* @p type is its declaration up to the name, and @p brackets what follows that, or NULL. */
static void classify(const char *type, const char *brackets, bool is_signed,
                     struct trace_field *field)
{
    if (text_starts_with(type, "__data_loc ") || text_starts_with(type, "__rel_loc "))
        field->place = text_starts_with(type, "__data") ? TRACE_DATA_LOC : TRACE_REL_LOC;
    if (field->place || brackets || !is_word_size(field->size)) {
        bool is_text = strstr(type, "char") && !strstr(type, "unsigned") && !strchr(type, '*');
        field->type = is_text ? TRACE_TEXT : TRACE_ARRAY;
        field->item_size =
            item_size_of(type, brackets ? strtoul(brackets + 1, NULL, 10) : 0, field->size);
    } else if (strchr(type, '*')) {
        field->type = TRACE_POINTER;
    } else if (field->size == 8 && (strcmp(type, "int ") == 0 || strcmp(type, "pid_t ") == 0)) {
        /* A system call's arguments are stored as its registers were. */
        field->type = TRACE_SIGNED;
        field->size = 4;
    } else {
        field->type = is_signed ? TRACE_SIGNED : TRACE_UNSIGNED;
    }
}

/* As in "field:char comm[16];	offset:8;	size:16;	signed:0;". */
static void add_field(struct trace_format *format, char *line)
{
    char *declaration = strsep(&line, ";");
    unsigned offset, size, is_signed = 0;
    if (!line || sscanf(line, " offset:%u; size:%u; signed:%u", &offset, &size, &is_signed) < 2 ||
        offset > UINT16_MAX || size > UINT16_MAX)
        return;
    char *brackets = text_ends_with(declaration, "]") ? strrchr(declaration, '[') : NULL;
    char *end = brackets ?: declaration + strlen(declaration), *name = end;
    while (name > declaration && !strchr(" *", name[-1]))
        name--;
    if (name == end || text_starts_with(name, "common_"))
        return;
    struct trace_field field = {
        .name = string_format("%.*s", (int)(end - name), name), .offset = offset, .size = size};
    *name = 0;
    classify(declaration, brackets, is_signed, &field);
    vector_push(&format->fields, field);
}

struct trace_format *trace_format_create(struct span text)
{
    struct trace_format *format = NEW(struct trace_format);
    SCOPED(buffer) struct buffer copy = {0};
    buffer_put(&copy, text.bytes, text.size);
    for (char *rest = buffer_text(&copy), *line; (line = strsep(&rest, "\n"));) {
        if (text_starts_with(line, "\tfield:"))
            add_field(format, line + strlen("\tfield:"));
        else if (text_starts_with(line, "name: ") && !format->name)
            format->name = string_copy(line + strlen("name: "));
        else
            sscanf(line, "ID: %" SCNu64, &format->id);
    }
    return format;
}

void trace_format_destroy(struct trace_format *format)
{
    if (!format)
        return;
    vector_each (field, &format->fields)
        free(field->name);
    vector_free(&format->fields);
    free(format->name);
    free(format);
}

struct span trace_field_bytes(const struct trace_field *field, struct span raw)
{
    struct span bytes =
        field->size ? span_slice(raw, field->offset, field->size) : span_from(raw, field->offset);
    if (field->place == TRACE_IN_PLACE || !bytes.bytes)
        return bytes;
    struct cursor location = cursor_over(bytes);
    uint64_t start =
        cursor_u16(&location) + (field->place == TRACE_REL_LOC ? field->offset + field->size : 0);
    return span_slice(raw, start, cursor_u16(&location));
}
