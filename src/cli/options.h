/* Options as tables, from which the parser, the help, the man pages and completions follow. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

struct command;

/** Parse @p text, which is NULL for a flag, into @p target. */
typedef struct error *option_parser(const char *text, void *target);

/** A table of these ends with an empty one. */
struct option_spec {
    const char *name;  /* without the dashes; "" for another tool's letter alone */
    char letter;       /* or 0 */
    const char *value; /* the value's name in the help; NULL for a flag */
    option_parser *parse;
    size_t offset;    /* of the target within the group's settings */
    const char *help; /* NULL for another tool's spelling, which the help leaves out */
};

/** Strings that belong to argv. `items` ends with NULL. */
struct operands {
    char **items;
    int count;
};

struct option_group {
    const struct option_spec *specs;
    void *settings;
    /** Optional, for --remote: refuse a call that would be wrong on any machine. */
    struct error *(*check)(void *settings, const struct operands *operands);
};

struct usage {
    const char *synopsis; /* what follows `sonde` */
    bool takes_command;   /* options end at the first operand */
    int most_operands;    /* -1 for any number */
};

/**
 * Parse @p argv by @p groups, which end with an empty one. `--help` prints and exits.
 * @p operands may be NULL where none are allowed.
 */
MUST_CHECK struct error *options_parse(int argc, char **argv, const struct usage *usage,
                                       const struct option_group *groups,
                                       struct operands *operands);

/** One option as it was given. */
struct option_use {
    const struct option_spec *spec;
    char letter;       /* or 0 if it went by its name */
    const char *value; /* NULL for a flag */
    const struct option_group *group;
};

/** A call that has been parsed. */
struct parsed_call {
    const struct option_group *groups; /* the command's own */
    VECTOR(struct option_use) uses;
    struct operands operands;
    struct error *held; /* the first error that was held back, which `finish` may take */
};

/** Options that a command has without knowing of them. */
struct option_extension {
    const struct option_spec *const *tables; /* ends with NULL */
    void *settings;
    /** Whether an error in this option is held back for `finish` to judge. */
    bool (*holds_back)(const struct option_use *use, const struct parsed_call *call);
    /** Called when all is parsed. Its error becomes that of options_parse(). */
    struct error *(*finish)(void *settings, struct parsed_call *call);
};

/** Extend the next options_parse() alone. NULL withdraws @p extension. */
void options_extend(const struct option_extension *extension);

typedef VECTOR(const char *) option_texts;
typedef VECTOR(int32_t) option_ids;

struct surveyed_option {
    const struct option_spec *spec;
    option_texts choices; /* what its parser offers to option_choose(), if anything */
};

/** What a command takes: options, or else commands of its own. All that it points to is static. */
struct option_survey {
    struct usage usage;
    VECTOR(struct surveyed_option) options;
    const struct command *subcommands;
    size_t subcommand_count;
};

/** Have options_parse() fill in @p survey and fail, so that no command acts. NULL ends that. */
void options_survey_into(struct option_survey *survey);
/** For a command that has commands of its own: tell a survey of them, if one is being taken. */
void options_name_subcommands(const struct command *subcommands, size_t count);
void option_survey_deinit(struct option_survey *survey);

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
