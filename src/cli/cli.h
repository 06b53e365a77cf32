/* What every command shares: its messages and its result files. */
#pragma once

#include "base/result_file.h"

#include <stdio.h>

/** Print one line on standard error. Outside text in it is made safe. */
void cli_say(const char *format, ...) PRINTF_LIKE(1);

/** Refuse early what cli_open_output() would refuse as a recording, a program or an input. */
MUST_CHECK struct error *cli_check_output(const char *path);
/** Open a result_file as a stream. NULL and `-` are standard output. */
MUST_CHECK struct error *cli_open_output(const char *path, FILE **out);
MUST_CHECK struct error *cli_open_output_as(const char *path, enum result_mode mode, FILE **out);
/** Give the file its name now, for one that is read while it grows. */
MUST_CHECK struct error *cli_commit_output(FILE *out, const char *path);
/** Give it its name and close it. If any write failed, the file that was there stays. */
MUST_CHECK struct error *cli_close_output(FILE *out, const char *path);
/** Close it after a failure. The file that was there stays. */
void cli_discard_output(FILE *out);
