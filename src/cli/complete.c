/*
 * `sonde complete WORD...` serves the shells' scripts in packaging/. It gets the words that follow
 * `sonde`, up to the cursor, and answers with a line that says what the last of them can be:
 *
 *   words N                               one of the lines that follow: a word, a tab, its meaning
 *   files N, directories N, programs N    one of those
 *   command N                             part of the command that starts at word N, from 0
 *
 * But for the last, N counts the characters that stay as they are, such as `--sort=comm,`.
 */
#include "base/text.h"
#include "cli/commands.h"
#include "kernel/catalog.h"
#include "kernel/proc.h"

/* What the words before the last one amount to. */
struct position {
    const struct surveyed_option *awaits_value; /* or NULL */
    int operand_count, first_operand;
    bool options_ended;
};

static void announce(const char *kind, size_t number)
{
    printf("%s %zu\n", kind, number);
}

static void offer(const char *typed, const char *word, const char *meaning)
{
    if (!text_starts_with(word, typed))
        return;
    OWNED_MEMORY char *clean_word = text_clean(word, TEXT_FOR_TERMINAL);
    OWNED_MEMORY char *clean_meaning = text_clean(meaning ? meaning : "", TEXT_FOR_TERMINAL);
    printf("%s\t%s\n", clean_word, clean_meaning);
}

static void offer_commands(const char *typed, const struct command *commands, size_t count)
{
    for (size_t i = 0; i < count; i++)
        offer(typed, commands[i].name, commands[i].summary);
}

static void offer_options(const char *typed, const struct option_survey *survey)
{
    vector_each (option, &survey->options) {
        const struct option_spec *spec = option->spec;
        if (!spec->help)
            continue;
        OWNED_MEMORY char *name = string_format("--%s", spec->name);
        offer(typed, name, spec->help);
        if (spec->letter)
            offer(typed, (char[]){'-', spec->letter, 0}, spec->help);
    }
    offer(typed, "--help", "list the options");
}

/* Abbreviations, such as `sym` after `symbol`, would only stop a word from being finished. */
static void offer_choices(const char *typed, const option_texts *choices)
{
    vector_each (choice, choices) {
        const char *const *earlier = choices->items;
        while (!text_starts_with(*earlier, *choice))
            earlier++;
        if (earlier == choice)
            offer(typed, *choice, NULL);
    }
}

static void offer_events(const char *typed)
{
    OWNED_MEMORY char *pattern = string_format("%s*", typed);
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        SCOPED(catalog) struct catalog catalog;
        catalog_init(&catalog, kind, pattern);
        vector_each (entry, &catalog.entries)
            offer(typed, entry->name, NULL);
    }
}

static void offer_processes(const char *typed)
{
    OWNED_VECTOR id_list pids = {0};
    proc_list_ids("/proc", &pids);
    vector_each (pid, &pids) {
        OWNED_MEMORY char *number = string_format("%d", *pid), *name = proc_read_comm(*pid, *pid);
        offer(typed, number, name);
    }
}

/* Those that an option's help names, as in `ssh://HOST or adb://`. */
static void offer_schemes(const char *typed, const char *help)
{
    OWNED_MEMORY char *copy = string_copy(help);
    for (char *rest = copy, *word; (word = strsep(&rest, " "));) {
        char *end = strstr(word, "://");
        if (!end)
            continue;
        end[strlen("://")] = 0;
        offer(typed, word, NULL);
    }
}

/* Those that a synopsis names, as in `start|stop|list`. False if it has none. */
static bool offer_alternatives(const char *typed, const char *synopsis)
{
    OWNED_MEMORY char *copy = string_copy(synopsis);
    for (char *rest = copy, *word; (word = strsep(&rest, " []"));) {
        if (!strchr(word, '|'))
            continue;
        for (char *alternative; (alternative = strsep(&word, "|"));)
            offer(typed, alternative, NULL);
        return true;
    }
    return false;
}

static void complete_value(const struct surveyed_option *option, const char *word,
                           const char *typed)
{
    static const struct {
        const char *value, *kind;
    } paths[] = {
        {"FILE", "files"}, {"PATH", "files"}, {"DIR", "directories"}, {"PROGRAM", "programs"}};
    const struct option_spec *spec = option->spec;
    for (size_t i = 0; i < ARRAY_COUNT(paths); i++) {
        if (strcmp(spec->value, paths[i].value) == 0) {
            announce(paths[i].kind, typed - word);
            return;
        }
    }
    if (text_ends_with(spec->value, ",..."))
        for (const char *separator; (separator = strpbrk(typed, ",{"));)
            typed = separator + 1;
    announce("words", typed - word);
    if (strcmp(spec->name, "event") == 0)
        offer_events(typed);
    else if (text_starts_with(spec->value, "PID"))
        offer_processes(typed);
    else if (strcmp(spec->value, "URL") == 0 && spec->help)
        offer_schemes(typed, spec->help);
    else
        offer_choices(typed, &option->choices);
}

/* The option in @p word that takes a value, or NULL. @p value is that, if the word holds it. */
static const struct surveyed_option *find_valued(const struct option_survey *survey,
                                                 const char *word, const char **value)
{
    bool is_long = word[1] == '-';
    size_t length = strcspn(word, "=");
    for (const char *at = word + 1; *at && (!is_long || at == word + 1); at++) {
        vector_each (option, &survey->options) {
            const struct option_spec *spec = option->spec;
            if (!spec->value)
                continue;
            if (is_long && *spec->name && strlen(spec->name) == length - 2 &&
                text_starts_with(word + 2, spec->name)) {
                *value = word[length] ? word + length + 1 : NULL;
                return option;
            }
            if (spec->letter == *at) {
                *value = at[1] ? at + 1 : NULL;
                return option;
            }
        }
    }
    return NULL;
}

static struct position find_position(const struct option_survey *survey, char **words, int first,
                                     int last)
{
    struct position position = {.first_operand = last};
    for (int i = first; i < last; i++) {
        const char *word = words[i], *value = NULL;
        if (position.awaits_value) {
            position.awaits_value = NULL;
        } else if (position.options_ended || word[0] != '-' || !word[1]) {
            position.operand_count++;
            position.first_operand = MIN(position.first_operand, i);
            position.options_ended |= survey->usage.takes_command;
        } else if (strcmp(word, "--") == 0) {
            position.options_ended = true;
        } else {
            const struct surveyed_option *option = find_valued(survey, word, &value);
            position.awaits_value = value ? NULL : option;
        }
    }
    return position;
}

static void complete_operand(const struct option_survey *survey, const struct position *position,
                             const char *word)
{
    const struct usage *usage = &survey->usage;
    bool has_room = position->operand_count != usage->most_operands;
    if (usage->takes_command) {
        announce("command", position->first_operand);
    } else if (has_room && !strchr(usage->synopsis, '|') && !strstr(usage->synopsis, "SYMBOL")) {
        announce("files", 0);
    } else {
        announce("words", 0);
        bool is_open = !position->operand_count || usage->most_operands < 0;
        if (!is_open || !offer_alternatives(word, usage->synopsis))
            offer_options(word, survey);
    }
}

static void complete_argument(const struct option_survey *survey, char **words, int first, int last)
{
    struct position position = find_position(survey, words, first, last);
    const char *word = words[last], *value = NULL;
    if (position.awaits_value) {
        complete_value(position.awaits_value, word, word);
    } else if (position.options_ended || word[0] != '-') {
        complete_operand(survey, &position, word);
    } else {
        const struct surveyed_option *option = find_valued(survey, word, &value);
        if (value) {
            complete_value(option, word, value);
        } else {
            announce("words", 0);
            offer_options(word, survey);
        }
    }
}

static struct error *run_complete(int argc, char **argv, int *status __attribute__((unused)))
{
    if (argc < 2)
        return error_usage("this command serves the completions of bash and zsh");
    char **words = argv + 1;
    int last = argc - 2;
    SCOPED(option_survey) struct option_survey survey = {0};
    if (last == 0 || (last == 1 && strcmp(words[0], "help") == 0)) {
        OWNED_VECTOR command_list commands = commands_listed();
        announce("words", 0);
        offer_commands(words[last], commands.items, commands.count);
        if (last == 0 && words[0][0] == '-') {
            offer(words[0], "--help", "list the commands");
            offer(words[0], "--version", "print the version");
        }
    } else if (commands_survey(words[0], NULL, &survey) && !survey.subcommands) {
        complete_argument(&survey, words, 1, last);
    } else if (last > 1 && commands_survey(words[0], words[1], &survey)) {
        complete_argument(&survey, words, 2, last);
    } else {
        announce("words", 0);
        if (last == 1)
            offer_commands(words[last], survey.subcommands, survey.subcommand_count);
    }
    return NULL;
}

COMMAND("complete", NULL, run_complete);
