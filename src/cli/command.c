#include "cli/command.h"

#include "base/text.h"
#include "cli/remote_options.h"

#include <stdio.h>

/* The linker gathers the entries that COMMAND() makes. */
extern const struct command *const __start_sonde_commands[], *const __stop_sonde_commands[];

static void add_options(command_options *options, struct option_group group, bool is_remote)
{
    enum option_section section = SECTION_OPTIONS;
    for (const struct option_spec *spec = group.specs; spec && spec->name; spec++) {
        section = spec->section ?: section;
        vector_push(options, (struct command_option){.spec = spec,
                                                     .offset = group.offset + spec->offset,
                                                     .section = section,
                                                     .is_remote = is_remote});
    }
}

command_options command_list_options(const struct command *command)
{
    command_options options = {0};
    for (size_t i = 0; i < MAX_OPTION_GROUPS; i++)
        add_options(&options, command->groups[i], false);
    if (command->remote)
        add_options(&options, (struct option_group){.specs = remote_options}, true);
    if (command->remote && command->remote->has_targets)
        add_options(&options, (struct option_group){.specs = remote_app_options}, true);
    return options;
}

/* NULL past the last. */
static const struct command *child_at(const struct command *parent, size_t index)
{
    if (parent)
        return parent->subcommands ? parent->subcommands[index] : NULL;
    const struct command *const *entry = __start_sonde_commands + index;
    return entry < __stop_sonde_commands ? *entry : NULL;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(const struct command *const *)a)->name,
                  (*(const struct command *const *)b)->name);
}

command_list command_list_children(const struct command *parent)
{
    command_list children = {0};
    const struct command *child;
    for (size_t i = 0; (child = child_at(parent, i)); i++)
        if (child->summary)
            vector_push(&children, child);
    if (!parent)
        vector_sort(&children, compare_names);
    return children;
}

const struct command *command_find(const struct command *parent, const char *name)
{
    const struct command *child;
    for (size_t i = 0; (child = child_at(parent, i)); i++)
        if (strcmp(child->name, name) == 0)
            return child;
    return NULL;
}

static void print_children(const struct command *parent)
{
    OWNED_MEMORY char *call =
        parent ? string_format("sonde %s", parent->name) : string_copy("sonde");
    OWNED_VECTOR command_list children = command_list_children(parent);
    printf("Usage: %s COMMAND [OPTIONS]\n\n", call);
    vector_each (child, &children)
        printf("  %-9s %s\n", (*child)->name, (*child)->summary);
    printf("\n'%s COMMAND --help' lists a command's options.\n", call);
}

static void print_examples(const struct command *command)
{
    const struct example *examples = command->examples;
    int width = 0;
    for (size_t i = 0; i < MAX_EXAMPLES && examples[i].words; i++)
        width = MAX(width, (int)strlen(examples[i].words));
    for (size_t i = 0; i < MAX_EXAMPLES && examples[i].words; i++)
        printf("%s  sonde %-*s  # %s\n", i ? "" : "\nExamples:\n", width, examples[i].words,
               examples[i].purpose);
}

static void print_option(const struct option_spec *spec)
{
    char letter[] = {'-', spec->letter, ',', 0};
    OWNED_MEMORY char *form =
        string_format(spec->is_value_optional ? "%3s --%s[=%s]" : "%3s --%s %s",
                      spec->letter ? letter : "", spec->name, spec->value ? spec->value : "");
    printf("  %-30s %s\n", form, spec->help);
}

static void print_options(const struct command *command)
{
    static const char *const titles[SECTION_COUNT] = {
        [SECTION_OPTIONS] = "Options",
        [SECTION_TARGETS] = "Targets",
        [SECTION_EVENTS] = "What to measure",
        [SECTION_WHEN] = "When",
        [SECTION_STACKS] = "Stacks",
        [SECTION_LAYOUT] = "Table or tree",
        [SECTION_VERDICT] = "Verdict",
        [SECTION_SHAPING] = "Shaping stacks",
        [SECTION_FILTERS] = "Choosing samples",
        [SECTION_NAMES] = "Names",
        [SECTION_SCOPE] = "Whose stacks to keep",
        [SECTION_OUTPUT] = "Output",
        [SECTION_TUNING] = "Tuning",
        [SECTION_SCRIPTS] = "For scripts",
        [SECTION_REMOTE] = "Another machine",
    };
    printf("Usage: sonde %s\n", command->synopsis);
    print_examples(command);
    OWNED_VECTOR command_options options = command_list_options(command);
    for (enum option_section section = SECTION_OPTIONS; section < SECTION_COUNT; section++) {
        size_t printed = 0;
        vector_each (option, &options) {
            if (option->section != section || !option->spec->help)
                continue;
            if (!printed++)
                printf("\n%s:\n", titles[section]);
            print_option(option->spec);
        }
    }
}

void command_print_help(const struct command *command)
{
    if (!command || command->subcommands)
        print_children(command);
    else
        print_options(command);
}
