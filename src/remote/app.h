/* Finding and starting an Android app. */
#pragma once

#include "base/error.h"

/** Refuse what is not a package's name. One that passes is a plain word to a shell. */
MUST_CHECK struct error *app_check_name(const char *package);
/** Those of app_processes_list(), with commas between them, or NULL. The caller frees it. */
char *app_find_pids(const char *package, bool only_own);

/**
 * Pipes to a process that starts the app when it is sent a line, and then says what went wrong.
 * Only the shell user and root may start one, so an agent under run-as inherits the outer agent's.
 */
struct app_starter {
    int request_fd, report_fd; /* -1 where there is none */
};

MUST_CHECK struct error *app_starter_init(struct app_starter *starter, const char *package);
/** Have the launcher's activity started, without waiting. */
void app_starter_request(struct app_starter *starter);
/** For when `report_fd` is ready. NULL if it has nothing to say. The caller frees it. */
char *app_starter_read_report(struct app_starter *starter);
void app_starter_deinit(struct app_starter *starter);
