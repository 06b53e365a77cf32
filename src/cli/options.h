/* Options as tables, from which both the parser and the help text follow. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

/** Parse @p text, which is NULL for a flag, into @p target. */
typedef struct error *option_parser(const char *text, void *target);

/** A table of these ends with an empty one. */
struct option_spec {
    const char *name;  /* without the dashes */
    char letter;       /* or 0 */
    const char *value; /* the value's name in the help; NULL for a flag */
    option_parser *parse;
    size_t offset;    /* of the target within the group's settings */
    const char *help; /* NULL for another tool's spelling, which the help leaves out */
};

struct option_group {
    const struct option_spec *specs;
    void *settings;
};

struct usage {
    const char *synopsis; /* what follows `sonde` */
    bool takes_command;   /* options end at the first operand */
    int most_operands;    /* -1 for any number */
};

/** Strings that belong to argv. `items` ends with NULL. */
struct operands {
    char **items;
    int count;
};

/**
 * Parse @p argv by @p groups, which end with an empty one. `--help` prints and exits.
 * @p operands may be NULL where none are allowed.
 */
MUST_CHECK struct error *options_parse(int argc, char **argv, const struct usage *usage,
                                       const struct option_group *groups,
                                       struct operands *operands);

typedef VECTOR(const char *) option_texts;
typedef VECTOR(int32_t) option_ids;

option_parser option_flag;      /* bool, set */
option_parser option_flag_off;  /* bool, cleared */
option_parser option_text;      /* const char * */
option_parser option_text_each; /* option_texts: one more each time that it is given */
option_parser option_id_list;   /* option_ids: numbers with commas between them */
option_parser option_number;    /* uint64_t */
option_parser option_positive;  /* uint64_t, not 0 */
option_parser option_percent;   /* double, from 0 to 100 */
option_parser option_seconds;   /* uint64_t nanoseconds, not 0 */

/** Find @p text among @p count @p names. The error lists them. */
MUST_CHECK struct error *option_choose(const char *text, const char *const *names, size_t count,
                                       size_t *index);
