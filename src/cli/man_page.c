/*
 * `sonde man-page [COMMAND [SUBCOMMAND]]` serves the build. It reads the prose of a page from
 * packaging/man on standard input, and puts the name, the synopsis and the options around it.
 */
#include "base/file.h"
#include "cli/commands.h"

#include <ctype.h>

/* The line of the prose that stands for the options, or for the list of commands. */
#define TABLE_MARK "@TABLE@\n"

struct page {
    char *name; /* such as sonde-reach-order */
    const char *summary;
    command_list commands;
    struct option_survey survey;
};

static void page_deinit(struct page *page)
{
    free(page->name);
    vector_free(&page->commands);
    option_survey_deinit(&page->survey);
}

static void print_escaped(const char *text)
{
    for (; *text; text++) {
        if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\\')
            fputs("\\e", stdout);
        else if (*text == '\'' || *text == '`')
            fputs(*text == '`' ? "\\(ga" : "\\(aq", stdout);
        else
            putchar(*text);
    }
}

static void print_between(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_escaped(text);
    fputs(after, stdout);
}

static void print_head(const struct page *page)
{
    OWNED_MEMORY char *title = string_copy(page->name), *call = string_copy(page->name);
    for (size_t i = 0; title[i]; i++) {
        title[i] = (char)toupper((unsigned char)title[i]);
        if (call[i] == '-')
            call[i] = ' ';
    }
    print_between(".TH ", title, " 1 \"\" \"Sonde " SONDE_VERSION "\" \"Sonde Manual\"\n");
    print_between(".nr HY 0\n.nh\n.ad l\n.SH NAME\n", page->name, " \\- ");
    print_between("", page->summary, "\n.SH SYNOPSIS\n");
    if (page->survey.usage.synopsis)
        print_between(".B sonde\n", page->survey.usage.synopsis, "\n");
    else
        print_between(".B ", call, "\nCOMMAND [OPTIONS]\n");
}

static void print_commands(const struct page *page)
{
    puts(".SH COMMANDS");
    vector_each (command, &page->commands) {
        print_between(".TP\n.BR ", page->name, "\\-");
        print_between("", command->name, " (1)\n");
        print_between("\\&", command->summary, "\n");
    }
}

static void print_form(const struct option_spec *spec)
{
    if (spec->letter)
        printf("\\fB\\-%c\\fR, ", spec->letter);
    print_between("\\fB\\-\\-", spec->name, "\\fR");
    if (spec->value)
        print_between(" \\fI", spec->value, "\\fR");
}

static void print_options(const struct option_survey *survey)
{
    puts(".SH OPTIONS");
    vector_each (option, &survey->options) {
        if (!option->spec->help)
            continue;
        puts(".TP");
        print_form(option->spec);
        print_between("\n\\&", option->spec->help, "\n");
    }
    puts(".TP\n\\fB\\-h\\fR, \\fB\\-\\-help\\fR\nlist the options");
    const char *before = ".PP\nThese spellings of other tools are taken too:\n";
    vector_each (option, &survey->options) {
        if (option->spec->help)
            continue;
        printf("%s.br\n", before);
        print_form(option->spec);
        putchar('\n');
        before = "";
    }
}

/* Go from the page of a list of commands to that of the one called @p name. */
static struct error *page_descend(struct page *page, const char *parent, const char *name)
{
    page->summary = NULL;
    vector_each (command, &page->commands)
        if (strcmp(command->name, name) == 0)
            page->summary = command->summary;
    if (!page->summary ||
        !commands_survey(parent ? parent : name, parent ? name : NULL, &page->survey))
        return error_usage("unknown command '%s'", name);
    OWNED_MEMORY char *above = page->name;
    page->name = string_format("%s-%s", above, name);
    page->commands.count = 0;
    for (size_t i = 0; i < page->survey.subcommand_count; i++)
        vector_push(&page->commands, page->survey.subcommands[i]);
    return NULL;
}

static struct error *run_man_page(int argc, char **argv, int *status __attribute__((unused)))
{
    static const struct usage usage = {"man-page [COMMAND [SUBCOMMAND]]", .most_operands = 2};
    struct operands names;
    TRY(options_parse(argc, argv, &usage, (struct option_group[]){{0}}, &names));
    SCOPED(page)
    struct page page = {string_copy("sonde"), "a sampling profiler with complete stacks",
                        commands_listed()};
    for (int i = 0; i < names.count; i++)
        TRY(page_descend(&page, i ? names.items[0] : NULL, names.items[i]));
    SCOPED(buffer) struct buffer prose = {0};
    SCOPED(mapped_file) struct mapped_file input = {0};
    TRY(mapped_file_open(&input, "-"));
    buffer_put(&prose, input.span.bytes, input.span.size);
    char *text = buffer_text(&prose), *mark = strstr(text, TABLE_MARK);
    if (!mark)
        return error_new("the prose of %s lacks the line that marks its table", page.name);

    print_head(&page);
    fwrite(text, 1, mark - text, stdout);
    if (page.commands.count)
        print_commands(&page);
    else
        print_options(&page.survey);
    fputs(mark + strlen(TABLE_MARK), stdout);
    return NULL;
}

COMMAND("man-page", NULL, run_man_page);
