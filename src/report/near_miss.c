#include "report/near_miss.h"

#include "base/spelling.h"
#include "base/text.h"
#include "profile/heap_events.h"
#include "profile/short_names.h"

enum { MAX_SUGGESTIONS = 3, MAX_LISTED_EVENTS = 10 };

static char *list_some(const struct strings *words, size_t most, const char *separator)
{
    SCOPED(buffer) struct buffer text = {0};
    for (string_id id = 1; id < MIN(strings_count(words), most + 1); id++)
        buffer_put_format(&text, "%s'%s'", id > 1 ? separator : "", strings_get(words, id));
    return string_copy(buffer_text(&text));
}

/* Those that hold what was typed are likelier than one that is spelled like it. */
static char *suggest(struct strings *holders, const struct spelling *spelling)
{
    if (strings_count(holders) == 1)
        strings_intern(holders, spelling->closest);
    OWNED_MEMORY char *list = list_some(holders, MAX_SUGGESTIONS, " or ");
    return *list ? string_format("; did you mean %s?", list) : string_copy("");
}

/* As "a::b::f" and "A.f" end in "f". */
static bool ends_in_scope(const char *name, const char *tail)
{
    return strlen(name) > strlen(tail) && text_ends_with(name, tail) &&
           strchr(":.", name[strlen(name) - strlen(tail) - 1]);
}

char *near_miss_of_function(const char *pattern, struct names *names)
{
    SCOPED(strings) struct strings holders = {0};
    SCOPED(spelling) struct spelling spelling = {.typed = pattern};
    for (routine_id id = 1, last = names_complete(names); id <= last; id++) {
        if (pattern_matches_routine(pattern, names, id))
            return string_copy("");
        const char *label = names_plain_label(names, id);
        OWNED_MEMORY char *name = name_as_rust_path(label) ?: name_in_form(label, NAME_BARE);
        if (ends_in_scope(name, pattern))
            strings_intern(&holders, name);
        spelling_consider(&spelling, name);
    }
    return suggest(&holders, &spelling);
}

static char *near_miss_of_module(const pattern_list *patterns, const struct profile *profile)
{
    SCOPED(strings) struct strings holders = {0};
    SCOPED(spelling) struct spelling spelling = {.typed = patterns->items[0]};
    vector_each (module, &profile->modules) {
        const char *path = profile_text(profile, module->path), *name = text_file_name(path);
        if (patterns_admit(patterns, pattern_matches_path, path))
            return string_copy("");
        if (strstr(name, spelling.typed))
            strings_intern(&holders, name);
        spelling_consider(&spelling, name);
    }
    return suggest(&holders, &spelling);
}

static char *near_miss_of_event(const pattern_list *patterns, const struct profile *profile)
{
    SCOPED(strings) struct strings known = {0};
    for (event_id id = 1; id < profile->events.count; id++) {
        const struct event *event = &profile->events.items[id];
        const char *name = profile_text(profile, event->name);
        if (patterns_admit(patterns, pattern_matches_event, name))
            return string_copy("");
        if (!event_is_bookkeeping(event))
            strings_intern(&known, name);
    }
    OWNED_MEMORY char *list = list_some(&known, MAX_LISTED_EVENTS, ", ");
    return string_format("; the recording has no such event, but %s", list);
}

char *near_miss_of_filters(const struct filter_settings *settings, const struct profile *profile,
                           struct names *names)
{
    char *hint = near_miss_of_event(&settings->events, profile);
    const pattern_list *modules[] = {&settings->modules, &settings->shape.modules};
    for (size_t i = 0; i < ARRAY_COUNT(modules) && !*hint; i++) {
        if (!modules[i]->count)
            continue;
        free(hint);
        hint = near_miss_of_module(modules[i], profile);
    }
    if (*hint || settings->symbols.count != 1)
        return hint;
    free(hint);
    return near_miss_of_function(settings->symbols.items[0], names);
}
