#include "cli/commands.h"

#include "cli/remote.h"

/* The linker gathers the entries that COMMAND() makes. */
extern const struct command *const __start_sonde_commands[], *const __stop_sonde_commands[];

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct command *)a)->name, ((const struct command *)b)->name);
}

command_list commands_listed(void)
{
    command_list commands = {0};
    for (const struct command *const *at = __start_sonde_commands; at < __stop_sonde_commands; at++)
        if ((*at)->summary)
            vector_push(&commands, **at);
    vector_sort(&commands, compare_names);
    return commands;
}

static const struct command *find_command(const char *name)
{
    for (const struct command *const *at = __start_sonde_commands; at < __stop_sonde_commands; at++)
        if (strcmp((*at)->name, name) == 0)
            return *at;
    return NULL;
}

struct error *commands_run(int argc, char **argv, int *status)
{
    const struct command *command = find_command(argv[0]);
    if (!command)
        return error_usage("unknown command '%s'; see 'sonde --help'", argv[0]);
    return remote_run_command(command, argc, argv, status);
}

bool commands_survey(const char *command, const char *subcommand, struct option_survey *out)
{
    option_survey_deinit(out);
    *out = (struct option_survey){0};
    const struct command *found = find_command(command);
    if (!found || !found->summary || (subcommand && subcommand[0] == '-'))
        return false;
    char *argv[] = {(char *)command, (char *)subcommand, NULL};
    int status;
    options_survey_into(out);
    error_discard(remote_run_command(found, subcommand ? 2 : 1, argv, &status));
    options_survey_into(NULL);
    return out->usage.synopsis || !subcommand;
}
