#include "base/exit_hook.h"
#include "base/json.h"
#include "cli/cli.h"
#include "cli/dispatch.h"
#include "cli/parser.h"
#include "os/signals.h"

#include <fcntl.h>

static void out_of_memory(void)
{
    exit_hooks_run();
    fputs("sonde: out of memory\n", stderr);
    _exit(STATUS_FAILURE);
}

/* Else a file could get the number of a closed stream, and messages would be written into it. */
static void hold_closed_streams(void)
{
    int fd;
    while ((fd = open("/", O_PATH | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
        continue;
    fd_cleanup(&fd);
}

static struct error *run(int argc, char **argv, int *status)
{
    if (argc < 1)
        return error_usage("name a command, such as record or report; see 'sonde --help'");
    bool is_help = strcmp(argv[0], "help") == 0;
    if (is_help && argc > 1)
        return dispatch((char *[]){argv[1], "--help", NULL}, status);
    if (is_help || word_asks_for_help(argv[0]))
        command_print_help(NULL);
    else if (strcmp(argv[0], "--version") == 0 || strcmp(argv[0], "version") == 0)
        puts("sonde " SONDE_VERSION);
    else
        TRY(dispatch(argv, status));
    return cli_close_output(stdout, NULL);
}

int main(int argc, char **argv)
{
    memory_on_exhaustion(out_of_memory);
    json_check_allocations();
    hold_closed_streams();
    signals_init();
    int status = 0;
    OWNED(error) struct error *error = run(argc - 1, argv + 1, &status);
    if (!error)
        return status;
    cli_say("%s", error->message);
    return error->status;
}
