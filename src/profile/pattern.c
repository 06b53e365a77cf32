#include "profile/pattern.h"

#include "base/text.h"
#include "profile/short_names.h"

#include <fnmatch.h>

bool pattern_matches(const char *pattern, const char *text)
{
    return strcmp(pattern, text) == 0 || fnmatch(pattern, text, 0) == 0;
}

bool pattern_matches_function(const char *pattern, const char *name)
{
    return pattern_matches(pattern, name) ||
           (text_starts_with(name, pattern) && name[strlen(pattern)] == '(');
}

/* What a table shows can be given back, and `std::*` finds a name that begins with its type. */
static bool matches_any_form(const char *pattern, const char *name)
{
    bool matches = pattern_matches_function(pattern, name);
    for (enum name_form form = 0; form < NAME_FORM_COUNT && !matches; form++) {
        OWNED_MEMORY char *text = name_in_form(name, form);
        matches = pattern_matches(pattern, text);
    }
    OWNED_MEMORY char *path = matches ? NULL : name_as_rust_path(name);
    return matches || (path && pattern_matches(pattern, path));
}

bool pattern_matches_routine(const char *pattern, struct names *names, routine_id routine)
{
    const char *name = names_plain_label(names, routine);
    if (matches_any_form(pattern, name) || names_is_synonym(names, routine, pattern))
        return true;
    if (!text_ends_with(pattern, ")"))
        return false;
    for (const char *open = pattern; (open = strstr(open, " (")); open++) {
        OWNED_MEMORY char *head = string_format("%.*s", (int)(open - pattern), pattern);
        OWNED_MEMORY char *qualifier = string_copy(open + strlen(" ("));
        qualifier[strlen(qualifier) - 1] = 0;
        if ((matches_any_form(head, name) || names_is_synonym(names, routine, head)) &&
            names_fits_qualifier(names, routine, qualifier))
            return true;
    }
    return false;
}

bool pattern_matches_event(const char *pattern, const char *name)
{
    const char *slash = strchr(name, '/');
    const char *bare = slash ? slash + 1 : name;
    return pattern_matches(pattern, name) ||
           (text_starts_with(bare, pattern) && strchr(":/", bare[strlen(pattern)]));
}

bool pattern_matches_path(const char *pattern, const char *path)
{
    return pattern_matches(pattern, path) || pattern_matches(pattern, text_file_name(path));
}

bool patterns_admit(const pattern_list *patterns, bool (*matches)(const char *, const char *),
                    const char *text)
{
    vector_each (pattern, patterns)
        if (matches(*pattern, text))
            return true;
    return !patterns->count;
}

bool patterns_match_location(const pattern_list *patterns, const struct profile *profile,
                             struct names *names, const struct location *location)
{
    vector_each (pattern, patterns)
        if (pattern_matches_routine(*pattern, names, location->routine) ||
            (location->part &&
             pattern_matches_function(*pattern, profile_text(profile, location->part))))
            return true;
    return false;
}
