/* Which samples a reader looks at. */
#pragma once

#include "profile/names.h"
#include "report/time_filter.h"

typedef VECTOR(const char *) pattern_list;

/** Zero takes all. A sample must match every list that is not empty, in any one of its items. */
struct filter_settings {
    pattern_list events, comms;
    pattern_list modules; /* of the leaf: its path or its file name */
    pattern_list symbols; /* anywhere in the stack */
    VECTOR(int32_t) pids, tids, cpus;
    struct time_filter_settings times; /* for a struct time_filter, which samples pass first */
    pattern_list spans;                /* for a struct span_filter, which they pass next */
    uint64_t slower_than_ns;
};

bool filter_settings_accept_pid(const struct filter_settings *settings, int32_t pid);
void filter_settings_deinit(struct filter_settings *settings);

/** Set the first three fields, and leave the rest zero. */
struct filter {
    const struct filter_settings *settings;
    const struct profile *profile;
    struct names *names;
    VECTOR(uint8_t) by_event, by_thread, by_module, by_stack, by_routine;
};

bool filter_accepts(struct filter *filter, const struct sample *sample);
bool filter_accepts_thread(const struct filter *filter, const struct thread *thread);
void filter_deinit(struct filter *filter);

/** Whether @p text is @p pattern, or matches it as a shell glob. */
bool pattern_matches(const char *pattern, const char *text);
/** The same for a function's name, whose parameters the pattern may leave out. */
bool pattern_matches_function(const char *pattern, const char *name);
/** The same for a routine. A pattern that ends as a label does, in " (a.c)", picks a namesake. */
bool pattern_matches_routine(const char *pattern, struct names *names, routine_id routine);
/** The same for an event's name, whose modifiers and PMU the pattern may leave out. */
bool pattern_matches_event(const char *pattern, const char *name);
