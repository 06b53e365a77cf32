#include "cli/cli.h"

#include "base/text.h"

#include <stdarg.h>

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
