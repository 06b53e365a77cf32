#include "probe/probed_functions.h"

#include "base/text.h"
#include "elf/demangle.h"
#include "elf/symbol_name.h"
#include "elf/symbol_table.h"

#include <ctype.h>

/* Its last word before any parameters, which a mangled name holds as it is. */
static char *last_word(const char *name)
{
    size_t end = strcspn(name, "(<"), start = end;
    while (start && (isalnum((unsigned char)name[start - 1]) || name[start - 1] == '_'))
        start--;
    return string_format("%.*s", strstr(name, "operator") ? 0 : (int)(end - start), name + start);
}

static bool is_called(const char *symbol, const char *name)
{
    size_t length = MIN(symbol_stem_length(symbol), binary_name_length(symbol));
    OWNED_MEMORY char *stem = string_format("%.*s", (int)length, symbol);
    OWNED_MEMORY char *readable = demangle(stem);
    return strcmp(symbol, name) == 0 || strcmp(stem, name) == 0 ||
           (readable && text_starts_with(readable, name) && strchr("(", readable[strlen(name)]));
}

static void add_once(probed_function_list *list, struct probed_function function)
{
    vector_each (listed, list)
        if (listed->file == function.file && listed->symbol->address == function.symbol->address)
            return;
    vector_push(list, function);
}

/* A ".part" is the rest of a function whose start was inlined. It counts only where it is all. */
static void search(const struct probed_file *file, const char *name, probed_function_list *out)
{
    OWNED_MEMORY char *word = last_word(name);
    OWNED_VECTOR probed_function_list parts = {0};
    size_t earlier = out->count;
    vector_each (symbol, &binary_symbols(file->binary)->sorted)
        if (strstr(symbol->name, word) && !symbol->is_open_ended &&
            !symbol->name[symbol_length_without_cold(symbol->name)] &&
            image_code_segment(file->binary->image, symbol->address) &&
            is_called(symbol->name, name))
            add_once(strstr(symbol->name, ".part.") ? &parts : out,
                     (struct probed_function){file, symbol});
    for (size_t i = 0, count = out->count == earlier ? parts.count : 0; i < count; i++)
        vector_push(out, parts.items[i]);
}

static void search_all(const probed_file_list *files, const char *name, probed_function_list *out)
{
    vector_each (file, files)
        search(*file, name, out);
}

static bool is_resolver(const struct probed_function *function)
{
    const struct image *image = function->file->binary->image;
    vector_each (section, &image->sections) {
        if (section->fields.sh_type != SHT_DYNSYM && section->fields.sh_type != SHT_SYMTAB)
            continue;
        struct cursor table = cursor_over(symbol_table_bytes(image, &section->fields));
        for (GElf_Sym entry; symbol_table_next(&table, image, &entry);)
            if (GELF_ST_TYPE(entry.st_info) == STT_GNU_IFUNC &&
                entry.st_value == function->symbol->address)
                return true;
    }
    return false;
}

static bool debug_strings_have(struct image *image, const char *word)
{
    struct span strings = image ? image_section(image, ".debug_str").bytes : (struct span){0};
    size_t size = strlen(word) + 1;
    for (const uint8_t *at;
         size > 1 && strings.size && (at = memmem(strings.bytes, strings.size, word, size));) {
        if (at == strings.bytes || !at[-1])
            return true;
        strings = span_from(strings, at - strings.bytes + size);
    }
    return false;
}

static struct error *explain_absence(const probed_file_list *files, const char *name,
                                     bool with_libraries)
{
    if (!files->count)
        return error_new("there is no program in which to look for '%s': give FILE:%s", name, name);
    OWNED_MEMORY char *word = last_word(name);
    SCOPED(buffer) struct buffer paths = {0};
    bool is_stripped = false, has_dwarf = false;
    vector_each (file, files) {
        struct binary *binary = (*file)->binary;
        struct image *debug_image = binary_debug_image(binary);
        if (debug_strings_have(binary->image, word) || debug_strings_have(debug_image, word))
            return error_new(
                "%s has no code of its own for '%s', though its debug information has the name: "
                "if it was inlined everywhere, take its caller, or build it with noinline",
                binary->path, name);
        buffer_put_format(&paths, "%s%s", paths.count ? ", " : "", binary->path);
        is_stripped |= !binary_has_unstripped_symbols(binary);
        has_dwarf |= debug_image || image_has_section(binary->image, ".debug_info");
    }
    return error_new(
        "there is no function '%s' in %s%s%s", name, buffer_text(&paths),
        with_libraries ? " or its libraries" : "",
        is_stripped ? "; a stripped file names only what it exports, so install its debug symbols"
        : has_dwarf ? ""
                    : "; one that was inlined everywhere leaves no trace without -g");
}

/* The colon after a file's name stands alone, unlike those of C++. */
static const char *find_separator(const char *text)
{
    const char *colon = strchr(text, ':');
    return colon && colon[1] != ':' ? colon : NULL;
}

struct error *probed_functions_find(struct probed_files *files, const char *text, const char **name,
                                    probed_function_list *out)
{
    const char *separator = find_separator(text);
    *name = separator ? separator + 1 : text;
    if (!**name || separator == text)
        return error_usage("'%s' is neither FUNCTION nor FILE:FUNCTION", text);
    OWNED_VECTOR probed_file_list named = {0};
    OWNED_MEMORY char *path =
        separator ? string_format("%.*s", (int)(separator - text), text) : NULL;
    if (path)
        TRY(probed_files_named(files, path, &named));
    const probed_file_list *first = path ? &named : probed_files_programs(files);
    search_all(first, *name, out);
    if (!out->count && !path)
        search_all(probed_files_libraries(files), *name, out);
    vector_each (function, out)
        if (is_resolver(function))
            return error_new("'%s' in %s only chooses an implementation for this CPU (IFUNC): name "
                             "that one, as a report shows it",
                             *name, function->file->binary->path);
    return out->count ? NULL : explain_absence(first, *name, !path);
}
