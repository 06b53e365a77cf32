#include "binary/kallsyms.h"

/* kallsyms has no sizes. Nothing is named after a symbol that lies further back than this. */
enum { LONGEST_FUNCTION = 256 * 1024 };

/* A line is "ADDRESS TYPE NAME", and then a tab and "[MODULE]" for a module's symbol. */
static void parse_line(struct kallsyms *kallsyms, char *line, char *end)
{
    char *rest;
    uint64_t address = strtoull(line, &rest, 16);
    if (!address || end - rest < 4 || rest[0] != ' ' || rest[2] != ' ')
        return;
    char type = rest[1], *name = rest + 3;
    char *name_end = name + strcspn(name, "\t ");
    *name_end = 0;
    /* kallsyms_module() finds the module right after the name. */
    if (name_end < end && name_end[1] != '[')
        name_end[1] = 0;
    bool is_code =
        strchr("tTwW", type) && strcmp(name, "_etext") != 0 && strcmp(name, "_einittext") != 0;
    uint8_t rank = type == 'T' ? SYMBOL_GLOBAL : type == 't' ? SYMBOL_LOCAL : SYMBOL_WEAK;
    /* Other symbols have no extent, but they end the function before them. */
    symbols_add(&kallsyms->symbols, (struct symbol){address, name, is_code ? LONGEST_FUNCTION : 0,
                                                    is_code ? rank : SYMBOL_WEAK, true});
}

void kallsyms_parse(struct kallsyms *kallsyms)
{
    buffer_put(&kallsyms->text, "\n", 1);
    char *line = buffer_text(&kallsyms->text);
    while (*line) {
        char *end = line + strcspn(line, "\r\n");
        bool is_last = !*end;
        *end = 0;
        parse_line(kallsyms, line, end);
        line = end + !is_last;
    }
    symbols_finish(&kallsyms->symbols);
}

const char *kallsyms_module(const struct symbol *symbol)
{
    const char *after = symbol->name + strlen(symbol->name) + 1;
    return *after == '[' ? after : "";
}

void kallsyms_deinit(struct kallsyms *kallsyms)
{
    buffer_deinit(&kallsyms->text);
    symbols_deinit(&kallsyms->symbols);
}

struct build_id kernel_build_id(void)
{
    SCOPED(buffer) struct buffer notes = {0};
    error_discard(file_read("/sys/kernel/notes", &notes));
    return build_id_from_notes(buffer_span(&notes));
}
