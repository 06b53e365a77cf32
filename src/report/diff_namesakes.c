#include "report/diff_namesakes.h"

#include "base/text.h"

#include <inttypes.h>

/* Functions that nothing has told apart yet. */
struct group {
    struct diff_function *items;
    size_t count;
    struct strings *texts;
};

/* Where a function is in one build. */
struct position {
    const char *path;
    uint64_t number, serial;
};

enum position_kind { BY_ORDINAL, BY_LINE, BY_ADDRESS };

typedef VECTOR(struct position) position_list;

static void qualify(const struct group *group, struct diff_function *function, const char *text)
{
    const char *known = strings_get(group->texts, function->qualifier);
    OWNED_MEMORY char *joined = string_format("%s%s%s", known, *known && *text ? ": " : "", text);
    function->qualifier = strings_intern(group->texts, joined);
}

static int compare_qualifiers(const void *left, const void *right)
{
    const struct diff_function *a = left, *b = right;
    return COMPARE(a->qualifier, b->qualifier) ?: COMPARE(a->build, b->build);
}

/* Apply @p step to each set with one qualifier. It gets them in the order of their builds. */
static void refine(struct group all, void (*step)(const struct group *))
{
    qsort(all.items, all.count, sizeof *all.items, compare_qualifiers);
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        while (end < all.count && all.items[end].qualifier == all.items[first].qualifier)
            end++;
        step(&(struct group){.items = all.items + first, .count = end - first, .texts = all.texts});
    }
}

/* Whether one @p key comes with a second value, which is what makes a clash. */
static bool has_other_value(struct map *values, uint64_t key, uint32_t value)
{
    uint64_t known = map_get(values, key);
    map_set(values, key, value + UINT64_C(1));
    return known && known != value + UINT64_C(1);
}

/* Without a clash, a function may have moved to another module, or to another file. */
static void split_by_module(const struct group *group)
{
    SCOPED(map) struct map modules = {0};
    bool clashes = false;
    vector_each (function, group)
        clashes |= has_other_value(&modules, function->profile, function->module);
    vector_each (function, group)
        qualify(group, function, clashes ? strings_get(group->texts, function->module) : "");
}

static bool is_unknown(const struct diff_function *function)
{
    return !function->origin.namesakes && !function->origin.is_from_dwarf;
}

static const char *path_of(const struct group *group, const struct diff_function *function)
{
    return strings_get(group->texts, function->file);
}

static void split_by_file(const struct group *group)
{
    SCOPED(map) struct map by_build = {0}, in_all = {0};
    bool clashes = false, differs = false;
    vector_each (function, group) {
        if (is_unknown(function))
            return;
        string_id file = strings_intern(group->texts, text_file_name(path_of(group, function)));
        clashes |= has_other_value(&by_build, function->build, file);
        clashes |= function->origin.namesakes > 1;
        differs |= has_other_value(&in_all, 0, file);
    }
    vector_each (function, group)
        qualify(group, function,
                clashes && differs ? text_file_name(path_of(group, function)) : "");
}

static enum position_kind best_kind(const struct group *group)
{
    bool has_ordinals = true, has_unknown = false, has_rivals = false;
    SCOPED(map) struct map files = {0};
    vector_each (function, group) {
        const struct origin *origin = &function->origin;
        /* By DWARF, a header's function is one, however many copies the symbols count. */
        has_ordinals &= origin->siblings > 1 && origin->siblings == group->items->origin.siblings &&
                        (!origin->is_from_dwarf || origin->line);
        /* Across files, ordinals follow the link order. */
        has_ordinals &= !has_other_value(&files, function->build, function->file);
        has_unknown |= is_unknown(function);
        has_rivals |= origin->is_by_address || origin->namesakes > 1 || function->serial;
    }
    return has_ordinals ? BY_ORDINAL : has_unknown && has_rivals ? BY_ADDRESS : BY_LINE;
}

static struct position position_of(const struct group *group, const struct diff_function *function,
                                   enum position_kind kind)
{
    const struct origin *origin = &function->origin;
    if (kind == BY_ADDRESS)
        return (struct position){.path = "", .number = origin->address, .serial = function->serial};
    return (struct position){.path = path_of(group, function),
                             .number = origin->is_from_dwarf  ? origin->line
                                       : origin->siblings > 1 ? origin->ordinal
                                                              : 0};
}

static int compare_positions(const void *left, const void *right)
{
    const struct position *a = left, *b = right;
    return strcmp(a->path, b->path) ?: COMPARE(a->number, b->number) ?: COMPARE(a->serial, b->serial);
}

/* The distinct positions, in order, in the build of the function at @p at, which moves past it. */
static position_list take_build(const struct group *group, size_t *at, enum position_kind kind)
{
    position_list positions = {0};
    for (string_id build = group->items[*at].build;
         *at < group->count && group->items[*at].build == build; ++*at)
        vector_push(&positions, position_of(group, &group->items[*at], kind));
    vector_sort(&positions, compare_positions);
    size_t kept = 0;
    vector_each (position, &positions)
        if (!kept || compare_positions(&positions.items[kept - 1], position) != 0)
            positions.items[kept++] = *position;
    positions.count = kept;
    return positions;
}

static const struct position *find(const position_list *positions, struct position position)
{
    return bsearch(&position, positions->items, positions->count, sizeof position,
                   compare_positions);
}

/* Each function's index in @p fullest: the same position, or else the same rank. Or NULL. */
static size_t *match_positions(const struct group *group, const position_list *fullest,
                               enum position_kind kind)
{
    OWNED_MEMORY size_t *indexes = memory_new(group->count, sizeof *indexes);
    for (size_t first = 0, end = 0; first < group->count; first = end) {
        OWNED_VECTOR position_list own = take_build(group, &end, kind);
        const position_list *list = own.count == fullest->count ? &own : fullest;
        for (size_t i = first; i < end; i++) {
            struct position position = position_of(group, &group->items[i], kind);
            const struct position *found = find(list, position), *same = find(fullest, position);
            if (!found)
                return NULL;
            indexes[i] = found - list->items;
            /* As many were sampled in both builds, but not the same ones. */
            if (same && same != &fullest->items[indexes[i]])
                return NULL;
        }
    }
    return MOVE(indexes);
}

/* The qualifier ends in the file's name already if other files have a namesake. */
static void add_qualifier(const struct group *group, struct diff_function *function,
                          const char *path, const char *suffix)
{
    const char *known = strings_get(group->texts, function->qualifier),
               *file = text_file_name(path);
    size_t kept = strlen(known);
    if (*file && text_ends_with(known, file))
        kept -= MIN(kept, strlen(file) + strlen(": "));
    function->qualifier = strings_intern_sized(group->texts, known, kept);
    OWNED_MEMORY char *text = string_format("%s%s", path, suffix + (!*path && *suffix == ' '));
    qualify(group, function, text);
}

static void add_position(const struct group *group, struct diff_function *function,
                         const position_list *all, size_t index, enum position_kind kind)
{
    struct position own = all->items[index];
    size_t depth = 1;
    bool shares_file = false;
    vector_each (other, all) {
        bool is_same_file = strcmp(other->path, own.path) == 0;
        shares_file |= is_same_file && other != &all->items[index];
        if (!is_same_file)
            depth = MAX(depth, path_distinct_depth(own.path, other->path));
    }
    bool has_line = kind == BY_LINE && function->origin.is_from_dwarf;
    OWNED_MEMORY char *suffix = !shares_file ? string_copy("")
                                : has_line   ? string_format(":%" PRIu64, own.number)
                                : kind == BY_ADDRESS && own.number
                                    ? string_format("0x%" PRIx64, own.number)
                                    : string_format(" #%zu", index + 1);
    add_qualifier(group, function, path_tail(own.path, depth), suffix);
}

/* Once a sibling is added or removed, an ordinal may mean another function. */
static bool has_stale_ordinals(const struct group *group)
{
    SCOPED(map) struct map siblings = {0};
    vector_each (function, group)
        if (!function->origin.is_from_dwarf && function->origin.siblings &&
            has_other_value(&siblings, function->file, function->origin.siblings))
            return true;
    return false;
}

static void split_by_position(const struct group *group)
{
    if (has_stale_ordinals(group))
        return;
    enum position_kind kind = best_kind(group);
    if (kind == BY_ORDINAL) {
        vector_each (function, group) {
            OWNED_MEMORY char *suffix = string_format(" #%" PRIu32, function->origin.ordinal);
            add_qualifier(group, function, text_file_name(path_of(group, function)), suffix);
        }
        return;
    }
    OWNED_VECTOR position_list fullest = {0};
    for (size_t at = 0; at < group->count;) {
        position_list own = take_build(group, &at, kind);
        free(own.count >= fullest.count ? fullest.items : own.items);
        fullest = own.count >= fullest.count ? own : fullest;
    }
    OWNED_MEMORY size_t *indexes =
        fullest.count > 1 ? match_positions(group, &fullest, kind) : NULL;
    for (size_t i = 0; indexes && i < group->count; i++)
        add_position(group, &group->items[i], &fullest, indexes[i], kind);
}

void diff_pair_namesakes(struct diff_function *functions, size_t count, struct strings *texts)
{
    struct group all = {.items = functions, .count = count, .texts = texts};
    refine(all, split_by_module);
    refine(all, split_by_file);
    refine(all, split_by_position);
    bool differ = false;
    vector_each (function, &all)
        differ |= function->qualifier != functions->qualifier;
    vector_each (function, &all)
        function->qualifier = differ ? function->qualifier : 0;
}
