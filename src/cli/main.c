#include "cli/commands.h"

static void (*fatal_last_words)(void *);
static void *fatal_context;

void cli_on_fatal(void (*last_words)(void *), void *context)
{
    fatal_last_words = last_words;
    fatal_context = context;
}

static void out_of_memory(void)
{
    fputs("sonde: out of memory\n", stderr);
    if (fatal_last_words)
        fatal_last_words(fatal_context);
    _exit(STATUS_FAILURE);
}

static void print_commands(FILE *out)
{
    OWNED_VECTOR command_list commands = commands_listed();
    fputs("Usage: sonde COMMAND [OPTIONS]\n\n", out);
    vector_each (command, &commands)
        fprintf(out, "  %-9s %s\n", command->name, command->summary);
    fputs("\n'sonde COMMAND --help' lists a command's options.\n", out);
}

static struct error *run(int argc, char **argv, int *status)
{
    if (argc < 1)
        return error_usage("name a command, such as record or report; see 'sonde --help'");
    bool is_help = strcmp(argv[0], "help") == 0;
    if (is_help && argc > 1)
        return commands_run(2, (char *[]){argv[1], "--help", NULL}, status);
    if (is_help || strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0)
        print_commands(stdout);
    else if (strcmp(argv[0], "--version") == 0 || strcmp(argv[0], "version") == 0)
        puts("sonde " SONDE_VERSION);
    else
        TRY(commands_run(argc, argv, status));
    return cli_close_output(stdout, NULL);
}

int main(int argc, char **argv)
{
    memory_on_exhaustion(out_of_memory);
    int status = 0;
    OWNED(error) struct error *error = run(argc - 1, argv + 1, &status);
    if (!error)
        return status;
    cli_say("%s", error->message);
    return error->status;
}
