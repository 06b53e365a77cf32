/* A line of progress on a terminal that a launched command is using too. */
#pragma once

#include <stdbool.h>

/** Draw @p text on standard error, unless that would disturb the command. True if it was drawn. */
bool status_line_show(const char *text);
void status_line_clear(void);
