/* A static program cannot call Android's libraries, so it runs the platform's tools. */
#pragma once

#include <stdbool.h>

/** What the tool printed, without the white space at its end; NULL if it is absent or failed. */
char *android_tool_output(const char *const *argv);
/** Empty if it is not set, and NULL where there are no properties. The caller frees it. */
char *android_property(const char *name);
bool android_set_property(const char *name, const char *value);
