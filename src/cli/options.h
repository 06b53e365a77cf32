/* Options as tables, from which the parser, the help, the man pages and completions follow. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

/** Parse @p text, which is NULL for a flag, into @p target. */
typedef struct error *option_parser(const char *text, void *target);

/** An option's fixed values: a table of names, or of structs that each begin with a name. */
struct choices {
    const void *rows;
    size_t count, row_size;
};

#define CHOICES(table)                                                                             \
    (&(const struct choices){                                                                      \
        .rows = (table), .count = ARRAY_COUNT(table), .row_size = sizeof *(table)})

/** What --remote does with an option. */
enum option_role {
    OPTION_FORWARDED,
    OPTION_HOST_ONLY,      /* such as a file of this machine: the target does not get it */
    OPTION_NAMES_EVENTS,   /* forwarded even if this machine refuses it */
    OPTION_FILTERS_EVENTS, /* the same, once this machine has refused an event */
};

/** The parts of a command's help, in their order. */
enum option_section {
    SECTION_AS_BEFORE, /* that of the previous option in its table, or else the first */
    SECTION_OPTIONS,
    SECTION_TARGETS,
    SECTION_EVENTS,
    SECTION_WHEN,
    SECTION_STACKS,
    SECTION_LAYOUT,
    SECTION_VERDICT,
    SECTION_SHAPING,
    SECTION_FILTERS,
    SECTION_NAMES,
    SECTION_SCOPE,
    SECTION_OUTPUT,
    SECTION_TUNING,
    SECTION_SCRIPTS,
    SECTION_REMOTE,
    SECTION_COUNT
};

/** A table of these ends with an empty one. */
struct option_spec {
    const char *name;  /* without the dashes; "" for another tool's letter alone */
    char letter;       /* or 0 */
    const char *value; /* the value's name in the help; NULL for a flag */
    option_parser *parse;
    size_t offset;                 /* of the target within the group's settings */
    const char *help;              /* NULL for another tool's spelling, which the help leaves out */
    const struct choices *choices; /* for completion; or NULL */
    enum option_role role;
    bool is_value_optional; /* so it can only follow an = */
    enum option_section section;
};

/** Strings that belong to argv. `items` ends with NULL. */
struct operands {
    char **items;
    int count;
};

typedef VECTOR(const char *) option_texts;
typedef VECTOR(int32_t) option_ids;

option_parser option_flag;         /* bool, set */
option_parser option_flag_off;     /* bool, cleared */
option_parser option_text;         /* const char * */
option_parser option_text_once;    /* the same, for a filter: a second one would undo the first */
option_parser option_text_each;    /* option_texts: one more each time that it is given */
option_parser option_id_list;      /* option_ids: numbers with commas or blanks between them */
option_parser option_number;       /* uint64_t */
option_parser option_positive;     /* uint64_t, not 0 */
option_parser option_bytes;        /* uint64_t, not 0; with K, M, G or T for powers of 1024 */
option_parser option_percent;      /* double, from 0 to 100 */
option_parser option_milliseconds; /* as the next, but a bare number is milliseconds */
option_parser option_seconds;      /* uint64_t nanoseconds, not 0; from seconds, or "50ms" */

const char *choice_name(const struct choices *choices, size_t index);
/** Find @p text among @p choices. The error lists them. */
MUST_CHECK struct error *option_choose(const char *text, const struct choices *choices,
                                       size_t *index);
