#include "cli/dispatch.h"

#include "base/spelling.h"
#include "base/text.h"
#include "cli/parser.h"
#include "cli/remote.h"
#include "cli/remote_options.h"

static struct error *run_here(struct parsed_call *parsed)
{
    if (parsed->event_error)
        return MOVE(parsed->event_error);
    TRY(parsed_call_check(parsed));
    return parsed->command->run(&parsed->call);
}

static struct error *run_command(const struct command *command, const char *name, char **words,
                                 int *status)
{
    SCOPED(parsed_call) struct parsed_call parsed;
    TRY(parsed_call_init(&parsed, command, name, words));
    if (parsed.wants_help) {
        command_print_help(command);
        return NULL;
    }
    TRY(remote_settings_check(&parsed.remote));
    TRY(remote_is_wanted(&parsed) ? remote_run(&parsed) : run_here(&parsed));
    *status = parsed.call.status;
    return NULL;
}

static char *hint_at_command(const struct command *parent, const char *word)
{
    SCOPED(spelling) struct spelling spelling = {.typed = word};
    OWNED_VECTOR command_list children = command_list_children(parent);
    vector_each (child, &children)
        spelling_consider(&spelling, (*child)->name);
    return spelling_hint(&spelling, "");
}

static struct error *refuse_subcommand(const struct command *parent, const char *word)
{
    SCOPED(buffer) struct buffer names = {0};
    for (const struct command *const *each = parent->subcommands; *each; each++)
        buffer_put_format(&names, "%s%s",
                          !names.count ? ""
                          : each[1]    ? ", "
                                       : " and ",
                          (*each)->name);
    OWNED_MEMORY char *hint = word ? hint_at_command(parent, word) : NULL;
    if (word)
        return error_usage("'%s' is not one of %s; %ssee 'sonde %s --help'", word,
                           buffer_text(&names), hint, parent->name);
    return error_usage("name one of %s; see 'sonde %s --help'", buffer_text(&names), parent->name);
}

static struct error *run_subcommand(const struct command *parent, char **words, int *status)
{
    if (words[0] && word_asks_for_help(words[0])) {
        command_print_help(parent);
        return NULL;
    }
    const struct command *command = words[0] ? command_find(parent, words[0]) : NULL;
    if (!command)
        return refuse_subcommand(parent, words[0]);
    OWNED_MEMORY char *name = string_format("%s %s", parent->name, command->name);
    return run_command(command, name, words + 1, status);
}

struct error *dispatch(char **words, int *status)
{
    const struct command *command = command_find(NULL, words[0]);
    if (!command) {
        OWNED_MEMORY char *hint = hint_at_command(NULL, words[0]);
        return error_usage("unknown command '%s'; %ssee 'sonde --help'", words[0], hint);
    }
    return command->subcommands ? run_subcommand(command, words + 1, status)
                                : run_command(command, command->name, words + 1, status);
}
