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
#include "cli/command.h"
#include "os/proc.h"
#include "perf/catalog.h"

#include <stdio.h>

/* What the words before the last one amount to. */
struct position {
    const struct option_spec *awaits_value; /* or NULL */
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

static void offer_commands(const char *typed, const struct command *parent)
{
    OWNED_VECTOR command_list children = command_list_children(parent);
    vector_each (child, &children)
        offer(typed, (*child)->name, (*child)->summary);
}

static void offer_options(const char *typed, const struct command *command)
{
    OWNED_VECTOR command_options options = command_list_options(command);
    vector_each (option, &options) {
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
static void offer_choices(const char *typed, const struct choices *choices)
{
    for (size_t i = 0; choices && i < choices->count; i++) {
        size_t earlier = 0;
        while (!text_starts_with(choice_name(choices, earlier), choice_name(choices, i)))
            earlier++;
        if (earlier == i)
            offer(typed, choice_name(choices, i), NULL);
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

static void complete_value(const struct option_spec *spec, const char *word, const char *typed)
{
    static const struct {
        const char *value, *kind;
    } paths[] = {
        {"FILE", "files"}, {"PATH", "files"}, {"DIR", "directories"}, {"PROGRAM", "programs"}};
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
        offer_choices(typed, spec->choices);
}

/* The option in @p word that takes a value, or NULL. @p value is that, if the word holds it. */
static const struct option_spec *find_valued(const struct command *command, const char *word,
                                             const char **value)
{
    OWNED_VECTOR command_options options = command_list_options(command);
    bool is_long = word[1] == '-';
    size_t length = strcspn(word, "=");
    for (const char *at = word + 1; *at && (!is_long || at == word + 1); at++) {
        vector_each (option, &options) {
            const struct option_spec *spec = option->spec;
            if (!spec->value || (spec->is_value_optional && !word[length]))
                continue;
            if (is_long && *spec->name && strlen(spec->name) == length - 2 &&
                text_starts_with(word + 2, spec->name)) {
                *value = word[length] ? word + length + 1 : NULL;
                return spec;
            }
            if (spec->letter == *at) {
                *value = at[1] ? at + 1 : NULL;
                return spec;
            }
        }
    }
    return NULL;
}

static struct position find_position(const struct command *command, char **words, int first,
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
            position.options_ended |= command->takes_command;
        } else if (strcmp(word, "--") == 0) {
            position.options_ended = true;
        } else {
            const struct option_spec *option = find_valued(command, word, &value);
            position.awaits_value = value ? NULL : option;
        }
    }
    return position;
}

static void complete_operand(const struct command *command, const struct position *position,
                             const char *word)
{
    bool has_room = position->operand_count != command->max_operands;
    if (command->takes_command) {
        announce("command", position->first_operand);
    } else if (has_room && !strchr(command->synopsis, '|') &&
               !strstr(command->synopsis, "SYMBOL")) {
        announce("files", 0);
    } else {
        announce("words", 0);
        bool is_open = !position->operand_count || command->max_operands == ANY_OPERANDS;
        if (!is_open || !offer_alternatives(word, command->synopsis))
            offer_options(word, command);
    }
}

static void complete_argument(const struct command *command, char **words, int first, int last)
{
    struct position position = find_position(command, words, first, last);
    const char *word = words[last], *value = NULL;
    if (position.awaits_value) {
        complete_value(position.awaits_value, word, word);
    } else if (position.options_ended || word[0] != '-') {
        complete_operand(command, &position, word);
    } else {
        const struct option_spec *option = find_valued(command, word, &value);
        if (value) {
            complete_value(option, word, value);
        } else {
            announce("words", 0);
            offer_options(word, command);
        }
    }
}

static struct error *check_complete(struct call *call)
{
    return call->operands.count
               ? NULL
               : error_usage("this command serves the completions of bash and zsh");
}

static void complete_command(const struct command *command, char **words, int last)
{
    int first = 1;
    if (command && command->subcommands && last > 1)
        command = command_find(command, words[first++]);
    if (!command || !command->summary) {
        announce("words", 0);
    } else if (command->subcommands) {
        announce("words", 0);
        offer_commands(words[last], command);
    } else {
        complete_argument(command, words, first, last);
    }
}

static struct error *run_complete(struct call *call)
{
    char **words = call->operands.items;
    int last = call->operands.count - 1;
    if (last > 1 || (last == 1 && strcmp(words[0], "help") != 0)) {
        complete_command(command_find(NULL, words[0]), words, last);
        return NULL;
    }
    announce("words", 0);
    offer_commands(words[last], NULL);
    if (last == 0 && words[0][0] == '-') {
        offer(words[0], "--help", "list the commands");
        offer(words[0], "--version", "print the version");
    }
    return NULL;
}

COMMAND({
    .name = "complete",
    .max_operands = ANY_OPERANDS,
    .takes_raw_words = true,
    .check = check_complete,
    .run = run_complete,
});
