#include "profile/names.h"

#include "base/text.h"
#include "binary/demangle.h"
#include "profile/module_files.h"

#include <inttypes.h>

struct names {
    struct profile *profile;
    struct name_settings settings;
    ROW_SET(struct routine) routines;
    VECTOR(const struct locations *) by_frame;
    VECTOR(string_id) readable_by_symbol;
    VECTOR(const char *) labels;
    struct module_files files;
    source_frame_list source_frames;
    struct map strings_by_address; /* of the debug information's, which do not move */
    struct arena arena;
};

struct names *names_create(struct profile *profile, const struct name_settings *settings)
{
    struct names *names = NEW(struct names);
    names->profile = profile;
    names->settings = *settings;
    names->files = (struct module_files){profile, &names->settings};
    /* Row 0 must match no real routine, not even the unknown one. */
    (void)row_set_intern(&names->routines, (struct routine){.start = UINT64_MAX});
    return names;
}

void names_destroy(struct names *names)
{
    if (!names)
        return;
    row_set_free(&names->routines);
    vector_free(&names->by_frame);
    vector_free(&names->readable_by_symbol);
    vector_free(&names->labels);
    module_files_deinit(&names->files);
    vector_free(&names->source_frames);
    map_deinit(&names->strings_by_address);
    arena_deinit(&names->arena);
    free(names);
}

static string_id readable_name(struct names *names, string_id symbol)
{
    if (!symbol || names->settings.no_demangle)
        return symbol;
    string_id *readable = vector_at(&names->readable_by_symbol, symbol);
    if (!*readable) {
        OWNED_MEMORY char *demangled = demangle(profile_text(names->profile, symbol));
        *readable = demangled ? profile_intern(names->profile, demangled) : symbol;
    }
    return *readable;
}

/* An address on its way to a name. */
struct place {
    module_id module;
    string_id path, symbol;
    uint64_t address, start; /* the latter of the function, or 0 */
    bool is_in_file;         /* the address is the file's, not one as the module has them */
    bool wants_lines, was_named_here;
};

static string_id intern_lasting(struct names *names, const char *text)
{
    if (!text || !*text)
        return 0;
    string_id id = map_get(&names->strings_by_address, (uintptr_t)text);
    if (!id) {
        id = profile_intern(names->profile, text);
        map_set(&names->strings_by_address, (uintptr_t)text, id);
    }
    return id;
}

/* @p address is that of the place, in the table of @p symbol. */
static void take_symbol(struct names *names, struct place *place, const struct symbol *symbol,
                        uint64_t address)
{
    place->symbol = strings_intern_sized(&names->profile->strings, symbol->name,
                                         binary_name_length(symbol->name));
    place->start = place->address - (address - symbol->address);
}

static void ask_kallsyms(struct names *names, struct place *place, const struct module_file *file)
{
    uint64_t address = place->address + file->kallsyms_shift;
    const struct symbol *symbol = kallsyms_find(file->kallsyms, address);
    const char *module = symbol ? kallsyms_module(symbol) : "";
    const char *known = profile_text(names->profile, place->path);
    /* After a reboot the kernel moves as a whole, but its modules do not move with it. */
    if (!symbol || (*module && file->kallsyms_shift) ||
        (strcmp(known, KERNEL_NAME) != 0 && strcmp(known, module) != 0))
        return;
    take_symbol(names, place, symbol, address);
    if (*module)
        place->path = profile_intern(names->profile, module);
}

/* Improve @p place from the files at hand, and set the source frames. */
static void ask_files(struct names *names, struct place *place)
{
    const struct module *module = &names->profile->modules.items[place->module];
    const struct module_file *file = module_files_find(&names->files, place->module);
    if (!place->is_in_file && (!place->symbol || names->settings.kallsyms)) {
        module_files_seek_kallsyms(&names->files, place->module);
        if (file->kallsyms)
            ask_kallsyms(names, place, file);
    }
    uint64_t address = place->address;
    if (!place->is_in_file && !module_file_address(file, module, &address))
        return;
    /* A kernel's frames keep their addresses at run time. */
    if (module->kind != BINARY_KERNEL) {
        place->start += place->start ? address - place->address : 0;
        place->address = address;
    }
    /* Loading a large table of symbols again would find nothing new. */
    bool is_known = place->symbol || (place->was_named_here && module->machine &&
                                      !binary_has_unstripped_symbols(file->binary));
    const struct symbol *symbol = is_known ? NULL : binary_find_name(file->binary, address);
    if (symbol)
        take_symbol(names, place, symbol, address);
    bool needs_dwarf = !names->settings.no_inline || place->wants_lines || !place->symbol;
    if (!needs_dwarf || text_ends_with(profile_text(names->profile, place->symbol), PLT_SUFFIX))
        return;
    struct debug_info *dwarf = module_files_dwarf(&names->files, file->binary);
    if (dwarf)
        debug_info_find(dwarf, address, place->wants_lines, &names->source_frames);
}

static const struct locations *locate(struct names *names, struct place place)
{
    source_frame_list *frames = &names->source_frames;
    frames->count = 0;
    place.path = names->profile->modules.items[place.module].path;
    ask_files(names, &place);
    if (!frames->count)
        vector_push(frames, (struct source_frame){""});

    struct location *all = arena_alloc(&names->arena, frames->count * sizeof *all);
    size_t count = 0;
    vector_each (frame, frames) {
        bool is_inlined = frame + 1 < frames->items + frames->count;
        if (is_inlined && (names->settings.no_inline || !*frame->function))
            continue;
        string_id symbol =
            is_inlined || !place.symbol ? intern_lasting(names, frame->function) : place.symbol;
        struct routine routine = {symbol ? 0 : place.start, readable_name(names, symbol),
                                  place.path};
        all[count++] =
            (struct location){row_set_intern(&names->routines, routine),
                              intern_lasting(names, frame->file), frame->line, is_inlined};
    }
    struct locations locations = {all, count, place.address, place.start};
    return arena_copy(&names->arena, &locations, sizeof locations);
}

static const struct locations *name_frame(struct names *names, frame_id frame)
{
    const struct function *function = profile_function(names->profile, frame);
    bool was_named_here =
        frame >= names->profile->first_imported && frame < names->profile->end_imported;
    return locate(names, (struct place){.module = function->module,
                                        .was_named_here = was_named_here,
                                        .symbol = function->symbol,
                                        .address = profile_address(names->profile, frame),
                                        .start = function->start,
                                        .wants_lines = !names->settings.no_lines});
}

const struct locations *names_of(struct names *names, frame_id frame)
{
    const struct locations **known = vector_at(&names->by_frame, frame);
    if (!*known)
        *known = name_frame(names, frame);
    return *known;
}

const struct routine *names_routine(const struct names *names, routine_id routine)
{
    return &names->routines.items[routine];
}

static char *label_without_name(const char *path, uint64_t start)
{
    const char *file = text_file_name(path);
    if (start)
        return string_format("%s+0x%" PRIx64, file, start);
    return *file == '[' ? string_copy(file) : string_format("[%s]", *file ? file : "unknown");
}

const char *names_label(struct names *names, routine_id id)
{
    const char **label = vector_at(&names->labels, id);
    if (*label)
        return *label;
    const struct routine *routine = names_routine(names, id);
    OWNED_MEMORY char *made =
        routine->name
            ? NULL
            : label_without_name(profile_text(names->profile, routine->module), routine->start);
    OWNED_MEMORY char *clean =
        text_clean(made ? made : profile_text(names->profile, routine->name), TEXT_FOR_TERMINAL);
    *label = arena_string(&names->arena, clean, strlen(clean));
    return *label;
}

struct binary *names_binary(struct names *names, module_id module)
{
    struct binary *binary = module_files_find(&names->files, module)->binary;
    return binary && binary_image(binary) ? binary : NULL;
}

const struct locations *names_at(struct names *names, module_id module, uint64_t address)
{
    return locate(names, (struct place){.module = module,
                                        .address = address,
                                        .is_in_file = names_binary(names, module),
                                        .wants_lines = true});
}

uint64_t names_file_address(struct names *names, frame_id frame)
{
    const struct module_file *file =
        module_files_find(&names->files, profile_function(names->profile, frame)->module);
    uint64_t shift = file->image_shift;
    return names_of(names, frame)->address + shift;
}
