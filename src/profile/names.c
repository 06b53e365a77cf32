#include "profile/names.h"

#include "base/text.h"
#include "binary/ksymbols.h"
#include "elf/demangle.h"
#include "elf/symbol_name.h"
#include "profile/names_state.h"
#include "profile/r8_mapping.h"

#include <fnmatch.h>

#define SEVERAL_STARTS UINT64_MAX

enum { KERNEL_PAGE_MASK = 0xfff };
/* Above every enum frame_flag, a narrowed frame has the number of its locations. */
enum { NARROWED_SHIFT = 6, MAX_NARROWED = UINT16_MAX >> NARROWED_SHIFT };

struct names *names_create(struct profile *profile, const struct name_settings *settings)
{
    struct names *names = NEW(struct names);
    names->profile = profile;
    names->settings = *settings;
    names->files = (struct module_files){.profile = profile, .settings = &names->settings};
    names->routines.profile = profile;
    return names;
}

void names_destroy(struct names *names)
{
    if (!names)
        return;
    routines_deinit(&names->routines);
    vector_free(&names->by_frame);
    vector_free(&names->readable_by_symbol);
    vector_free(&names->linkage_by_symbol);
    vector_free(&names->labels);
    short_names_deinit(&names->short_names);
    vector_free(&names->region_positions);
    buffer_deinit(&names->shown_stacks);
    module_files_deinit(&names->files);
    vector_free(&names->source_frames);
    map_deinit(&names->strings_by_address);
    arena_deinit(&names->arena);
    map_deinit(&names->starts_by_symbol);
    vector_free(&names->address_verdicts);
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
struct name_lookup {
    module_id module;
    string_id path, symbol, position;
    uint64_t address, start; /* the latter of the function, or 0 */
    function_id function;    /* as it was recorded, or 0 */
    struct origin origin;    /* by the symbols */
    bool is_in_file;         /* the address is the file's, not one as the module has them */
    bool is_inlined;         /* by the frame's flag, as in a fleet's stacks */
    bool wants_lines, was_named_here, hides_start;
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

/* @p address is that of the lookup, in the table of @p symbol. */
static void take_symbol(struct names *names, struct name_lookup *lookup,
                        const struct symbol *symbol, uint64_t address)
{
    lookup->symbol = strings_intern_sized(&names->profile->strings, symbol->name,
                                          binary_name_length(symbol->name));
    lookup->start = lookup->address - (address - symbol->address);
}

static void ask_kallsyms(struct names *names, struct name_lookup *lookup,
                         const struct module_file *file)
{
    const char *known = profile_text(names->profile, lookup->path);
    /* The recording knows which program was there at the time. */
    if (lookup->symbol && strcmp(known, BPF_MODULE_NAME) == 0)
        return;
    uint64_t sampled = lookup->address + file->kallsyms_shift, address = sampled;
    const struct symbol *symbol = kallsyms_find(file->kallsyms, address);
    while (symbol && kallsyms_skip_padding(symbol->name, sampled, &address))
        symbol = kallsyms_find(file->kallsyms, address);
    const char *module = symbol ? kallsyms_module(symbol) : "";
    /* After a reboot the kernel moves as a whole, but its modules do not move with it. */
    if (!symbol || (*module && file->kallsyms_shift) ||
        (strcmp(known, KERNEL_NAME) != 0 && strcmp(known, module) != 0))
        return;
    lookup->address += address - sampled;
    take_symbol(names, lookup, symbol, address);
    if (*module)
        lookup->path = profile_intern(names->profile, module);
}

static void ask_symbols(struct names *names, struct name_lookup *lookup, struct binary *binary,
                        uint64_t address)
{
    /* Loading a large table of symbols again would find nothing new. */
    bool has_nothing_new = !lookup->symbol && lookup->was_named_here &&
                           names->profile->modules.items[lookup->module].machine &&
                           !binary_has_unstripped_symbols(binary);
    const struct symbol *symbol =
        lookup->symbol || has_nothing_new ? NULL : binary_find_name(binary, address);
    if (symbol)
        take_symbol(names, lookup, symbol, address);
    if (!lookup->symbol || lookup->origin.namesakes)
        return;
    struct symbol_origin origin =
        binary_symbol_origin(binary, profile_text(names->profile, lookup->symbol),
                             lookup->start + (address - lookup->address));
    lookup->origin = (struct origin){.file = intern_lasting(names, origin.file),
                                     .ordinal = origin.ordinal,
                                     .siblings = origin.siblings,
                                     .namesakes = origin.namesakes};
}

static bool needs_dwarf(const struct names *names, const struct name_lookup *lookup)
{
    const char *symbol = profile_text(names->profile, lookup->symbol);
    if (text_ends_with(symbol, PLT_SUFFIX))
        return false;
    /* Namesakes may be copies of one function from a header. */
    return !names->settings.no_inline || lookup->wants_lines || !lookup->symbol ||
           ((lookup->origin.namesakes > 1 || symbol_may_be_fortran(symbol)) &&
            !names->settings.has_fixed_labels);
}

/* Of functions that a linker has folded, any name is right, but only one goes with the frames. */
static void follow_folding(struct names *names, struct name_lookup *lookup,
                           struct debug_info *dwarf, struct binary *binary, uint64_t address)
{
    const source_frame_list *frames = &names->source_frames;
    const struct source_function *function =
        frames->count ? frames->items[frames->count - 1].function : NULL;
    if (!function || !lookup->symbol || binary->kind == BINARY_KERNEL)
        return;
    const struct symbol *own = debug_info_own_symbol(dwarf, function, address,
                                                     profile_text(names->profile, lookup->symbol));
    if (!own)
        return;
    take_symbol(names, lookup, own, address);
    lookup->origin = (struct origin){0};
    ask_symbols(names, lookup, binary, address);
}

/* Improve @p lookup from the files at hand, and set the source frames. Returns their DWARF. */
static struct debug_info *ask_files(struct names *names, struct name_lookup *lookup)
{
    const struct module *module = &names->profile->modules.items[lookup->module];
    const struct module_file *file = module_files_find(&names->files, lookup->module);
    if (file->preferred_aliases.count && lookup->symbol)
        lookup->symbol = map_get(&file->preferred_aliases,
                                 module_symbol_key(profile_text(names->profile, lookup->symbol)))
                             ?: lookup->symbol;
    if (!lookup->is_in_file && (!lookup->symbol || names->settings.kallsyms)) {
        module_files_seek_kallsyms(&names->files, lookup->module);
        if (file->kallsyms)
            ask_kallsyms(names, lookup, file);
    }
    uint64_t address = lookup->address;
    if (!lookup->is_in_file && !module_file_address(file, module, &address))
        return NULL;
    /* A kernel's frames keep their addresses at run time. */
    if (module->kind != BINARY_KERNEL) {
        lookup->start += lookup->start ? address - lookup->address : 0;
        lookup->address = address;
    }
    ask_symbols(names, lookup, file->binary, address);
    bool is_go = binary_go_table(file->binary)->function_count;
    if ((file->hides_dwarf && !lookup->is_in_file) || !(is_go || needs_dwarf(names, lookup)))
        return NULL;
    struct debug_info *dwarf = module_files_dwarf(&names->files, file->binary);
    if (dwarf) {
        debug_info_find(dwarf, address, lookup->wants_lines, &names->source_frames);
        follow_folding(names, lookup, dwarf, file->binary, address);
    }
    return dwarf;
}

static void hide_symbol(struct names *names, struct name_lookup *lookup)
{
    const struct module_file *file = module_files_find(&names->files, lookup->module);
    lookup->hides_start = file->hides_starts;
    if (module_file_hides(file, profile_text(names->profile, lookup->symbol)))
        lookup->symbol = 0;
}

static bool has_recorded_namesake(struct names *names, function_id id)
{
    const struct function *all = names->profile->functions.items;
    for (; names->known_functions < names->profile->functions.count; names->known_functions++) {
        const struct function *function = &all[names->known_functions];
        if (function->namesakes || !function->symbol || !function->start)
            continue;
        uint64_t key = map_key(function->module, function->symbol);
        uint64_t known = map_get(&names->starts_by_symbol, key);
        map_set(&names->starts_by_symbol, key,
                known && known != function->start ? SEVERAL_STARTS : function->start);
    }
    /* The first answer stands, or a function's earlier frames would part from its later ones. */
    uint8_t *verdict = vector_at(&names->address_verdicts, id);
    if (!*verdict)
        *verdict = 1 + (map_get(&names->starts_by_symbol,
                                map_key(all[id].module, all[id].symbol)) == SEVERAL_STARTS);
    return *verdict - 1;
}

static struct origin origin_by_symbols(struct names *names, const struct name_lookup *lookup)
{
    const struct module *module = &names->profile->modules.items[lookup->module];
    struct origin origin = lookup->origin;
    if (origin.siblings > 1 && module_files_find(&names->files, lookup->module)->hides_link_order &&
        module_symbol_has_link_order(profile_text(names->profile, lookup->symbol)))
        origin.ordinal = origin.siblings = 1;
    /* Code that is made at run time is compiled again and again, to other addresses. */
    if (module->kind == BINARY_FILE && module->problem != BINARY_NOT_ELF)
        origin.address = lookup->start;
    else if (module->kind == BINARY_KERNEL && lookup->start)
        origin.address = module->text_start && lookup->start > module->text_start
                             ? lookup->start - module->text_start
                             : lookup->start & KERNEL_PAGE_MASK;
    origin.is_by_address =
        !origin.namesakes && origin.address &&
        !text_ends_with(profile_text(names->profile, lookup->symbol), PLT_SUFFIX) &&
        has_recorded_namesake(names, lookup->function);
    return origin;
}

enum linkage { NOT_MANGLED = 1, MANGLED_EXTERNAL, MANGLED_INTERNAL };

static enum linkage linkage_of(struct names *names, string_id symbol)
{
    uint8_t *known = vector_at(&names->linkage_by_symbol, symbol);
    if (*known)
        return *known;
    const char *text = profile_text(names->profile, symbol);
    *known = !symbol_is_mangled(text)       ? NOT_MANGLED
             : symbol_may_be_internal(text) ? MANGLED_INTERNAL
                                            : MANGLED_EXTERNAL;
    return *known;
}

/* A function's inlined and outlined copies agree in this, whichever unit they are in. */
static void add_declaration(struct origin *origin, enum linkage linkage, struct debug_info *dwarf,
                            const struct source_function *source)
{
    bool is_mangled = linkage != NOT_MANGLED;
    bool is_internal = is_mangled ? linkage == MANGLED_INTERNAL : source->is_internal;
    if (is_internal && !source->unit)
        return;
    origin->is_from_dwarf = true;
    origin->is_by_address = false;
    origin->is_go = source->is_go;
    if (!is_internal) {
        origin->file = 0;
        return;
    }
    origin->dwarf = dwarf;
    origin->source = source;
    origin->line = source->is_overloaded && !is_mangled ? source->line : 0;
}

static bool is_fortran_file(const char *path)
{
    const char *ending = strrchr(path, '.') ?: "";
    return fnmatch(".f", ending, FNM_CASEFOLD) == 0 ||
           fnmatch(".f[0-9][0-9]", ending, FNM_CASEFOLD) == 0 ||
           fnmatch(".for", ending, FNM_CASEFOLD) == 0;
}

/* Without DWARF, only their addresses tell the internal procedures of one name apart. */
static string_id name_internal_procedure(struct names *names, string_id symbol,
                                         struct origin *origin)
{
    const char *text = profile_text(names->profile, symbol);
    size_t length = symbol_length_without_number(text);
    if (!text[length] || names->settings.has_fixed_labels ||
        !is_fortran_file(profile_text(names->profile, origin->file)))
        return symbol;
    *origin =
        (struct origin){.address = origin->address, .file = origin->file, .is_by_address = true};
    return strings_intern_sized(&names->profile->strings, text, length);
}

/* For a @p symbol that is not of C++ or Rust. @p source is its function, or NULL. */
static string_id source_name(struct names *names, string_id symbol,
                             const struct source_function *source, struct origin *origin)
{
    const char *text = profile_text(names->profile, symbol);
    /* In C++ the scopes are for a name that DWARF gave, and never for a symbol. */
    if (source && source->source_name && (source->is_fortran || !origin->address)) {
        bool has_own_suffix =
            strchr(source->source_name, '.') && !strstr(source->source_name, "::");
        const char *suffix =
            source->is_fortran && !has_own_suffix ? text + symbol_stem_length(text) : "";
        OWNED_MEMORY char *clone =
            *suffix ? string_format("%s%s", source->source_name, suffix) : NULL;
        return clone ? profile_intern(names->profile, clone)
                     : intern_lasting(names, source->source_name);
    }
    string_id readable = readable_name(names, symbol);
    return readable != symbol || source ? readable : name_internal_procedure(names, symbol, origin);
}

static string_id shown_name(struct names *names, string_id symbol,
                            const struct source_function *source, struct origin *origin)
{
    if (!symbol || names->settings.no_demangle || linkage_of(names, symbol) != NOT_MANGLED)
        return readable_name(names, symbol);
    string_id name = source_name(names, symbol, source, origin);
    if (name == symbol)
        return name;
    origin->symbol = symbol;
    const char *colon = strrchr(profile_text(names->profile, name), ':');
    if (colon && !strchr(colon, '>')) {
        OWNED_MEMORY char *bare = string_copy(colon + 1);
        origin->bare_name = profile_intern(names->profile, bare);
    }
    return name;
}

static struct location locate_frame(struct names *names, const struct name_lookup *lookup,
                                    struct debug_info *dwarf, const struct source_frame *frame,
                                    bool is_inlined)
{
    struct location location = {
        .file = intern_lasting(names, frame->file), .line = frame->line, .is_inlined = is_inlined};
    string_id symbol = is_inlined ? 0 : lookup->symbol;
    struct origin origin = symbol ? origin_by_symbols(names, lookup) : (struct origin){0};
    if (!symbol && frame->function)
        symbol = intern_lasting(names, frame->function->name);
    const char *text = profile_text(names->profile, symbol);
    if (symbol && frame->function)
        add_declaration(&origin, linkage_of(names, symbol), dwarf, frame->function);
    size_t length =
        lookup->path && !is_inlined && !origin.is_go ? symbol_length_without_cold(text) : 0;
    if (length && text[length]) {
        location.part = readable_name(names, symbol);
        symbol = strings_intern_sized(&names->profile->strings, text, length);
    }
    struct routine routine = {.start = symbol || lookup->hides_start ? 0 : lookup->start,
                              .name = shown_name(names, symbol, frame->function, &origin),
                              .module = lookup->path};
    location.routine = routines_intern(&names->routines, routine, &origin);
    return location;
}

void names_take_position(struct names *names, const char *position, struct location *location)
{
    OWNED_MEMORY char *file = string_copy(position);
    char *colon = strrchr(file, ':');
    if (!colon)
        return;
    *colon = 0;
    location->file = profile_intern(names->profile, file);
    location->line = strtoul(colon + 1, NULL, 10);
}

static const struct locations *locate(struct names *names, struct name_lookup lookup)
{
    source_frame_list *frames = &names->source_frames;
    frames->count = 0;
    lookup.path = names->profile->modules.items[lookup.module].path;
    struct debug_info *dwarf = ask_files(names, &lookup);
    if (!lookup.is_in_file)
        hide_symbol(names, &lookup);
    if (!frames->count)
        vector_push(frames, (struct source_frame){0});

    struct location *all = arena_alloc(&names->arena, frames->count * sizeof *all);
    size_t count = 0;
    vector_each (frame, frames) {
        bool is_inlined = frame + 1 < frames->items + frames->count;
        if (!is_inlined || (!names->settings.no_inline && *frame->function->name))
            all[count++] = locate_frame(names, &lookup, dwarf, frame, is_inlined);
    }
    all[count - 1].is_inlined = lookup.is_inlined;
    if (lookup.position && lookup.wants_lines)
        names_take_position(names, profile_text(names->profile, lookup.position), &all[0]);
    struct locations locations = {
        .items = all, .count = count, .address = lookup.address, .function_start = lookup.start};
    return arena_copy(&names->arena, &locations, sizeof locations);
}

/* The recording has all that there is to know of it. */
static const struct locations *name_managed_frame(struct names *names, frame_id frame)
{
    struct function function = *profile_function(names->profile, frame);
    struct routine routine = {.name = function.symbol,
                              .module = profile_module(names->profile, frame)->path};
    struct origin origin = {.file = function.file,
                            .line = function.first_line,
                            .runtime = module_runtime(profile_module(names->profile, frame)),
                            .is_from_dwarf = true};
    if (origin.runtime == names->settings.mapped_runtime) {
        OWNED_MEMORY char *original = r8_mapping_original(
            names->settings.mapping, profile_text(names->profile, routine.name));
        routine.name = original ? profile_intern(names->profile, original) : routine.name;
    }
    struct location location = {.routine = routines_intern(&names->routines, routine, &origin),
                                .is_inlined =
                                    names->profile->frames.items[frame].flags & FRAME_INLINED};
    if (!names->settings.no_lines)
        names_take_position(names, profile_text(names->profile, function.position), &location);
    struct locations locations = {.items = arena_copy(&names->arena, &location, sizeof location),
                                  .count = 1};
    return arena_copy(&names->arena, &locations, sizeof locations);
}

static const struct locations *name_frame(struct names *names, frame_id frame)
{
    if (module_runtime(profile_module(names->profile, frame)))
        return name_managed_frame(names, frame);
    const struct function *function = profile_function(names->profile, frame);
    bool was_named_here =
        frame >= names->profile->first_imported && frame < names->profile->end_imported;
    return locate(names,
                  (struct name_lookup){.module = function->module,
                                       .was_named_here = was_named_here,
                                       .symbol = function->symbol,
                                       .position = function->position,
                                       .function = names->profile->frames.items[frame].function,
                                       .origin = {.file = function->file,
                                                  .ordinal = function->ordinal,
                                                  .siblings = function->siblings,
                                                  .namesakes = function->namesakes},
                                       .address = profile_address(names->profile, frame),
                                       .start = function->start,
                                       .is_inlined = names->profile->frames.items[frame].flags &
                                                     FRAME_INLINED,
                                       .wants_lines = !names->settings.no_lines});
}

const struct locations *names_of(struct names *names, frame_id frame)
{
    const struct locations **known = vector_at(&names->by_frame, frame);
    if (!*known)
        *known = name_frame(names, frame);
    return *known;
}

frame_id names_narrow(struct names *names, frame_id frame, const struct location *kept,
                      size_t count)
{
    struct locations locations = *names_of(names, frame);
    struct frame row = names->profile->frames.items[frame];
    locations.count = MIN(count, MAX_NARROWED);
    row.flags |= locations.count << NARROWED_SHIFT;
    frame_id narrowed = row_set_intern(&names->profile->frames, row);
    const struct locations **known = vector_at(&names->by_frame, narrowed);
    if (!*known) {
        locations.items = arena_copy(&names->arena, kept, locations.count * sizeof *kept);
        *known = arena_copy(&names->arena, &locations, sizeof locations);
    }
    return narrowed;
}

const struct routine *names_routine(const struct names *names, routine_id routine)
{
    return routines_get(&names->routines, routine);
}

const struct origin *names_origin(struct names *names, routine_id routine)
{
    return routines_origin(&names->routines, routine);
}

uint32_t names_runtime(const struct names *names, routine_id routine)
{
    return routines_known_origin(&names->routines, routine)->runtime;
}

const char *names_module_alias(const struct names *names, string_id path)
{
    return text_file_name(
        profile_text(names->profile, map_get(&names->files.aliases, path) ?: path));
}

struct module_files *names_files(struct names *names)
{
    return &names->files;
}

struct binary *names_binary(struct names *names, module_id module)
{
    struct binary *binary = module_files_find(&names->files, module)->binary;
    return binary && binary_image(binary) ? binary : NULL;
}

const struct locations *names_at(struct names *names, module_id module, uint64_t address)
{
    return locate(names, (struct name_lookup){.module = module,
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
