#include "config/text_proto.h"

#include "base/buffer.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

enum { END = -1 };

struct parser {
    struct cursor text;
    struct text_position position;
    struct arena *arena;
};

struct error *text_proto_error(struct text_position position, const char *format, ...)
{
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return error_new("%u:%u: %s", position.line, position.column, cause);
}

static int peek(const struct parser *parser)
{
    return parser->text.left ? *parser->text.at : END;
}

static bool is_next(const struct parser *parser, const char *characters)
{
    return peek(parser) > 0 && strchr(characters, peek(parser));
}

static int take(struct parser *parser)
{
    int taken = peek(parser);
    cursor_u8(&parser->text);
    if (taken == '\n' || (taken == '\r' && peek(parser) != '\n'))
        parser->position = (struct text_position){.line = parser->position.line + 1, .column = 1};
    else if ((taken & 0xc0) != 0x80)
        parser->position.column++;
    return taken;
}

static void skip_space(struct parser *parser)
{
    for (bool in_comment = false; peek(parser) != END; take(parser)) {
        in_comment = is_next(parser, "#") || (in_comment && !is_next(parser, "\r\n"));
        /* Text that is pasted from a web page is often indented with no-break spaces. */
        if (span_starts_with((struct span){parser->text.at, parser->text.left}, "\xc2\xa0", 2))
            take(parser);
        else if (!in_comment && !isspace(peek(parser)))
            return;
    }
}

static bool accept(struct parser *parser, const char *characters)
{
    skip_space(parser);
    return is_next(parser, characters) && take(parser);
}

static struct error *expected(struct parser *parser, const char *what)
{
    int found = peek(parser);
    if (found == END)
        return text_proto_error(parser->position, "expected %s, but the text ends", what);
    if (isgraph(found))
        return text_proto_error(parser->position, "expected %s, not '%c'", what, found);
    return text_proto_error(
        parser->position,
        "expected %s, not the byte 0x%02x: a config is plain text, with straight quotes", what,
        found);
}

static const char *take_word(struct parser *parser)
{
    const char *start = (const char *)parser->text.at;
    size_t length = 0;
    for (; isalnum(peek(parser)) || is_next(parser, "_.+-"); length++)
        take(parser);
    return length ? arena_string(parser->arena, start, length) : NULL;
}

/* After the backslash. 0 if it is no escape, or stands for a NUL. */
static uint8_t take_escape(struct parser *parser)
{
    static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
    if (is_next(parser, letters))
        return meanings[strchr(letters, take(parser)) - letters];
    bool is_hex = is_next(parser, "xX") && take(parser);
    char digits[4] = "";
    for (int i = 0;
         i < (is_hex ? 2 : 3) && is_next(parser, is_hex ? "0123456789abcdefABCDEF" : "01234567");
         i++)
        digits[i] = (char)take(parser);
    return strtol(digits, NULL, is_hex ? 16 : 8);
}

/* Strings that follow each other are one. */
static struct error *take_string(struct parser *parser, const char **out)
{
    SCOPED(buffer) struct buffer text = {0};
    for (; is_next(parser, "\"'"); skip_space(parser)) {
        struct text_position start = parser->position;
        for (int quote = take(parser), next; (next = take(parser)) != quote;) {
            if (next <= 0 || next == '\n' || next == '\r')
                return text_proto_error(start, "this string does not end on its line");
            struct text_position position = parser->position;
            if (next == '\\' && !(next = take_escape(parser)))
                return text_proto_error(position, "this is not an escape that a string can hold");
            buffer_put_uint(&text, next, 1);
        }
    }
    *out = arena_string(parser->arena, (const char *)text.items, text.count);
    return NULL;
}

static struct error *parse_fields(struct parser *parser, int depth, struct text_field **link);

static struct error *parse_value(struct parser *parser, int depth, struct text_field *field)
{
    skip_space(parser);
    field->value_position = parser->position;
    if (is_next(parser, "\"'")) {
        field->form = FIELD_STRING;
        return take_string(parser, &field->text);
    }
    if (!is_next(parser, "{<")) {
        field->form = FIELD_WORD;
        field->text = take_word(parser);
        return field->text ? NULL : expected(parser, "a value");
    }
    if (depth == TEXT_PROTO_MAX_DEPTH)
        return text_proto_error(parser->position, "messages nest deeper than the limit of %d",
                                depth);
    const char *closer = take(parser) == '{' ? "}" : ">";
    TRY(parse_fields(parser, depth + 1, &field->first));
    if (peek(parser) == END)
        return text_proto_error(field->value_position, "'%s' is never closed", field->name);
    return accept(parser, closer) ? NULL : expected(parser, "a field's name");
}

/* @p link is moved on to the `next` of the last field that is added. */
static struct error *parse_field(struct parser *parser, int depth, struct text_field ***link)
{
    struct text_field field = {.position = parser->position, .text = ""};
    field.name = take_word(parser);
    accept(parser, ":");
    bool is_list = accept(parser, "[");
    if (is_list && accept(parser, "]"))
        return NULL;
    do {
        struct text_field *added = **link = arena_copy(parser->arena, &field, sizeof field);
        *link = &added->next;
        TRY(parse_value(parser, depth, added));
        if (is_list && !accept(parser, ",") && !is_next(parser, "]"))
            return expected(parser, "',' or ']'");
    } while (is_list && !accept(parser, "]"));
    return NULL;
}

static struct error *parse_fields(struct parser *parser, int depth, struct text_field **link)
{
    for (skip_space(parser); isalpha(peek(parser)) || peek(parser) == '_'; skip_space(parser)) {
        TRY(parse_field(parser, depth, &link));
        accept(parser, ",;");
    }
    return NULL;
}

struct error *text_proto_parse(struct span text, struct arena *arena, struct text_field **first)
{
    struct parser parser = {
        .text = cursor_over(text), .position = {.line = 1, .column = 1}, .arena = arena};
    *first = NULL;
    if (text.size > TEXT_PROTO_MAX_BYTES)
        return text_proto_error(parser.position, "a config is limited to 1 MiB");
    if (span_starts_with(text, "\xff\xfe", 2) || span_starts_with(text, "\xfe\xff", 2))
        return text_proto_error(parser.position, "this is UTF-16: save it as UTF-8");
    if (span_starts_with(text, "\xef\xbb\xbf", 3))
        cursor_take(&parser.text, 3);
    TRY(parse_fields(&parser, 0, first));
    return peek(&parser) == END ? NULL : expected(&parser, "a field's name");
}
