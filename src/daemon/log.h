/* Where the daemon's parts say what happens. */
#pragma once

#include "base/memory.h"

typedef PRINTF_LIKE(1) void daemon_log(const char *format, ...);
