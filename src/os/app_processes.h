/* The processes of an Android app: those called PACKAGE or PACKAGE:ANYTHING. */
#pragma once

#include "os/proc.h"

/** With @p only_own, append only those that this user may profile. */
void app_processes_list(const char *package, bool only_own, id_list *out);
/**
 * Append those that Android itself has started, and so not the app's own children. No command line
 * is read but those of @p user, who is the app's, and of isolated services.
 */
void app_processes_list_started(const char *package, uid_t user, id_list *out);
/** False if there is no such process. */
bool app_processes_user(int32_t pid, uid_t *out);
