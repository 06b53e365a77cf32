/*
 * `sonde man-page [COMMAND [SUBCOMMAND]]` serves the build. It reads the prose of a page from
 * packaging/man on standard input, and puts the name, the synopsis and the options around it.
 */
#include "base/file.h"
#include "cli/command.h"

#include <ctype.h>
#include <stdio.h>

/* The line of the prose that stands for the options, or for the list of commands. */
#define TABLE_LINE "@TABLE@\n"

struct page {
    char *name; /* such as sonde-reach-order */
    const char *summary;
    const struct command *command; /* NULL for the program itself */
};

static void page_deinit(struct page *page)
{
    free(page->name);
}

static bool lists_commands(const struct page *page)
{
    return !page->command || page->command->subcommands;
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
    if (!lists_commands(page))
        print_between(".B sonde\n", page->command->synopsis, "\n");
    else
        print_between(".B ", call, "\nCOMMAND [OPTIONS]\n");
}

static void print_commands(const struct page *page)
{
    puts(".SH COMMANDS");
    OWNED_VECTOR command_list children = command_list_children(page->command);
    vector_each (child, &children) {
        print_between(".TP\n.BR ", page->name, "\\-");
        print_between("", (*child)->name, " (1)\n");
        print_between("\\&", (*child)->summary, "\n");
    }
}

static void print_form(const struct option_spec *spec)
{
    if (spec->letter)
        printf("\\fB\\-%c\\fR, ", spec->letter);
    print_between("\\fB\\-\\-", spec->name, "\\fR");
    if (spec->is_value_optional)
        print_between("[=\\fI", spec->value, "\\fR]");
    else if (spec->value)
        print_between(" \\fI", spec->value, "\\fR");
}

static void print_options(const struct command *command)
{
    OWNED_VECTOR command_options options = command_list_options(command);
    puts(".SH OPTIONS");
    vector_each (option, &options) {
        if (!option->spec->help)
            continue;
        puts(".TP");
        print_form(option->spec);
        print_between("\n\\&", option->spec->help, "\n");
    }
    puts(".TP\n\\fB\\-h\\fR, \\fB\\-\\-help\\fR\nlist the options");
    const char *before = ".PP\nThese spellings of other tools are taken too:\n";
    vector_each (option, &options) {
        if (option->spec->help)
            continue;
        printf("%s.br\n", before);
        print_form(option->spec);
        putchar('\n');
        before = "";
    }
}

/* Go from the page of a list of commands to that of the one called @p name. */
static struct error *page_descend(struct page *page, const char *name)
{
    page->command = command_find(page->command, name);
    if (!page->command || !page->command->summary)
        return error_usage("unknown command '%s'", name);
    page->summary = page->command->summary;
    OWNED_MEMORY char *above = page->name;
    page->name = string_format("%s-%s", above, name);
    return NULL;
}

static struct error *run_man_page(struct call *call)
{
    SCOPED(page)
    struct page page = {.name = string_copy("sonde"),
                        .summary = "a sampling profiler with complete stacks"};
    for (char **name = call->operands.items; *name; name++)
        TRY(page_descend(&page, *name));
    SCOPED(buffer) struct buffer prose = {0};
    SCOPED(mapped_file) struct mapped_file input = {0};
    TRY(mapped_file_open(&input, "-"));
    buffer_put(&prose, input.span.bytes, input.span.size);
    char *text = buffer_text(&prose), *table = strstr(text, TABLE_LINE);
    if (!table)
        return error_new("the prose of %s lacks the line that marks its table", page.name);

    print_head(&page);
    fwrite(text, 1, table - text, stdout);
    if (lists_commands(&page))
        print_commands(&page);
    else
        print_options(page.command);
    fputs(table + strlen(TABLE_LINE), stdout);
    return NULL;
}

COMMAND({
    .name = "man-page",
    .synopsis = "man-page [COMMAND [SUBCOMMAND]]",
    .max_operands = 2,
    .run = run_man_page,
});
