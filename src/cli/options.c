#include "cli/options.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdio.h>

struct parser {
    char **argv;
    int argc, next;
    const struct usage *usage;
    const struct option_group *groups;
};

static void print_help(const struct parser *parser)
{
    printf("Usage: sonde %s\n\n", parser->usage->synopsis);
    for (const struct option_group *group = parser->groups; group->specs; group++) {
        for (const struct option_spec *spec = group->specs; spec->name; spec++) {
            if (!spec->help)
                continue;
            char letter[] = {'-', spec->letter, ',', 0};
            OWNED_MEMORY char *form = string_format("%3s --%s %s", spec->letter ? letter : "",
                                                    spec->name, spec->value ? spec->value : "");
            printf("  %-30s %s\n", form, spec->help);
        }
    }
}

/* Find by @p letter, or where that is 0 by the first @p length characters of @p name. */
static const struct option_spec *find_spec(const struct parser *parser, char letter,
                                           const char *name, size_t length, void **target)
{
    for (const struct option_group *group = parser->groups; group->specs; group++) {
        for (const struct option_spec *spec = group->specs; spec->name; spec++) {
            if (letter ? spec->letter == letter
                       : strncmp(spec->name, name, length) == 0 && !spec->name[length]) {
                *target = (char *)group->settings + spec->offset;
                return spec;
            }
        }
    }
    return NULL;
}

static struct error *apply(struct parser *parser, const struct option_spec *spec, void *target,
                           const char *shown, const char *attached)
{
    if (!spec)
        return error_usage("unknown option %s; see 'sonde %s --help'", shown, parser->argv[0]);
    if (!spec->value && attached)
        return error_usage("%s takes no value", shown);
    if (spec->value && !attached) {
        if (parser->next == parser->argc)
            return error_usage("%s needs a value: %s", shown, spec->value);
        attached = parser->argv[parser->next++];
    }
    return error_wrap(spec->parse(attached, target), "%s", shown);
}

static struct error *parse_long(struct parser *parser, const char *word)
{
    size_t length = strcspn(word, "=");
    OWNED_MEMORY char *shown = string_format("%.*s", (int)length, word);
    void *target = NULL;
    const struct option_spec *spec = find_spec(parser, 0, word + 2, length - 2, &target);
    return apply(parser, spec, target, shown, word[length] ? word + length + 1 : NULL);
}

static struct error *parse_letters(struct parser *parser, const char *word)
{
    for (const char *at = word + 1; *at; at++) {
        char shown[] = {'-', *at, 0};
        void *target = NULL;
        const struct option_spec *spec = find_spec(parser, *at, NULL, 0, &target);
        if (spec && spec->value)
            return apply(parser, spec, target, shown, at[1] ? at + 1 : NULL);
        TRY(apply(parser, spec, target, shown, NULL));
    }
    return NULL;
}

struct error *options_parse(int argc, char **argv, const struct usage *usage,
                            const struct option_group *groups, struct operands *operands)
{
    struct parser parser = {argv, argc, 1, usage, groups};
    bool options_ended = false;
    int count = 0;
    while (parser.next < argc) {
        char *word = argv[parser.next++];
        if (options_ended || word[0] != '-' || !word[1]) {
            if (count == usage->most_operands && !usage->takes_command)
                return error_usage("unexpected argument '%s'; see 'sonde %s --help'", word,
                                   argv[0]);
            argv[++count] = word;
            options_ended |= usage->takes_command;
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            print_help(&parser);
            exit(0);
        } else {
            TRY(word[1] == '-' ? parse_long(&parser, word) : parse_letters(&parser, word));
        }
    }
    argv[count + 1] = NULL;
    if (operands)
        *operands = (struct operands){argv + 1, count};
    return NULL;
}

struct error *option_flag(const char *text, void *target)
{
    (void)text;
    *(bool *)target = true;
    return NULL;
}

struct error *option_flag_off(const char *text, void *target)
{
    (void)text;
    *(bool *)target = false;
    return NULL;
}

struct error *option_text(const char *text, void *target)
{
    *(const char **)target = text;
    return *text ? NULL : error_usage("the value is empty");
}

struct error *option_text_each(const char *text, void *target)
{
    vector_push((option_texts *)target, text);
    return NULL;
}

struct error *option_id_list(const char *text, void *target)
{
    OWNED_MEMORY char *copy = string_copy(text);
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        uint64_t id;
        if (!text_to_uint(item, &id) || id > INT32_MAX)
            return error_usage("'%s' is not a list of numbers such as 12,34", text);
        vector_push((option_ids *)target, id);
    }
    return NULL;
}

struct error *option_number(const char *text, void *target)
{
    return text_to_uint(text, target) ? NULL : error_usage("'%s' is not a whole number", text);
}

struct error *option_positive(const char *text, void *target)
{
    if (!text_to_uint(text, target) || !*(uint64_t *)target)
        return error_usage("'%s' is not a whole number above 0", text);
    return NULL;
}

struct error *option_percent(const char *text, void *target)
{
    if (!text_to_double(text, target) || *(double *)target > 100)
        return error_usage("'%s' is not a number from 0 to 100", text);
    return NULL;
}

struct error *option_seconds(const char *text, void *target)
{
    double seconds;
    if (!text_to_double(text, &seconds) || seconds < 1e-9 || seconds > 1e9)
        return error_usage("'%s' is not a number of seconds above 0", text);
    *(uint64_t *)target = seconds * NS_PER_SECOND;
    return NULL;
}

struct error *option_choose(const char *text, const char *const *names, size_t count, size_t *index)
{
    SCOPED(buffer) struct buffer known = {0};
    for (*index = 0; *index < count; ++*index) {
        if (strcmp(text, names[*index]) == 0)
            return NULL;
        buffer_put_text(&known, *index ? ", " : "");
        buffer_put_text(&known, names[*index]);
    }
    return error_usage("'%s' is not one of %s", text, buffer_text(&known));
}
