#include "profile/names.h"

#include "base/text.h"
#include "binary/demangle.h"
#include "binary/store.h"

#include <inttypes.h>

struct names {
    struct profile *profile;
    struct name_settings settings;
    ROW_SET(struct routine) routines;
    VECTOR(const struct locations *) by_frame;
    VECTOR(string_id) readable_by_symbol;
    VECTOR(const char *) labels;
    struct binary_store *binaries;
    struct arena arena;
};

struct names *names_create(struct profile *profile, const struct name_settings *settings)
{
    struct names *names = NEW(struct names);
    names->profile = profile;
    names->settings = *settings;
    names->binaries = binary_store_create(&(struct binary_store_settings){settings->symfs});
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
    binary_store_destroy(names->binaries);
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

static const struct locations *name_frame(struct names *names, frame_id frame)
{
    const struct function *function = profile_function(names->profile, frame);
    struct routine routine = {function->symbol ? 0 : function->start,
                              readable_name(names, function->symbol),
                              profile_module(names->profile, frame)->path};
    struct location location = {row_set_intern(&names->routines, routine)};
    struct locations locations = {arena_copy(&names->arena, &location, sizeof location), 1,
                                  profile_address(names->profile, frame), function->start};
    return arena_copy(&names->arena, &locations, sizeof locations);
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

struct binary *names_binary(struct names *names, module_id id)
{
    const struct module *module = &names->profile->modules.items[id];
    struct binary_query query = {profile_text(names->profile, module->path),
                                 build_id_parse(profile_text(names->profile, module->build_id)),
                                 module->code_hash};
    if (module->kind != BINARY_FILE || (!query.build_id.size && !query.code_hash))
        return NULL;
    struct binary *binary = binary_store_find(names->binaries, &query);
    return binary_image(binary) ? binary : NULL;
}

const struct locations *names_at(struct names *names, module_id module, uint64_t address)
{
    struct binary *binary = names_binary(names, module);
    const struct symbol *symbol = binary ? binary_find_symbol(binary, address) : NULL;
    struct routine routine = {.module = names->profile->modules.items[module].path};
    if (symbol)
        routine.name = readable_name(names, profile_intern(names->profile, symbol->name));
    struct location location = {row_set_intern(&names->routines, routine)};
    struct locations locations = {arena_copy(&names->arena, &location, sizeof location), 1, address,
                                  symbol ? symbol->address : 0};
    return arena_copy(&names->arena, &locations, sizeof locations);
}
