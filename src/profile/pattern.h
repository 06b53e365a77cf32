/* How options name functions, modules and events. */
#pragma once

#include "profile/names.h"

typedef VECTOR(const char *) pattern_list;

/** Whether @p text is @p pattern, or matches it as a shell glob. */
bool pattern_matches(const char *pattern, const char *text);
/** The same for a function's name, whose parameters the pattern may leave out. */
bool pattern_matches_function(const char *pattern, const char *name);
/** The same for a routine. A pattern that ends as a label does, in " (a.c)", picks a namesake. */
bool pattern_matches_routine(const char *pattern, struct names *names, routine_id routine);
/** The same for an event's name, whose modifiers and PMU the pattern may leave out. */
bool pattern_matches_event(const char *pattern, const char *name);
/** The same for a path or its file name. */
bool pattern_matches_path(const char *pattern, const char *path);
/** Whether one of @p patterns matches @p text, or there are none. */
bool patterns_admit(const pattern_list *patterns, bool (*matches)(const char *, const char *),
                    const char *text);
/** Whether one of them matches its routine, or the part of that in which it is. */
bool patterns_match_location(const pattern_list *patterns, const struct profile *profile,
                             struct names *names, const struct location *location);
