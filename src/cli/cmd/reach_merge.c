#include "base/file.h"
#include "base/file_guard.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/cmd/reach_subcommands.h"
#include "cli/reach_reading.h"
#include "reach/dump.h"

#include <fcntl.h>

static void mention_other_builds(const struct reach_reading *reading)
{
    SCOPED(map) struct map builds_by_path = {0};
    vector_each (module, &reading->coverage.modules) {
        if (!reach_reading_wants(reading, module))
            continue;
        uint64_t builds = map_get(&builds_by_path, module->path) + 1;
        map_set(&builds_by_path, module->path, builds);
        if (builds == 2)
            cli_say("the runs had different builds of %s, which are kept apart",
                    reach_module_path(&reading->coverage, module));
    }
}

static const char default_merged[] = "merged" REACH_SUFFIX;

/* A dump may grow, as when new runs are merged into it. It may never lose anything. */
static bool extends_dump(const char *path, struct span dump)
{
    struct stat status;
    SCOPED(buffer) struct buffer file = {0};
    SCOPED(coverage) struct coverage earlier = {0}, merged = {0};
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           !error_discard(file_read(path, &file)) && dump_has_magic(buffer_span(&file)) &&
           !error_discard(dump_read(buffer_span(&file), &earlier)) &&
           !error_discard(dump_read(dump, &merged)) && coverage_includes(&merged, &earlier);
}

static struct error *save_merged(const char *path, struct span dump)
{
    if (extends_dump(path, dump))
        return result_file_save(path, RESULT_SUPERSEDE, dump);
    OWNED_FD int earlier =
        path == default_merged ? open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
    if (file_kind_of_fd(earlier) != FILE_REACH_DUMP)
        return result_file_save(path, RESULT_REPLACE, dump);

    /* The user chose no name, so there is no slip to point out: both dumps are kept. */
    SCOPED(result_file) struct result_file file = {0};
    TRY(result_file_init(&file, path, RESULT_SUPERSEDE));
    if (!fd_write_all(file.fd, dump))
        return error_errno("cannot write %s", path);
    OWNED_MEMORY char *kept = rename_to_numbered(path, path);
    if (!kept)
        return error_errno("cannot keep the earlier %s", path);
    cli_say("the earlier %s is now %s", path, kept);
    return result_file_commit(&file);
}

static void settings_init(void *settings)
{
    *(struct reach_reading *)settings = (struct reach_reading){.output = default_merged};
}

static void settings_deinit(void *settings)
{
    reach_reading_deinit(settings);
}

static struct error *check_merge(struct call *call)
{
    return reach_reading_check(call->settings, &call->operands);
}

static struct error *run_merge(struct call *call)
{
    struct reach_reading *reading = call->settings;
    TRY(reach_reading_load(reading));
    const struct coverage *coverage = &reading->coverage;
    OWNED_MEMORY bool *wanted = memory_new(coverage->modules.count + 1, sizeof(bool));
    for (size_t i = 0; i < coverage->modules.count; i++)
        wanted[i] = reach_reading_wants(reading, &coverage->modules.items[i]);
    SCOPED(buffer) struct buffer dump = {0};
    dump_write(coverage, wanted, &dump);
    mention_other_builds(reading);
    if (strcmp(reading->output, "-") == 0) {
        fwrite(dump.items, 1, dump.count, stdout);
        return NULL;
    }
    TRY(save_merged(reading->output, buffer_span(&dump)));
    cli_say("read %zu run%s, and wrote %s", coverage->runs.count, text_plural(coverage->runs.count),
            reading->output);
    return NULL;
}

const struct command reach_merge_command = {
    .name = "merge",
    .summary = "join dumps and recordings into one dump",
    .synopsis = "reach merge DUMP_OR_DIR... [OPTIONS]",
    .examples = {{"reach merge runs -o week.reach", "a directory of dumps"},
                 {"reach merge week.reach today -o week.reach", "add to an earlier merge"}},
    .groups = {{reach_reading_options}},
    .max_operands = ANY_OPERANDS,
    .settings_size = sizeof(struct reach_reading),
    .init = settings_init,
    .deinit = settings_deinit,
    .check = check_merge,
    .run = run_merge,
};
