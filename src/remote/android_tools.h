/* A static program cannot call Android's libraries, so it runs the platform's tools. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/** Returns its pid, or 0 with errno set. */
pid_t android_tool_start(const char *const *argv, int input, int output);
/** Empty if it is not set, and NULL where there are no properties. The caller frees it. */
char *android_property(const char *name);
bool android_set_property(const char *name, const char *value);
