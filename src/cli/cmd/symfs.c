#include "cli/cli.h"
#include "cli/command.h"
#include "cli/reading.h"
#include "cli/remote_options.h"
#include "cli/view/trust.h"
#include "os/signals.h"
#include "symfs/populate.h"

#include <sys/stat.h>

struct symfs_command {
    const char *directory, *vtune;
    option_texts inputs, searched;
    bool copies, lists;
    struct remote_settings remote;

    struct wanted_files wanted_files;
    option_texts unfinished; /* inputs whose stacks go further when more binaries are at hand */
    size_t counts[OUTCOME_COUNT];
    VECTOR(char *) missing;
};

#define AT(field) offsetof(struct symfs_command, field)

static const struct option_spec specs[] = {
    {"output", 'o', "DIR", option_text, AT(directory), "the tree to make or bring up to date"},
    {"input", 'i', "FILE", option_text_each, AT(inputs),
     "a recording (" DEFAULT_RECORDING "); may be repeated"},
    {"vtune", 0, "DIR", option_text, AT(vtune), "a VTune result, in place of a recording"},
    {"search", 0, "DIR", option_text_each, AT(searched),
     "look for unstripped binaries under DIR; may be repeated"},
    {"copy", 0, NULL, option_flag, AT(copies), "copy them, in place of linking to them"},
    {"list", 0, NULL, option_flag, AT(lists), "print the binaries that are needed, and no more"},
    {0},
};

static const char *const outcome_names[OUTCOME_COUNT] = {"pulled", "linked", "copied", "unchanged",
                                                         "missing"};

static void symfs_command_deinit(void *settings)
{
    struct symfs_command *command = settings;
    vector_free(&command->inputs);
    vector_free(&command->searched);
    vector_free(&command->unfinished);
    vector_each (line, &command->missing)
        free(*line);
    vector_free(&command->missing);
    remote_settings_deinit(&command->remote);
    wanted_files_deinit(&command->wanted_files);
}

static struct error *read_inputs(struct symfs_command *command)
{
    if (command->vtune)
        TRY(wanted_files_add_vtune(&command->wanted_files, command->vtune));
    else if (!command->inputs.count)
        vector_push(&command->inputs, DEFAULT_RECORDING);
    vector_each (input, &command->inputs) {
        bool wants_binaries;
        struct stat status;
        TRY(wanted_files_add_recording(&command->wanted_files, *input, NULL, &wants_binaries));
        if (wants_binaries && strcmp(*input, "-") != 0 && stat(*input, &status) == 0 &&
            S_ISREG(status.st_mode))
            vector_push(&command->unfinished, *input);
    }
    return NULL;
}

static struct error *read_again(struct symfs_command *command, const char *symfs)
{
    OWNED_VECTOR option_texts inputs = command->unfinished;
    command->unfinished = (option_texts){0};
    vector_each (input, &inputs) {
        bool wants_binaries;
        TRY(wanted_files_add_recording(&command->wanted_files, *input, symfs, &wants_binaries));
        if (wants_binaries)
            vector_push(&command->unfinished, *input);
    }
    return NULL;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void print_line(const char *text)
{
    print_clean(text, 0, stdout);
    putchar('\n');
}

static struct error *list_files(struct symfs_command *command)
{
    if (command->directory)
        TRY(read_again(command, command->directory));
    OWNED_VECTOR option_texts paths = {0};
    vector_each (wanted_file, &command->wanted_files.all)
        if (wanted_file->has_samples && !wanted_file->is_kernel)
            vector_push(&paths, wanted_file->path);
    vector_sort(&paths, compare_texts);
    for (size_t i = 0; i < paths.count; i++)
        if (!i || paths.items[i] != paths.items[i - 1])
            print_line(paths.items[i]);
    return NULL;
}

static void tell(void *context, enum outcome outcome, const char *path, const char *detail)
{
    struct symfs_command *command = context;
    command->counts[outcome]++;
    const char *between = !detail ? "" : outcome == OUTCOME_MISSING ? ": " : " <- ";
    OWNED_MEMORY char *line =
        string_format("%-9s %s%s%s", outcome_names[outcome], path, between, detail ? detail : "");
    if (outcome == OUTCOME_MISSING) {
        vector_push(&command->missing, MOVE(line));
        return;
    }
    print_line(line);
    fflush(stdout);
}

static void print_summary(const struct symfs_command *command)
{
    print_clean(command->directory, 0, stdout);
    for (size_t i = 0; i < OUTCOME_COUNT; i++)
        printf("%s %zu %s", i ? "," : ":", command->counts[i], outcome_names[i]);
    putchar('\n');
    vector_each (line, &command->missing)
        print_line(*line);
}

static bool has_pending_files(const struct wanted_files *wanted_files)
{
    vector_each (wanted_file, &wanted_files->all)
        if (wanted_file->has_samples && !wanted_file->is_kernel && !wanted_file->is_handled)
            return true;
    return false;
}

static struct error *build_tree(struct symfs_command *command)
{
    SCOPED(search_index) struct search_index index = {0};
    vector_each (directory, &command->searched)
        TRY(search_index_add(&index, *directory, command->directory));
    SCOPED(sandbox) struct sandbox tree = {.fd = -1};
    TRY(sandbox_init(&tree, command->directory));
    OWNED_FD int signals = -1;
    TRY(signals_watch(&signals));
    struct connection_hooks hooks = remote_hooks(signals, false);
    SCOPED(connection) struct connection connection = {0};
    if (command->remote.address.url)
        TRY(connection_open(&connection, &command->remote, &hooks));
    SCOPED(populator)
    struct populator populator = {.tree = &tree,
                                  .index = &index,
                                  .connection = connection.link ? &connection : NULL,
                                  .signals = signals,
                                  .copies = command->copies,
                                  .tell = tell,
                                  .context = command};
    /* A perf.data holds raw stacks: its callers show only once their callees can be unwound. */
    do {
        TRY(populate_binaries(&populator, &command->wanted_files));
        TRY(read_again(command, tree.root));
    } while (has_pending_files(&command->wanted_files));
    TRY(populate_kernel(&populator, &command->wanted_files));
    print_summary(command);
    return NULL;
}

static struct error *check_symfs(struct call *call)
{
    struct symfs_command *command = call->settings;
    TRY(remote_settings_check(&command->remote));
    if (!command->directory && !command->lists)
        return error_usage("name the tree with -o DIR, or ask for --list");
    for (char **path = call->operands.items; *path; path++)
        vector_push(&command->inputs, *path);
    return NULL;
}

static struct error *run_symfs(struct call *call)
{
    struct symfs_command *command = call->settings;
    TRY(read_inputs(command));
    TRY(command->lists ? list_files(command) : build_tree(command));
    fflush(stdout);
    return command->wanted_files.damage ? error_new("%s", command->wanted_files.damage) : NULL;
}

COMMAND({
    .name = "symfs",
    .summary = "gather the binaries that a recording needs, for --symfs",
    .synopsis = "symfs -o DIR [OPTIONS] [FILE...]",
    .examples = {{"symfs -o symfs", "gather the binaries of sonde.data"},
                 {"symfs -o symfs --remote adb:// --search out/lib",
                  "a phone's, and the unstripped ones of a build"}},
    .groups = {{specs}, {remote_options, AT(remote)}},
    .max_operands = ANY_OPERANDS,
    .settings_size = sizeof(struct symfs_command),
    .deinit = symfs_command_deinit,
    .check = check_symfs,
    .run = run_symfs,
});
