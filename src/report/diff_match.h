/* The names under which the functions of different builds meet. */
#pragma once

#include "report/call_paths.h"

/** Zero has seen no profile. Add all, and then ask for names. */
struct diff_builds {
    struct strings texts;
    struct map build_by_module;    /* by alias; a sentinel where there are several */
    struct map profiles_by_module; /* by alias: how many have it */
    VECTOR(struct diff_profile) profiles;
    VECTOR(struct diff_function) functions;
    VECTOR(string_id) names;    /* by function; empty until they are paired */
    struct map symbols_by_name; /* where the name has a qualifier */
};

/** A profile that has been added already is left alone. */
void diff_builds_add(struct diff_builds *builds, const struct profile *profile,
                     struct names *names);
void diff_builds_deinit(struct diff_builds *builds);

/**
 * Append the name of @p step without what a rebuild changes, and with what tells it from its
 * namesakes, as in "helper (a.c)". It is safe for a terminal.
 */
void diff_put_name(struct diff_builds *builds, const struct call_paths *paths,
                   struct path_step step, struct buffer *out);
/** How much of such a @p name comes before its qualifier. */
size_t diff_symbol_length(struct diff_builds *builds, const char *name);
