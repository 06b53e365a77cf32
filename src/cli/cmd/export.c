#include "base/file.h"
#include "base/file_guard.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/page_options.h"
#include "cli/reading.h"
#include "export/html.h"
#include "export/kernel_addresses.h"
#include "export/perf_layout.h"
#include "export/svg.h"
#include "export/tools.h"

#include <fcntl.h>

static const struct export_format {
    const char *name;
    struct exporter *(*create)(const struct export_context *context);
    bool is_binary, has_no_lines, is_for_compiler;
} formats[] = {
    {.name = "folded", .create = folded_create, .has_no_lines = true},
    {.name = "html", .create = html_create},
    {.name = "svg", .create = svg_create, .has_no_lines = true},
    {.name = "pprof", .create = pprof_create, .is_binary = true},
    {.name = "otlp", .create = otlp_create, .is_binary = true},
    {.name = "perf", .create = perf_export_create, .is_binary = true},
    {.name = "perfetto", .create = perfetto_create, .is_binary = true},
    {.name = "firefox", .create = firefox_create},
    {.name = "speedscope", .create = speedscope_create},
    {.name = "llvm-sample", .create = llvm_sample_create, .is_for_compiler = true},
    {.name = "bolt", .create = bolt_create, .is_for_compiler = true},
};

struct export_options {
    struct reading reading;
    const struct export_format *format;
    const char *output;
    struct export_context context;
    struct page_options page;
};

static struct error *parse_format(const char *text, void *target)
{
    size_t index;
    TRY(option_choose(text, CHOICES(formats), &index));
    *(const struct export_format **)target = &formats[index];
    return NULL;
}

static const struct {
    const char *name;
    unsigned split;
} roots[] = {
    {"comm", SPLIT_COMM},
    {"process", SPLIT_PID | SPLIT_PROCESS_NAME},
    {"thread", SPLIT_PID | SPLIT_TID | SPLIT_COMM},
    {"none", 0},
};

static struct error *parse_root(const char *text, void *target)
{
    size_t index;
    TRY(option_choose(text, CHOICES(roots), &index));
    *(unsigned *)target = roots[index].split;
    return NULL;
}

static const char *const weights[] = {"samples", "period"};

static struct error *parse_weight(const char *text, void *target)
{
    size_t index;
    TRY(option_choose(text, CHOICES(weights), &index));
    *(enum export_weight *)target = WEIGHT_SAMPLES + index;
    return NULL;
}

#define AT(field) offsetof(struct export_options, field)

static const struct option_spec specs[] = {
    {"format", 'f', "FORMAT", parse_format, AT(format),
     "folded, html, svg, pprof, otlp, perfetto, firefox, speedscope, perf, llvm-sample or bolt",
     CHOICES(formats)},
    {"output", 'o', "FILE", option_text, AT(output),
     "where to write (standard output); its suffix can give the format"},
    {"root", 0, "WHAT", parse_root, AT(context.split),
     "a stack's first frame: comm (default), process, thread or none", CHOICES(roots)},
    {"weight", 0, "WHAT", parse_weight, AT(context.weight),
     "count samples (default) or their period", CHOICES(weights)},
    {"with-arguments", 0, NULL, option_flag, AT(context.with_arguments),
     "keep the command's arguments, in a file for its owner only"},
    PAGE_OPTIONS(AT(page)),
    {"binary", 0, "FILE", option_text, AT(context.binary),
     "for llvm-sample and bolt: what to optimise (the busiest program)"},
    {"no-callchain", 0, NULL, option_flag, AT(context.no_callchain),
     "for perf: only the sampled address, as perf2bolt needs"},
    {0},
};

/* The first that fits wins. Several formats are .json or .pb, so those alone say nothing. */
static const struct {
    const char *ending, *format;
} endings[] = {
    {".svg", "svg"},
    {".html", "html"},
    {".htm", "html"},
    {".folded", "folded"},
    {".collapsed", "folded"},
    {".pprof", "pprof"},
    {".pb.gz", "pprof"},
    {".pftrace", "perfetto"},
    {".perfetto-trace", "perfetto"},
    {".speedscope.json", "speedscope"},
    {".firefox.json", "firefox"},
    {"perf.data", "perf"},
};

static struct error *take_format_from_output(struct export_options *options)
{
    if (!options->output)
        return error_usage("name a format with --format, or a file such as flame.svg with -o; see "
                           "'sonde export --help'");
    SCOPED(buffer) struct buffer known = {0};
    for (size_t i = 0; i < ARRAY_COUNT(endings); i++) {
        if (text_ends_with(options->output, endings[i].ending))
            return parse_format(endings[i].format, &options->format);
        buffer_put_format(&known, "%s%s", i ? ", " : "", endings[i].ending);
    }
    return error_usage("name a format with --format, as %s ends in none of %s", options->output,
                       buffer_text(&known));
}

static bool is_file_with_content(const char *path, struct stat *status)
{
    return path && strcmp(path, "-") != 0 && stat(path, status) == 0 && S_ISREG(status->st_mode) &&
           status->st_size;
}

/* An export for perf looks like a recording, but it can be made again. */
static bool repeats_perf_export(const struct export_options *options)
{
    struct stat status;
    if (options->format->create != perf_export_create ||
        !is_file_with_content(options->output, &status) ||
        error_discard(file_guard_check_input(options->output, &status)))
        return false;
    OWNED_FD int fd = open(options->output, O_RDONLY | O_CLOEXEC);
    SCOPED(mapped_file) struct mapped_file file = {0};
    return mapped_file_init(&file, fd, status.st_size) && perf_layout_recognise(file.span);
}

static struct error *write_export(struct exporter *exporter, const struct export_options *options)
{
    const char *damage = options->context.profile->damage;
    if (damage && is_file_with_content(options->output, &(struct stat){0}))
        return error_new("%s; %s is left as it was, so name a new file for the part that reads",
                         damage, options->output);
    enum result_mode mode = repeats_perf_export(options) ? RESULT_SUPERSEDE : RESULT_REPLACE;
    bool is_private = options->context.with_arguments || options->context.with_source;
    FILE *out;
    TRY(cli_open_output_as(options->output, is_private ? mode | RESULT_PRIVATE : mode, &out));
    /* Whole, aligned blocks cost the page cache a third less than pieces do. */
    static char block[256 * 1024];
    setvbuf(out, block, _IOFBF, sizeof block);
    struct error *failure = exporter->write(exporter, out);
    if (!failure)
        return cli_close_output(out, options->output);
    cli_discard_output(out);
    return failure;
}

static void export_options_init(void *settings)
{
    *(struct export_options *)settings = (struct export_options){.context.split = SPLIT_COMM};
}

static void export_options_deinit(void *settings)
{
    reading_deinit(&((struct export_options *)settings)->reading);
    page_options_deinit(&((struct export_options *)settings)->page);
}

static struct error *check_export(struct call *call)
{
    struct export_options *options = call->settings;
    if (!options->format)
        TRY(take_format_from_output(options));
    if (options->context.binary && !options->format->is_for_compiler)
        return error_usage("--binary is for --format llvm-sample or bolt");
    if (options->context.no_callchain && options->format->create != perf_export_create)
        return error_usage("--no-callchain is for --format perf");
    if (options->format->is_binary && !options->output && isatty(STDOUT_FILENO))
        return error_usage("%s is binary: name a file with -o", options->format->name);
    return page_options_check(&options->page, call,
                              options->format->create == html_create ? NULL : "--format html");
}

static struct error *run_export(struct call *call)
{
    struct export_options *options = call->settings;
    struct reading *reading = &options->reading;
    reading->name_settings.no_lines = options->format->has_no_lines;
    reading->keeps_addresses = options->format->create == perf_export_create;
    /* Only the interpreter's own frame has the address that was sampled. */
    reading->shows_interpreters |=
        options->context.no_callchain || options->format->is_for_compiler;
    reading->name_settings.is_for_people = options->format->create == html_create;
    page_options_apply(&options->page, reading, &options->context);
    reading_init(reading, &call->operands);
    if (!repeats_perf_export(options))
        TRY(cli_check_output(options->output));
    options->context.profile = &reading->profile;
    options->context.names = reading->names;
    options->context.summary = &reading->summary;
    options->context.joins_time = reading_joins_time(reading);

    OWNED(exporter) struct exporter *exporter = options->format->create(&options->context);
    TRY(reading_run(reading, &exporter->sink));
    events_hide_kernel_addresses(&reading->profile);
    TRY(write_export(exporter, options));
    /* The page says so itself, and a compiler takes addresses. */
    if (options->format->create != html_create && !options->format->is_for_compiler)
        reading_say_how_to_name(reading);
    return reading_finish(reading);
}

COMMAND({
    .name = "export",
    .summary = "convert a recording for other tools",
    .synopsis = "export [--format FORMAT] [OPTIONS] [FILE...]",
    .examples = {{"export -o flame.svg", "a flame graph"},
                 {"export -o profile.html --no-kernel", "the interactive report, to send"},
                 {"export --format folded", "a line for each stack"}},
    .groups = {{reading_input_options, AT(reading)}, {specs}, {reading_options, AT(reading)}},
    .max_operands = ANY_OPERANDS,
    .settings_size = sizeof(struct export_options),
    .init = export_options_init,
    .deinit = export_options_deinit,
    .check = check_export,
    .run = run_export,
});
