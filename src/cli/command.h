/*
 * A command is a declaration: its options, a check and a run function. The parser, the help, the
 * man pages, completion and --remote all read it.
 */
#pragma once

#include "cli/options.h"

enum { MAX_OPTION_GROUPS = 4, MAX_EXAMPLES = 3, ANY_OPERANDS = -1 };

/** A command line that has been parsed. */
struct call {
    void *settings;
    struct operands operands;
    int status; /* the exit status if no error is returned; 0 at first */
};

struct option_group {
    const struct option_spec *specs;
    size_t offset; /* within the command's settings, of the struct that these options fill */
};

struct host_side;

/** What --remote needs to know of a command. */
struct remote_support {
    bool has_targets; /* so it takes --app too */
    bool makes_recording;
    /** Optional. Say which of the settings concern this machine, and not the target. */
    void (*find_host_side)(void *settings, struct host_side *out);
};

/** Only `name` is required, and either `run` or `subcommands`. */
struct command {
    const char *name;
    const char *summary;                      /* NULL for a command that the help leaves out */
    const struct command *const *subcommands; /* ends with NULL */

    const char *synopsis; /* what follows `sonde` */
    struct example {
        const char *words, *purpose; /* the former follow `sonde` too */
    } examples[MAX_EXAMPLES];
    struct option_group groups[MAX_OPTION_GROUPS];
    int max_operands;     /* or ANY_OPERANDS */
    bool takes_command;   /* any number of operands, and options end at the first */
    bool takes_raw_words; /* every word is an operand, even --help */
    const struct remote_support *remote;

    /* The settings start as zeros. `init` puts in the defaults, and `deinit` follows any outcome.
     */
    size_t settings_size;
    void (*init)(void *settings);
    void (*deinit)(void *settings);
    /** Refuse a call that is wrong on any machine, and complete the settings. It does not act. */
    struct error *(*check)(struct call *call);
    struct error *(*run)(struct call *call);
};

/** Add a command to the program, from its own file. The argument initialises a struct command. */
#define COMMAND(...)                                                                               \
    static const struct command command_ = __VA_ARGS__;                                            \
    static const struct command *const command_entry_                                              \
        __attribute__((used, section("sonde_commands"))) = &command_

typedef VECTOR(const struct command *) command_list;

struct command_option {
    const struct option_spec *spec;
    size_t offset; /* of its target within the settings */
    enum option_section section;
    bool is_remote; /* its settings are a struct remote_settings, and not the command's */
};

typedef VECTOR(struct command_option) command_options;

/* The caller frees the vectors that these return. */

/** All that @p command takes, in the order of its help. */
command_options command_list_options(const struct command *command);
/** The subcommands of @p parent, or for NULL the program's commands, sorted by name. */
command_list command_list_children(const struct command *parent);
/** One of those, or NULL. It also finds those that the help leaves out. */
const struct command *command_find(const struct command *parent, const char *name);

/** Print a command's options or its subcommands, or for NULL the program's commands. */
void command_print_help(const struct command *command);
