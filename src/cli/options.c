#include "cli/options.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdio.h>

struct parser {
    char **argv;
    int argc, next;
    const struct usage *usage;
    const struct option_extension *extension; /* or NULL */
    VECTOR(struct option_group) groups;       /* the command's, then an extension's */
    struct parsed_call call;
};

/* It reaches the parser past the command, which is what makes it an extension. */
static const struct option_extension *next_extension;

void options_extend(const struct option_extension *extension)
{
    next_extension = extension;
}

/* These too pass by code that does not know of them: the command, and an option's parser. */
static struct option_survey *current_survey;
static option_texts *offered_choices;

void options_survey_into(struct option_survey *survey)
{
    current_survey = survey;
}

void options_name_subcommands(const struct command *subcommands, size_t count)
{
    if (!current_survey)
        return;
    current_survey->subcommands = subcommands;
    current_survey->subcommand_count = count;
}

void option_survey_deinit(struct option_survey *survey)
{
    vector_each (option, &survey->options)
        vector_free(&option->choices);
    vector_free(&survey->options);
}

/* Only its parser knows an option's fixed values. It shows them when it is given another. */
static option_texts ask_for_choices(const struct option_spec *spec, void *settings)
{
    option_texts choices = {0};
    offered_choices = &choices;
    if (spec->value)
        error_discard(spec->parse("?", (char *)settings + spec->offset));
    offered_choices = NULL;
    return choices;
}

static struct error *take_survey(const struct parser *parser, struct option_survey *survey)
{
    *survey = (struct option_survey){*parser->usage};
    vector_each (group, &parser->groups)
        for (const struct option_spec *spec = group->specs; spec->name; spec++)
            vector_push(&survey->options,
                        (struct surveyed_option){spec, ask_for_choices(spec, group->settings)});
    return error_new("the command was only surveyed");
}

static void parser_deinit(struct parser *parser)
{
    vector_free(&parser->groups);
    vector_free(&parser->call.uses);
    error_destroy(parser->call.held);
}

static void print_help(const struct parser *parser)
{
    printf("Usage: sonde %s\n\n", parser->usage->synopsis);
    vector_each (group, &parser->groups) {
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
static struct option_use find_option(const struct parser *parser, char letter, const char *name,
                                     size_t length)
{
    vector_each (group, &parser->groups)
        for (const struct option_spec *spec = group->specs; spec->name; spec++)
            if (letter ? spec->letter == letter
                       : length && strncmp(spec->name, name, length) == 0 && !spec->name[length])
                return (struct option_use){spec, letter, .group = group};
    return (struct option_use){0};
}

static struct error *apply(struct parser *parser, struct option_use use, const char *shown,
                           const char *attached)
{
    const struct option_spec *spec = use.spec;
    if (!spec)
        return error_usage("unknown option %s; see 'sonde %s --help'", shown, parser->argv[0]);
    if (!spec->value && attached)
        return error_usage("%s takes no value", shown);
    if (spec->value && !attached) {
        if (parser->next == parser->argc)
            return error_usage("%s needs a value: %s", shown, spec->value);
        attached = parser->argv[parser->next++];
    }
    use.value = attached;
    vector_push(&parser->call.uses, use);
    void *target = (char *)use.group->settings + spec->offset;
    OWNED(error) struct error *error = error_wrap(spec->parse(attached, target), "%s", shown);
    if (!error || !parser->extension || !parser->extension->holds_back(&use, &parser->call))
        return MOVE(error);
    if (!parser->call.held)
        parser->call.held = MOVE(error);
    return NULL;
}

static struct error *parse_long(struct parser *parser, const char *word)
{
    size_t length = strcspn(word, "=");
    OWNED_MEMORY char *shown = string_format("%.*s", (int)length, word);
    return apply(parser, find_option(parser, 0, word + 2, length - 2), shown,
                 word[length] ? word + length + 1 : NULL);
}

static struct error *parse_letters(struct parser *parser, const char *word)
{
    for (const char *at = word + 1; *at; at++) {
        char shown[] = {'-', *at, 0};
        struct option_use use = find_option(parser, *at, NULL, 0);
        if (use.spec && use.spec->value)
            return apply(parser, use, shown, at[1] ? at + 1 : NULL);
        TRY(apply(parser, use, shown, NULL));
    }
    return NULL;
}

static struct error *parse_words(struct parser *parser)
{
    char **argv = parser->argv;
    bool options_ended = false;
    int count = 0;
    while (parser->next < parser->argc) {
        char *word = argv[parser->next++];
        if (options_ended || word[0] != '-' || !word[1]) {
            if (count == parser->usage->most_operands && !parser->usage->takes_command)
                return error_usage("unexpected argument '%s'; see 'sonde %s --help'", word,
                                   argv[0]);
            argv[++count] = word;
            options_ended |= parser->usage->takes_command;
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            print_help(parser);
            exit(0);
        } else {
            TRY(word[1] == '-' ? parse_long(parser, word) : parse_letters(parser, word));
        }
    }
    argv[count + 1] = NULL;
    parser->call.operands = (struct operands){argv + 1, count};
    return NULL;
}

struct error *options_parse(int argc, char **argv, const struct usage *usage,
                            const struct option_group *groups, struct operands *operands)
{
    const struct option_extension *extension = MOVE(next_extension);
    SCOPED(parser) struct parser parser = {argv, argc, 1, usage, extension, .call = {groups}};
    for (const struct option_group *group = groups; group->specs; group++)
        vector_push(&parser.groups, *group);
    for (size_t i = 0; extension && extension->tables[i]; i++)
        vector_push(&parser.groups,
                    (struct option_group){extension->tables[i], extension->settings});
    if (current_survey)
        return take_survey(&parser, current_survey);
    TRY(parse_words(&parser));
    if (operands)
        *operands = parser.call.operands;
    return extension ? extension->finish(extension->settings, &parser.call) : NULL;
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
    for (size_t i = 0; offered_choices && i < count; i++)
        vector_push(offered_choices, names[i]);
    SCOPED(buffer) struct buffer known = {0};
    for (*index = 0; *index < count; ++*index) {
        if (strcmp(text, names[*index]) == 0)
            return NULL;
        buffer_put_text(&known, *index ? ", " : "");
        buffer_put_text(&known, names[*index]);
    }
    return error_usage("'%s' is not one of %s", text, buffer_text(&known));
}
