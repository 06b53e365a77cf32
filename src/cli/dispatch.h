/* Find the command that a command line names, and run it here or on a remote target. */
#pragma once

#include "base/error.h"

/** @p words start with the command's name, and end with NULL. */
MUST_CHECK struct error *dispatch(char **words, int *status);
