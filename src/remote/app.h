/* The processes of an Android app. */
#pragma once

#include "base/error.h"

/** Refuse what is not a package's name. One that passes is a plain word to a shell. */
MUST_CHECK struct error *app_check_name(const char *package);
/**
 * The pids, with commas between them, of the processes called PACKAGE or PACKAGE:ANYTHING that
 * this user may profile. NULL if there is none. The caller frees it.
 */
char *app_find_pids(const char *package);
