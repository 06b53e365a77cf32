#include "profile/routines.h"

#include "base/text.h"

#include <inttypes.h>

struct routine_entry {
    struct routine routine;
    struct origin origin;
    const char *name;
    const char *qualifier; /* it holds while `qualified_at` is the last shown of its name */
    routine_id qualified_at;
    routine_id shown_before; /* the previous one of its name */
    bool is_shown, has_key;
};

static struct routine_entry *entry_of(const struct routines *routines, routine_id id)
{
    return routines->entries.items[id - 1];
}

/* Each unit spells a header's path as it was included: src/../util.h, or ./util.h. */
static string_id intern_normal_path(struct profile *profile, const char *path)
{
    SCOPED(buffer) struct buffer normal = {0};
    OWNED_VECTOR VECTOR(size_t) starts = {0};
    buffer_put_text(&normal, *path == '/' ? "/" : "");
    OWNED_MEMORY char *copy = string_copy(path);
    for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
        bool is_parent = strcmp(part, "..") == 0;
        if (is_parent && starts.count) {
            normal.count = starts.items[--starts.count];
        } else if (*part && strcmp(part, ".") != 0) {
            if (!is_parent)
                vector_push(&starts, normal.count);
            buffer_put_format(&normal, "%s%s", part, rest ? "/" : "");
        }
    }
    return profile_intern(profile, buffer_text(&normal));
}

static void resolve_file(struct routines *routines, struct origin *origin)
{
    if (!origin->dwarf)
        return;
    const char *path = debug_info_declaring_file(MOVE(origin->dwarf), origin->source);
    origin->file = path ? intern_normal_path(routines->profile, path) : origin->file;
}

static struct routine_key key_of(routine_id first, const struct origin *origin)
{
    bool is_by_symtab = !origin->is_from_dwarf && origin->namesakes > 1;
    return (struct routine_key){
        .address = origin->is_by_address ? origin->address : 0,
        .first = first,
        .file = origin->is_from_dwarf || is_by_symtab ? origin->file : 0,
        .line = origin->line,
        .ordinal = is_by_symtab && origin->siblings > 1 ? origin->ordinal : 0,
    };
}

static routine_id *slot_of(struct routines *routines, routine_id first, struct origin *origin)
{
    resolve_file(routines, origin);
    return vector_at(&routines->by_key, row_set_intern(&routines->keys, key_of(first, origin)));
}

/* True only if that is plain without reading a line table, as it is for most frames. */
static bool is_plainly_same(const struct origin *a, const struct origin *b)
{
    if (a->source || b->source)
        return a->source && b->source && a->source->unit == b->source->unit &&
               a->source->file == b->source->file && a->line == b->line;
    struct routine_key left = key_of(0, a), right = key_of(0, b);
    return memcmp(&left, &right, sizeof left) == 0;
}

static routine_id add(struct routines *routines, struct routine routine,
                      const struct origin *origin)
{
    struct routine_entry entry = {.routine = routine, .origin = *origin};
    vector_push(&routines->entries, arena_copy(&routines->arena, &entry, sizeof entry));
    return routines->entries.count;
}

static routine_id find_or_add(struct routines *routines, struct routine routine,
                              struct origin origin)
{
    routine_id *first =
        vector_at(&routines->first_by_name, row_set_intern(&routines->names, routine));
    if (!*first)
        return *first = add(routines, routine, &origin);
    struct routine_entry *entry = entry_of(routines, *first);
    if (is_plainly_same(&entry->origin, &origin))
        return *first;
    if (!entry->has_key)
        *slot_of(routines, *first, &entry->origin) = *first;
    entry->has_key = true;
    routine_id *slot = slot_of(routines, *first, &origin);
    return *slot = *slot ?: add(routines, routine, &origin);
}

routine_id routines_intern(struct routines *routines, struct routine routine,
                           const struct origin *origin)
{
    routine_id id = find_or_add(routines, routine, *origin);
    struct origin *known = &entry_of(routines, id)->origin;
    known->address = known->address ?: origin->address;
    known->symbol = known->symbol ?: origin->symbol;
    known->bare_name = known->bare_name ?: origin->bare_name;
    return id;
}

const struct routine *routines_get(const struct routines *routines, routine_id id)
{
    return &entry_of(routines, id)->routine;
}

const struct origin *routines_origin(struct routines *routines, routine_id id)
{
    struct origin *origin = &entry_of(routines, id)->origin;
    resolve_file(routines, origin);
    return origin;
}

const struct origin *routines_known_origin(const struct routines *routines, routine_id id)
{
    return &entry_of(routines, id)->origin;
}

static const char *keep_clean(struct routines *routines, const char *text)
{
    OWNED_MEMORY char *clean = text_clean(text, TEXT_FOR_TERMINAL);
    return arena_string(&routines->arena, clean, strlen(clean));
}

static char *label_without_name(const char *path, uint64_t start)
{
    const char *file = text_file_name(path);
    if (start)
        return string_format("%s+0x%" PRIx64, file, start);
    return *file == '[' ? string_copy(file) : string_format("[%s]", *file ? file : "unknown");
}

const char *routines_name(struct routines *routines, routine_id id)
{
    struct routine_entry *entry = entry_of(routines, id);
    if (entry->name)
        return entry->name;
    const struct routine *routine = &entry->routine;
    OWNED_MEMORY char *made =
        routine->name
            ? NULL
            : label_without_name(profile_text(routines->profile, routine->module), routine->start);
    return entry->name =
               keep_clean(routines, made ?: profile_text(routines->profile, routine->name));
}

void routines_show(struct routines *routines, routine_id id)
{
    struct routine_entry *entry = entry_of(routines, id);
    if (entry->is_shown || !entry->routine.name)
        return;
    routine_id *last = vector_at(&routines->last_shown_by_name, entry->routine.name);
    entry->is_shown = true;
    entry->shown_before = *last;
    *last = id;
}

const char *path_tail(const char *path, size_t depth)
{
    const char *tail = path + strlen(path);
    while (tail > path && (tail[-1] != '/' || --depth))
        tail--;
    return tail;
}

size_t path_distinct_depth(const char *path, const char *other)
{
    size_t depth = 1;
    for (size_t i = strlen(path), j = strlen(other); i && j && path[--i] == other[--j];)
        depth += path[i] == '/';
    return depth;
}

/* With so much of the file's path, and if @p has_position, with its position in that file. */
static char *format_qualifier(const struct routines *routines, const struct origin *origin,
                              size_t depth, bool has_position)
{
    const char *file = path_tail(profile_text(routines->profile, origin->file), depth);
    if (!has_position)
        return string_copy(file);
    if (origin->line)
        return string_format("%s:%" PRIu32, file, origin->line);
    if (origin->siblings > 1 && !origin->is_from_dwarf)
        return string_format("%s%s#%" PRIu32, file, *file ? " " : "", origin->ordinal);
    if (!origin->namesakes && !origin->is_from_dwarf && origin->address)
        return string_format("0x%" PRIx64, origin->address);
    return string_copy(file);
}

/* In another module, a function of the same name is as a rule another build or a stand-in. */
static bool is_rival(struct routines *routines, routine_id id, routine_id other)
{
    if (routines_get(routines, id)->module == routines_get(routines, other)->module)
        return id != other;
    const struct profile *profile = routines->profile;
    const char *file = profile_text(profile, routines_origin(routines, id)->file);
    const char *other_file = profile_text(profile, routines_origin(routines, other)->file);
    return *file && *other_file && strcmp(text_file_name(file), text_file_name(other_file)) != 0;
}

const char *routines_qualifier(struct routines *routines, routine_id id)
{
    struct routine_entry *entry = entry_of(routines, id);
    routine_id last = *vector_at(&routines->last_shown_by_name, entry->routine.name);
    if (!entry->is_shown || (last == id && !entry->shown_before))
        return "";
    if (entry->qualified_at == last)
        return entry->qualifier;
    const struct origin *origin = routines_origin(routines, id);
    const char *file = profile_text(routines->profile, origin->file);
    size_t depth = 0;
    bool has_position = !origin->file;
    for (routine_id other = last; other; other = entry_of(routines, other)->shown_before) {
        if (!is_rival(routines, id, other))
            continue;
        string_id rival = routines_origin(routines, other)->file;
        has_position |= rival == origin->file;
        size_t needed = rival == origin->file
                            ? 1
                            : path_distinct_depth(file, profile_text(routines->profile, rival));
        depth = MAX(depth, needed);
    }
    OWNED_MEMORY char *text =
        depth ? format_qualifier(routines, origin, depth, has_position) : NULL;
    entry->qualified_at = last;
    return entry->qualifier = keep_clean(routines, text ?: "");
}

const char *routines_fixed_qualifier(struct routines *routines, routine_id id)
{
    struct routine_entry *entry = entry_of(routines, id);
    if (entry->origin.namesakes < 2 && !entry->origin.is_by_address)
        return "";
    if (!entry->qualifier) {
        OWNED_MEMORY char *text =
            format_qualifier(routines, routines_origin(routines, id), 1, true);
        entry->qualifier = keep_clean(routines, text);
    }
    return entry->qualifier;
}

bool routines_fits_qualifier(struct routines *routines, routine_id id, const char *text)
{
    size_t depth = 1;
    for (const char *at = text; *at; at++)
        depth += *at == '/' && at != text;
    const struct origin *origin = routines_origin(routines, id);
    for (int has_position = 0; has_position < 2; has_position++) {
        OWNED_MEMORY char *own =
            format_qualifier(routines, origin, depth + (*text == '/'), has_position);
        if (strcmp(own, text) == 0)
            return true;
    }
    return false;
}

void routines_deinit(struct routines *routines)
{
    vector_free(&routines->entries);
    row_set_free(&routines->names);
    vector_free(&routines->first_by_name);
    row_set_free(&routines->keys);
    vector_free(&routines->by_key);
    vector_free(&routines->last_shown_by_name);
    arena_deinit(&routines->arena);
}
