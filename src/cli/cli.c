#include "cli/cli.h"

#include "base/text.h"
#include "os/stream.h"

#include <stdarg.h>

void cli_say(const char *format, ...)
{
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    OWNED_MEMORY char *clean = text_clean(line, TEXT_FOR_TERMINAL);
    OWNED_MEMORY char *text = string_format("sonde: %s\n", clean);
    stream_print(stderr, text);
}
