#include "profile/r8_mapping.h"

#include "base/file.h"
#include "base/text.h"

#include <ctype.h>

#define ARROW " -> "

struct original_method {
    string_id owner, name;
    uint32_t earlier; /* one more than the index of another of the same new name, or 0 */
};

/*
 * A method's line is `[FIRST:LAST:]TYPE [CLASS.]NAME(TYPES)[:LINE[:LINE]] -> NEW`. Neighbours with
 * one range and one new name are an inlined call and its callers, of which the last is the method.
 */
struct parser {
    struct r8_mapping *mapping;
    string_id new_class, original_class;
    string_id new_name; /* of the lines in hand, or 0 */
    uint64_t first_line, last_line;
    bool may_be_inlined;
    struct original_method outer, inner;
};

static void add_method(struct parser *parser)
{
    struct r8_mapping *mapping = parser->mapping;
    if (!parser->new_name)
        return;
    uint64_t key = map_key(parser->new_class, parser->new_name);
    parser->new_name = 0;
    struct original_method method = parser->outer;
    method.earlier = map_get(&mapping->methods, key);
    for (uint32_t at = method.earlier; at; at = mapping->originals.items[at - 1].earlier)
        if (mapping->originals.items[at - 1].owner == method.owner &&
            mapping->originals.items[at - 1].name == method.name)
            return;
    vector_push(&mapping->originals, method);
    map_set(&mapping->methods, key, mapping->originals.count);
}

static void read_method(struct parser *parser, char *text, const char *new_name)
{
    struct strings *strings = &parser->mapping->strings;
    char *open = strchr(text, '('), *space = open ? memrchr(text, ' ', open - text) : NULL;
    if (!space)
        return; /* a field */
    char *rest;
    uint64_t first = strtoull(text, &rest, 10);
    uint64_t last = *rest == ':' ? strtoull(rest + 1, NULL, 10) : 0;
    string_id name = strings_intern(strings, new_name);
    bool is_caller = parser->may_be_inlined && name == parser->new_name &&
                     first == parser->first_line && last == parser->last_line;
    if (!is_caller)
        add_method(parser);
    parser->inner = is_caller ? parser->outer : (struct original_method){0};
    parser->may_be_inlined = isdigit((unsigned char)*text) && strstr(open, "):");
    parser->new_name = name;
    parser->first_line = first;
    parser->last_line = last;
    *open = 0;
    const char *start = space + 1, *dot = strrchr(start, '.');
    parser->outer.owner =
        dot ? strings_intern_sized(strings, start, dot - start) : parser->original_class;
    parser->outer.name = strings_intern(strings, dot ? dot + 1 : start);
}

/* False if no mapping has such a line. */
static bool read_line(struct parser *parser, char *line)
{
    struct strings *strings = &parser->mapping->strings;
    char *text = line + strspn(line, " \t"), *arrow = strstr(text, ARROW);
    if (!*text || *text == '#') {
        /* R8 moves a method by inlining it into one of its own making. */
        if (parser->inner.name && strstr(text, "com.android.tools.r8.synthesized"))
            parser->outer = parser->inner;
        return true;
    }
    if (!arrow)
        return false;
    *arrow = 0;
    const char *new_name = arrow + strlen(ARROW);
    if (text != line) {
        read_method(parser, text, new_name);
        return parser->new_class;
    }
    if (!text_ends_with(new_name, ":"))
        return false;
    add_method(parser);
    parser->new_class = strings_intern_sized(strings, new_name, strlen(new_name) - 1);
    parser->original_class = strings_intern(strings, text);
    map_set(&parser->mapping->classes, parser->new_class, parser->original_class);
    return true;
}

struct error *r8_mapping_read(struct r8_mapping *mapping, const char *path)
{
    SCOPED(mapped_file) struct mapped_file file = {0};
    TRY(mapped_file_open(&file, path));
    SCOPED(buffer) struct buffer line = {0};
    struct parser parser = {.mapping = mapping};
    struct cursor rest = cursor_over(file.span);
    for (size_t number = 1; rest.left; number++) {
        const uint8_t *end = memchr(rest.at, '\n', rest.left);
        struct span text = cursor_take(&rest, end ? (size_t)(end + 1 - rest.at) : rest.left);
        while (text.size && isspace(text.bytes[text.size - 1]))
            text.size--;
        line.count = 0;
        buffer_put(&line, text.bytes, text.size);
        if (!read_line(&parser, buffer_text(&line)))
            return error_new("%s:%zu: this is no line of a mapping of R8's or ProGuard's", path,
                             number);
    }
    add_method(&parser);
    return parser.new_class ? NULL : error_new("%s maps no class", path);
}

char *r8_mapping_original(struct r8_mapping *mapping, const char *symbol)
{
    struct strings *strings = &mapping->strings;
    /* ART puts a remark after the name of code that several methods share. */
    const char *remark = strchrnul(symbol, ' '), *dot = memrchr(symbol, '.', remark - symbol);
    string_id new_class = dot ? strings_intern_sized(strings, symbol, dot - symbol) : 0;
    string_id owner = new_class ? map_get(&mapping->classes, new_class) : 0;
    if (!owner)
        return NULL;
    string_id new_name = strings_intern_sized(strings, dot + 1, remark - dot - 1);
    uint32_t at = map_get(&mapping->methods, map_key(new_class, new_name));
    if (!at)
        return string_format("%s%s", strings_get(strings, owner), dot);
    struct buffer text = {0};
    for (string_id last_owner = 0; at; at = mapping->originals.items[at - 1].earlier) {
        const struct original_method *method = &mapping->originals.items[at - 1];
        buffer_put_text(&text, text.count ? "|" : "");
        if (method->owner != last_owner)
            buffer_put_format(&text, "%s.", strings_get(strings, method->owner));
        buffer_put_text(&text, strings_get(strings, method->name));
        last_owner = method->owner;
    }
    buffer_put_text(&text, remark);
    return buffer_text(&text);
}

void r8_mapping_deinit(struct r8_mapping *mapping)
{
    strings_deinit(&mapping->strings);
    map_deinit(&mapping->classes);
    map_deinit(&mapping->methods);
    vector_free(&mapping->originals);
}
