#include "cli/cli.h"

#include "base/text.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>

void cli_say(const char *format, ...)
{
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    OWNED_MEMORY char *clean = text_clean(line, TEXT_FOR_TERMINAL);
    fprintf(stderr, "sonde: %s\n", clean);
}

static bool is_standard_output(const char *path)
{
    return !path || strcmp(path, "-") == 0;
}

struct error *cli_open_output(const char *path, FILE **out)
{
    *out = is_standard_output(path) ? stdout : fopen(path, "we");
    return *out ? NULL : error_errno("cannot write %s", path);
}

struct error *cli_close_output(FILE *out, const char *path)
{
    bool failed = fflush(out) != 0 || ferror(out);
    if (out == stdout)
        return failed ? error_errno("cannot write standard output") : NULL;
    bool was_appended_to = fcntl(fileno(out), F_GETFL) & O_APPEND;
    if (fclose(out) == 0 && !failed)
        return NULL;
    struct error *error = error_errno("cannot write %s", path);
    /* Half of a file of lines would pass for the whole. */
    struct stat status;
    if (!was_appended_to && lstat(path, &status) == 0 && S_ISREG(status.st_mode))
        unlink(path);
    return error;
}
