#include "profile/parity.h"

#include "base/text.h"
#include "profile/aliases.h"

/* With all its symbols, a binary still has a few frames without a name: padding, and stubs. */
enum { MAX_NAMED_PER_UNNAMED = 20 };

enum symbol_level { SYMBOLS_NONE, SYMBOLS_EXPORTED, SYMBOLS_ALL };

/* The builds of one module. */
struct builds {
    const struct paired_module *items;
    size_t count;
    struct profile *notes;
};

static const struct module_file *file_of(const struct paired_module *module)
{
    return module_files_find(module->files, module->use->module);
}

static const struct function *function_at(const struct paired_module *module, frame_id frame)
{
    return profile_function(module->files->profile, frame);
}

static const char *build_id_of(const struct paired_module *module)
{
    return profile_text(module->files->profile, paired_module_row(module)->build_id);
}

static bool is_same_build(const struct paired_module *a, const struct paired_module *b)
{
    return strcmp(build_id_of(a), build_id_of(b)) == 0 &&
           paired_module_row(a)->code_hash == paired_module_row(b)->code_hash;
}

static bool lacks_names(const struct paired_module *module)
{
    return module->use->unnamed_frames * MAX_NAMED_PER_UNNAMED > module->use->named_frames;
}

static int symbol_level(const struct builds *builds, const struct paired_module *module)
{
    struct binary *binary = file_of(module)->binary;
    if (binary && binary_has_unstripped_symbols(binary))
        return SYMBOLS_ALL;
    vector_each (frame, &module->use->functions)
        if (function_at(module, *frame)->namesakes)
            return SYMBOLS_ALL;
    /* Without a binary to read, not even the unwind tables say where functions start. */
    if (!binary && !module->use->named_frames &&
        (paired_module_row(module)->flags & MODULE_FILE_OFFSETS))
        return SYMBOLS_NONE;
    /* The recording does not say. Samples that all have names may be in exported functions. */
    vector_each (other, builds)
        if (is_same_build(module, other) && lacks_names(other))
            return SYMBOLS_EXPORTED;
    return binary ? SYMBOLS_EXPORTED : SYMBOLS_ALL;
}

static int has_dwarf(const struct builds *builds __attribute__((unused)),
                     const struct paired_module *module)
{
    const struct module_file *file = file_of(module);
    struct debug_info *dwarf =
        file->binary ? module_files_dwarf(module->files, file->binary) : NULL;
    if (!dwarf)
        return false;
    vector_each (frame, &module->use->functions) {
        uint64_t address = profile_address(module->files->profile, *frame);
        if (module_file_address(file, paired_module_row(module), &address) &&
            debug_info_lacks_unit(dwarf, address))
            return false;
    }
    return true;
}

/*
 * The level of each build, and in @p poorest the best build of the input whose best is worst. One
 * input can hold several, such as those of containers, and the others then hold them too.
 */
static int *rate(const struct builds *builds,
                 int (*level_of)(const struct builds *, const struct paired_module *),
                 size_t *poorest)
{
    int *levels = memory_new(builds->count, sizeof *levels);
    for (size_t i = 0; i < builds->count; i++)
        levels[i] = level_of(builds, &builds->items[i]);
    *poorest = SIZE_MAX;
    for (size_t i = 0, best = 0; i < builds->count; i++) {
        uint32_t input = builds->items[i].input;
        best = builds->items[best].input != input || levels[i] > levels[best] ? i : best;
        bool is_last = i + 1 == builds->count || builds->items[i + 1].input != input;
        if (is_last && (*poorest == SIZE_MAX || levels[best] < levels[*poorest]))
            *poorest = best;
    }
    return levels;
}

static void note(const struct builds *builds, const char *what, const struct paired_module *rich,
                 const struct paired_module *poor, const char *reason)
{
    const char *id = build_id_of(poor);
    OWNED_MEMORY char *text = string_format(
        "%s of %s are left out, so that all inputs are read alike: one has a %s%s%s%s %s", what,
        paired_module_path(rich), paired_module_path(poor), *id ? " (build id " : "", id,
        *id ? ")" : "", reason);
    profile_add_note(builds->notes, "parity", text);
}

static const char *explain_absence(const struct paired_module *module)
{
    return module->files->settings->symfs
               ? "that is not at hand, nor in the symfs"
               : "that is not at hand; give --symfs a directory that has it";
}

static const char *explain_stripping(const struct paired_module *module)
{
    return module->files->settings->symfs ? "that is stripped, and whose symbols the symfs lacks"
                                          : "that is stripped; give --symfs its symbols";
}

static void add_known_symbols(const struct paired_module *module, struct map *known)
{
    struct binary *binary = file_of(module)->binary;
    if (binary)
        vector_each (symbol, &binary_symbols(binary)->sorted)
            map_set(known, module_symbol_key(symbol->name), true);
    vector_each (frame, &module->use->functions)
        map_set(known,
                module_symbol_key(
                    profile_text(module->files->profile, function_at(module, *frame)->symbol)),
                true);
}

static bool loses_names(const struct paired_module *module)
{
    const struct module_file *file = file_of(module);
    vector_each (frame, &module->use->functions) {
        string_id symbol = function_at(module, *frame)->symbol;
        if (symbol ? module_file_hides(file, profile_text(module->files->profile, symbol))
                   : file->binary != NULL)
            return true;
    }
    return false;
}

/* True if that has been noted. */
static bool equalise_symbols(const struct builds *builds)
{
    bool any_lacks_names = false;
    vector_each (module, builds)
        any_lacks_names |= lacks_names(module) && paired_module_row(module)->kind == BINARY_FILE;
    if (!any_lacks_names)
        return false;
    size_t poorest;
    OWNED_MEMORY int *levels = rate(builds, symbol_level, &poorest);
    SCOPED(map) struct map known = {0};
    const struct paired_module *rich = NULL, *poor = &builds->items[poorest];
    for (size_t i = 0; i < builds->count; i++) {
        if (levels[i] <= levels[poorest])
            continue;
        for (size_t j = 0; !known.count && j < builds->count; j++)
            if (levels[j] == levels[poorest])
                add_known_symbols(&builds->items[j], &known);
        const struct paired_module *module = &builds->items[i];
        module_files_hide_symbols(module->files, module->use->module,
                                  levels[poorest] == SYMBOLS_NONE ? NULL : &known);
        rich = rich ?: loses_names(module) ? module : NULL;
    }
    if (rich)
        note(builds, levels[poorest] == SYMBOLS_NONE ? "the names" : "the unexported names", rich,
             poor,
             levels[poorest] == SYMBOLS_NONE ? explain_absence(poor) : explain_stripping(poor));
    return rich;
}

/* Without DWARF, only their order tells apart the namesakes in files of one name. */
static void note_link_order(const struct builds *builds)
{
    vector_each (module, builds) {
        vector_each (frame, &module->use->functions) {
            const struct function *function = function_at(module, *frame);
            const char *symbol = profile_text(module->files->profile, function->symbol);
            if (function->siblings < 2 || !module_symbol_has_link_order(symbol))
                continue;
            OWNED_MEMORY char *text = string_format(
                "in %s, namesakes from files of one name, such as %s, are one row: only the debug "
                "information of every build could pair them",
                paired_module_path(module), symbol);
            profile_add_note(builds->notes, "parity", text);
            return;
        }
    }
}

static void equalise_dwarf(const struct builds *builds, bool is_noted)
{
    bool are_all_same = true;
    vector_each (module, builds)
        are_all_same &= is_same_build(module, builds->items);
    if (are_all_same)
        return;
    vector_each (module, builds)
        module_files_hide_link_order(module->files, module->use->module);
    size_t poorest;
    OWNED_MEMORY int *levels = rate(builds, has_dwarf, &poorest);
    if (levels[poorest])
        return;
    note_link_order(builds);
    const struct paired_module *rich = NULL, *poor = &builds->items[poorest];
    for (size_t i = 0; i < builds->count; i++) {
        const struct paired_module *module = &builds->items[i];
        module_files_hide_dwarf(module->files, module->use->module);
        rich = rich ?: levels[i] ? module : NULL;
    }
    const struct name_settings *settings = poor->files->settings;
    if (rich && !is_noted && !(settings->no_inline && settings->no_lines))
        note(builds, "the inlined frames and lines", rich, poor,
             file_of(poor)->binary ? "whose debug information is not at hand"
                                   : explain_absence(poor));
}

void parity_apply(const struct surveyed_profile *profiles, size_t count)
{
    OWNED_VECTOR paired_modules modules = modules_pair(profiles, count);
    for (size_t first = 0, end = 0; first < modules.count; first = end) {
        while (end < modules.count && modules.items[end].pair == modules.items[first].pair)
            end++;
        struct builds builds = {.items = modules.items + first,
                                .count = end - first,
                                .notes = profiles->files->profile};
        if (builds.items->input == modules.items[end - 1].input)
            continue;
        vector_each (module, &builds)
            module_files_set_alias(module->files, module->use->module,
                                   text_file_name(paired_module_path(builds.items)));
        aliases_equalise(builds.items, builds.count);
        equalise_dwarf(&builds, equalise_symbols(&builds));
    }
}
