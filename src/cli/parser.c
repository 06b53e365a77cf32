#include "cli/parser.h"

#include "base/spelling.h"
#include "base/text.h"
#include "cli/remote_options.h"

struct parser {
    const char *name;
    const command_options *options;
    char **next;
    struct parsed_call *parsed;
};

/* Find by @p letter, or where that is 0 by the first @p length characters of @p name. */
static struct option_use find_option(const struct parser *parser, char letter, const char *name,
                                     size_t length)
{
    vector_each (option, parser->options) {
        const struct option_spec *spec = option->spec;
        if (letter ? spec->letter == letter
                   : length && strncmp(spec->name, name, length) == 0 && !spec->name[length])
            return (struct option_use){.option = *option, .letter = letter};
    }
    return (struct option_use){0};
}

static struct error *set_value(struct parsed_call *parsed, const struct option_use *use,
                               const char *shown)
{
    const struct option_spec *spec = use->option.spec;
    char *settings = use->option.is_remote ? (void *)&parsed->remote : parsed->call.settings;
    OWNED(error)
    struct error *error =
        error_wrap(spec->parse(use->value, settings + use->option.offset), "%s", shown);
    /* A --remote may still follow. A filter fails for no fault of its own once its event has. */
    bool is_for_target = spec->role == OPTION_NAMES_EVENTS ||
                         (spec->role == OPTION_FILTERS_EVENTS && parsed->event_error);
    if (!is_for_target)
        return MOVE(error);
    if (!parsed->event_error)
        parsed->event_error = MOVE(error);
    return NULL;
}

static struct error *refuse_option(const struct parser *parser, const char *shown)
{
    SCOPED(spelling) struct spelling spelling = {.typed = shown + strspn(shown, "-")};
    vector_each (option, parser->options)
        spelling_consider(&spelling, option->spec->name);
    spelling_consider(&spelling, "help");
    OWNED_MEMORY char *hint = spelling_hint(&spelling, "--");
    return error_usage("unknown option %s; %ssee 'sonde %s --help'", shown, hint, parser->name);
}

static struct error *apply(struct parser *parser, struct option_use use, const char *shown,
                           const char *attached)
{
    const struct option_spec *spec = use.option.spec;
    if (!spec)
        return refuse_option(parser, shown);
    if (!spec->value && attached)
        return error_usage("%s takes no value", shown);
    if (spec->value && !attached && !spec->is_value_optional) {
        if (!*parser->next)
            return error_usage("%s needs a value: %s", shown, spec->value);
        attached = *parser->next++;
    }
    use.value = attached;
    vector_push(&parser->parsed->uses, use);
    return set_value(parser->parsed, &use, shown);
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
        if (!use.option.spec && find_option(parser, 0, word + 1, strlen(word + 1)).option.spec)
            return refuse_option(parser, word); /* a name with one dash */
        if (use.option.spec && use.option.spec->value)
            return apply(parser, use, shown, at[1] ? at + 1 : NULL);
        TRY(apply(parser, use, shown, NULL));
    }
    return NULL;
}

bool word_asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static struct error *parse_words(struct parser *parser)
{
    struct parsed_call *parsed = parser->parsed;
    const struct command *command = parsed->command;
    struct operands *operands = &parsed->call.operands;
    bool options_ended = command->takes_raw_words;
    while (*parser->next && !parsed->wants_help) {
        char *word = *parser->next++;
        if (options_ended || word[0] != '-' || !word[1]) {
            if (operands->count == command->max_operands && !command->takes_command)
                return error_usage("unexpected argument '%s'; see 'sonde %s --help'", word,
                                   parser->name);
            operands->items[operands->count++] = word;
            options_ended |= command->takes_command;
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (word_asks_for_help(word)) {
            parsed->wants_help = true;
        } else {
            TRY(word[1] == '-' ? parse_long(parser, word) : parse_letters(parser, word));
        }
    }
    operands->items[operands->count] = NULL;
    return NULL;
}

struct error *parsed_call_init(struct parsed_call *parsed, const struct command *command,
                               const char *name, char **words)
{
    *parsed = (struct parsed_call){.command = command, .call.operands.items = words};
    if (command->settings_size)
        parsed->call.settings = memory_new(1, command->settings_size);
    if (command->init)
        command->init(parsed->call.settings);
    OWNED_VECTOR command_options options = command_list_options(command);
    return parse_words(
        &(struct parser){.name = name, .options = &options, .next = words, .parsed = parsed});
}

void parsed_call_deinit(struct parsed_call *parsed)
{
    if (parsed->command->deinit)
        parsed->command->deinit(parsed->call.settings);
    free(parsed->call.settings);
    remote_settings_deinit(&parsed->remote);
    vector_free(&parsed->uses);
    error_destroy(parsed->event_error);
}

struct error *parsed_call_check(struct parsed_call *parsed)
{
    return parsed->command->check ? parsed->command->check(&parsed->call) : NULL;
}
