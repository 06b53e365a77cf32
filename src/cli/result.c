/* Result files as stdio streams. cli.h declares these. */
#include "base/file_guard.h"
#include "cli/cli.h"

#include <signal.h>

struct open_result {
    struct result_file file;
    FILE *stream;
    struct open_result *next;
};

static struct open_result *results;

static void remove_drafts_and_die(int number)
{
    for (const struct open_result *result = results; result; result = result->next)
        if (result->file.draft.path)
            unlink(result->file.draft.path);
    raise(number);
}

static void clean_up_on_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = remove_drafts_and_die, .sa_flags = SA_RESETHAND};
    struct sigaction earlier;
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
        if (sigaction(numbers[i], NULL, &earlier) == 0 && earlier.sa_handler == SIG_DFL)
            sigaction(numbers[i], &action, NULL);
}

static bool is_standard_output(const char *path)
{
    return !path || strcmp(path, "-") == 0;
}

struct error *cli_check_output(const char *path)
{
    return is_standard_output(path) ? NULL : file_guard_check(path);
}

static struct open_result **link_to(const FILE *stream)
{
    struct open_result **link = &results;
    while (*link && (*link)->stream != stream)
        link = &(*link)->next;
    return link;
}

void cli_discard_output(FILE *out)
{
    struct open_result **link = link_to(out);
    OWNED_MEMORY struct open_result *result = *link;
    if (!result)
        return;
    if (out) {
        fclose(out);
        result->file.fd = -1;
    }
    draft_remove(&result->file.draft);
    *link = result->next;
    result_file_deinit(&result->file);
}

struct error *cli_open_output_as(const char *path, enum result_mode mode, FILE **out)
{
    *out = stdout;
    if (is_standard_output(path))
        return mode & RESULT_PRIVATE && !fd_make_private(fileno(stdout))
                   ? error_errno("cannot keep others from reading standard output")
                   : NULL;
    struct open_result *result = NEW(struct open_result);
    result->next = results;
    results = result;
    clean_up_on_signals();
    struct error *error = result_file_init(&result->file, path, mode);
    if (error) {
        cli_discard_output(NULL);
        return error;
    }
    *out = result->stream = memory_checked(fdopen(result->file.fd, "w"));
    return NULL;
}

struct error *cli_open_output(const char *path, FILE **out)
{
    return cli_open_output_as(path, RESULT_REPLACE, out);
}

struct error *cli_commit_output(FILE *out, const char *path)
{
    if (fflush(out) != 0 || ferror(out))
        return error_errno("cannot write %s", out == stdout ? "standard output" : path);
    struct open_result *result = *link_to(out);
    return result ? result_file_commit(&result->file) : NULL;
}

struct error *cli_close_output(FILE *out, const char *path)
{
    struct error *error = cli_commit_output(out, path);
    cli_discard_output(out);
    return error;
}
