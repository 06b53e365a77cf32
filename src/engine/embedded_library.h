/* An agent goes to its target as one file, so it holds the heap's library. */
#pragma once

#include "base/error.h"

/** Put the library @p name beside this program. @p path stays NULL unless that is an agent. */
MUST_CHECK struct error *embedded_library_unpack(const char *name, char **path);
