#include "base/vector.h"
#include "cli/cli.h"
#include "cli/remote.h"

/* The linker gathers the entries that COMMAND() makes. Weak, as there may be none to gather. */
extern const struct command *const __start_sonde_commands[] __attribute__((weak));
extern const struct command *const __stop_sonde_commands[] __attribute__((weak));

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

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct command *)a)->name, ((const struct command *)b)->name);
}

static void print_commands(FILE *out)
{
    OWNED_VECTOR VECTOR(struct command) commands = {0};
    for (const struct command *const *at = __start_sonde_commands; at < __stop_sonde_commands; at++)
        if ((*at)->summary)
            vector_push(&commands, **at);
    vector_sort(&commands, compare_names);
    fputs("Usage: sonde COMMAND [OPTIONS]\n\n", out);
    vector_each (command, &commands)
        fprintf(out, "  %-9s %s\n", command->name, command->summary);
    fputs("\n'sonde COMMAND --help' lists a command's options.\n", out);
}

static struct error *run_command(int argc, char **argv, int *status)
{
    for (const struct command *const *at = __start_sonde_commands; at < __stop_sonde_commands; at++)
        if (strcmp((*at)->name, argv[0]) == 0)
            return remote_run_command(*at, argc, argv, status);
    return error_usage("unknown command '%s'; see 'sonde --help'", argv[0]);
}

static struct error *run(int argc, char **argv, int *status)
{
    if (argc < 1)
        return error_usage("name a command, such as record or report; see 'sonde --help'");
    bool is_help = strcmp(argv[0], "help") == 0;
    if (is_help && argc > 1)
        return run_command(2, (char *[]){argv[1], "--help", NULL}, status);
    if (is_help || strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0)
        print_commands(stdout);
    else if (strcmp(argv[0], "--version") == 0 || strcmp(argv[0], "version") == 0)
        puts("sonde " SONDE_VERSION);
    else
        TRY(run_command(argc, argv, status));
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
