/* How a file that is made to be sent names what was recorded. Arguments can hold secrets. */
#pragma once

#include "export/export.h"

/**
 * The program alone, or the whole command line if the context asks for that. NULL if there was no
 * command. It belongs to the profile.
 */
const char *export_command_line(const struct export_context *context);
