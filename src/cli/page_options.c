#include "cli/page_options.h"

#include "cli/parser.h"

/* By the part of the help that it is in, so that a new one cannot be forgotten here. */
static bool hides_something(const struct command_option *option)
{
    /* A marker file only supplies spans, and its path is nobody else's business. */
    return (option->section == SECTION_FILTERS && strcmp(option->spec->name, "markers") != 0) ||
           option->section == SECTION_SHAPING || strcmp(option->spec->name, "no-inline") == 0;
}

static void put_use(const struct option_use *use, struct buffer *out)
{
    buffer_put_format(out, "%s--%s", out->count ? " " : "", use->option.spec->name);
    if (use->value)
        buffer_put_format(out, strpbrk(use->value, " *?[<(") ? " '%s'" : " %s", use->value);
}

struct error *page_options_check(struct page_options *options, const struct call *call,
                                 const char *needed)
{
    if (options->with_source && needed)
        return error_usage("--with-source needs %s", needed);
    if (options->source_directories.count && !options->with_source)
        return error_usage("--source-dir needs --with-source");
    vector_each (use, &parsed_call_of(call)->uses)
        if (hides_something(&use->option))
            put_use(use, &options->filters);
    return NULL;
}

void page_options_apply(struct page_options *options, const struct reading *reading,
                        struct export_context *context)
{
    context->filters = buffer_text(&options->filters);
    context->input_samples = &reading->input_samples;
    context->with_source = options->with_source;
    context->source_directories = options->source_directories.items;
    context->source_directory_count = options->source_directories.count;
}

void page_options_deinit(struct page_options *options)
{
    vector_free(&options->source_directories);
    buffer_deinit(&options->filters);
}
