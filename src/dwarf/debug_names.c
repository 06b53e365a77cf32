#include "dwarf/debug_names.h"

#include "base/text.h"

#include <dwarf.h>

enum { MAX_SCOPES = 32, MAX_SCOPED_LENGTH = 16 * 1024 };

struct debug_nesting *debug_names_begin_unit(struct debug_names *names,
                                             const struct debug_unit *unit)
{
    if (map_get(&names->nestings, (uintptr_t)unit))
        return NULL;
    struct debug_nesting *nesting =
        arena_copy(&names->arena, &(struct debug_nesting){0}, sizeof *nesting);
    map_set_pointer(&names->nestings, (uintptr_t)unit, nesting);
    return nesting;
}

const struct debug_parent *debug_names_parent(struct debug_names *names,
                                              const struct debug_function *function)
{
    /* After LTO or dwz, declarations are in units that have no code. */
    const struct debug_unit *unit = function->declaring_unit;
    if (!unit)
        return NULL;
    struct debug_nesting *fresh = debug_names_begin_unit(names, unit);
    if (fresh)
        debug_nesting_add_unit(fresh, unit);
    return debug_nesting_find(map_get_pointer(&names->nestings, (uintptr_t)unit),
                              function->declaration);
}

static const char *join(struct debug_names *names, const char *scope, const char *name)
{
    if (strlen(scope) + strlen(name) > MAX_SCOPED_LENGTH)
        return name;
    OWNED_MEMORY char *text = string_format("%s::%s", scope, name);
    return arena_string(&names->arena, text, strlen(text));
}

/* As the demangler spells them. GCC makes up names such as ._anon_0 for some classes. */
static const char *scope_name(const char *name, uint32_t tag, const char *member)
{
    if (*name && *name != '.' && *name != '<')
        return name;
    if (tag == DW_TAG_namespace)
        return "(anonymous namespace)";
    return text_starts_with(member, "operator()") ? "{lambda}" : "{unnamed type}";
}

static uintptr_t key_of(const struct debug_function *declared)
{
    return (uintptr_t)declared->declaring_unit->bytes.bytes + declared->declaration;
}

static const char *scoped_name(struct debug_names *names, const struct debug_function *function)
{
    struct {
        uintptr_t key;
        const char *name;
    } chain[MAX_SCOPES];
    size_t count = 0;
    const char *scoped = NULL, *name = function->bare_name;
    for (struct debug_function at = *function; at.declaring_unit && count < MAX_SCOPES;) {
        if ((scoped = map_get_pointer(&names->scoped, key_of(&at))))
            break;
        chain[count].key = key_of(&at);
        chain[count++].name = name;
        const struct debug_parent *parent = debug_names_parent(names, &at);
        if (!parent)
            break;
        at = debug_unit_function(at.declaring_unit, parent->offset);
        name = scope_name(at.bare_name, parent->tag, name);
    }
    while (count--) {
        scoped = scoped ? join(names, scoped, chain[count].name) : chain[count].name;
        map_set_pointer(&names->scoped, chain[count].key, scoped);
    }
    return scoped;
}

const char *debug_names_in_source(struct debug_names *names, const struct debug_function *function,
                                  enum debug_language language)
{
    if (!*function->bare_name || (language != LANGUAGE_CXX && language != LANGUAGE_FORTRAN))
        return NULL;
    const struct debug_parent *parent = debug_names_parent(names, function);
    if (language == LANGUAGE_FORTRAN)
        return parent && parent->tag == DW_TAG_module ? scoped_name(names, function)
                                                      : function->bare_name;
    /* The symbols of extern "C" functions, and of OpenMP regions, have no scopes either. */
    bool is_extern_c = parent && parent->tag == DW_TAG_namespace && function->is_external &&
                       !strchr(function->bare_name, '<');
    bool is_region = parent && parent->tag == DW_TAG_subprogram;
    return !parent || is_extern_c || is_region ? NULL : scoped_name(names, function);
}

void debug_names_deinit(struct debug_names *names)
{
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&names->nestings, &position));)
        debug_nesting_deinit(map_entry_pointer(entry));
    map_deinit(&names->nestings);
    map_deinit(&names->scoped);
    arena_deinit(&names->arena);
}
