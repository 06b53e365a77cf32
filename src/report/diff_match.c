#include "report/diff_match.h"

#include "base/sort.h"
#include "base/text.h"
#include "elf/symbol_name.h"
#include "report/diff_namesakes.h"

#include <inttypes.h>

#define SEVERAL_BUILDS UINT64_MAX
#define RUST_HASH_PREFIX "::h"

enum { RUST_HASH_DIGITS = 16 };

struct diff_profile {
    const struct names *names;
    size_t first_function; /* that of its routine 1 */
};

static size_t length_without_rust_hash(const char *name)
{
    size_t length = strlen(name), tail = strlen(RUST_HASH_PREFIX) + RUST_HASH_DIGITS;
    bool has_hash =
        length > tail && text_starts_with(name + length - tail, RUST_HASH_PREFIX) &&
        strspn(name + length - RUST_HASH_DIGITS, "0123456789abcdef") == RUST_HASH_DIGITS;
    return has_hash ? length - tail : length;
}

static size_t stable_length(const char *name)
{
    const char *clone = strstr(name, " [clone .");
    size_t length = MIN(length_without_rust_hash(name), symbol_stem_length(name));
    return clone && clone != name ? MIN(length, (size_t)(clone - name)) : length;
}

static string_id alias_of(struct diff_builds *builds, const struct names *names, string_id path)
{
    return strings_intern(&builds->texts, names_module_alias(names, path));
}

/* Returns the build of each path. */
static struct map add_modules(struct diff_builds *builds, const struct profile *profile,
                              const struct names *names)
{
    struct map build_by_path = {0};
    SCOPED(map) struct map is_counted = {0};
    vector_each (module, &profile->modules) {
        OWNED_MEMORY char *identity = string_format(
            "%s/%" PRIx64, profile_text(profile, module->build_id), module->code_hash);
        uint64_t build = strings_intern(&builds->texts, identity);
        string_id alias = alias_of(builds, names, module->path);
        uint64_t known = map_get(&builds->build_by_module, alias);
        map_set(&builds->build_by_module, alias, known && known != build ? SEVERAL_BUILDS : build);
        map_set(&build_by_path, module->path, build);
        if (!map_get(&is_counted, alias))
            map_set(&builds->profiles_by_module, alias,
                    map_get(&builds->profiles_by_module, alias) + 1);
        map_set(&is_counted, alias, true);
    }
    return build_by_path;
}

static const struct diff_profile *profile_of(const struct diff_builds *builds,
                                             const struct names *names)
{
    vector_each (profile, &builds->profiles)
        if (profile->names == names)
            return profile;
    return NULL;
}

void diff_builds_add(struct diff_builds *builds, const struct profile *profile, struct names *names)
{
    if (profile_of(builds, names))
        return;
    vector_push(&builds->profiles,
                (struct diff_profile){.names = names, .first_function = builds->functions.count});
    SCOPED(map) struct map build_by_path = add_modules(builds, profile, names);
    for (routine_id id = 1, last = names_complete(names); id <= last; id++) {
        const struct routine *routine = names_routine(names, id);
        const char *name = routine->name ? names_plain_label(names, id) : "";
        const struct origin *origin = names_origin(names, id);
        size_t length = origin->is_go ? strlen(name) : stable_length(name);
        vector_push(&builds->functions,
                    (struct diff_function){
                        .symbol = strings_intern_sized(&builds->texts, name, length),
                        .id = builds->functions.count,
                        .profile = builds->profiles.count,
                        .module = alias_of(builds, names, routine->module),
                        .build = map_get(&build_by_path, routine->module),
                        .file = strings_intern(&builds->texts, profile_text(profile, origin->file)),
                        .origin = *origin,
                        .serial = symbol_serial(name),
                    });
    }
}

static void name_function(struct diff_builds *builds, const struct diff_function *function)
{
    string_id name = function->symbol;
    if (function->qualifier) {
        OWNED_MEMORY char *qualifier =
            text_clean(strings_get(&builds->texts, function->qualifier), TEXT_FOR_TERMINAL);
        OWNED_MEMORY char *text =
            string_format("%s (%s)", strings_get(&builds->texts, function->symbol), qualifier);
        name = strings_intern(&builds->texts, text);
        map_set(&builds->symbols_by_name, name, function->symbol);
    }
    *vector_at(&builds->names, function->id) = name;
}

static void pair_functions(struct diff_builds *builds)
{
    struct diff_function *all = builds->functions.items;
    size_t count = builds->functions.count;
    vector_each (function, &builds->functions)
        if (map_get(&builds->profiles_by_module, function->module) != builds->profiles.count)
            function->module = 0;
    sort_by_leading_key(all, count, sizeof *all);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && all[end].symbol == all[first].symbol)
            end++;
        if (all[first].symbol)
            diff_pair_namesakes(all + first, end - first, &builds->texts);
    }
    vector_each (function, &builds->functions)
        name_function(builds, function);
}

/* An address means the same function only in the same build. */
static void put_unnamed(struct diff_builds *builds, const struct call_paths *paths, routine_id id,
                        struct buffer *out)
{
    const struct routine *routine = names_routine(paths->names, id);
    string_id alias = alias_of(builds, paths->names, routine->module);
    OWNED_MEMORY char *file = text_clean(strings_get(&builds->texts, alias), TEXT_FOR_TERMINAL);
    if (routine->start && map_get(&builds->build_by_module, alias) != SEVERAL_BUILDS)
        buffer_put_format(out, "%s+0x%" PRIx64, file, routine->start);
    else
        buffer_put_format(out, *file == '[' ? "%s" : "[%s]", *file ? file : "unknown");
}

void diff_put_name(struct diff_builds *builds, const struct call_paths *paths,
                   struct path_step step, struct buffer *out)
{
    if (step.kind == STEP_MARKER) {
        call_paths_put_label(paths, step, out);
    } else if (!names_routine(paths->names, step.value)->name) {
        put_unnamed(builds, paths, step.value, out);
    } else {
        if (!builds->names.count)
            pair_functions(builds);
        size_t function = profile_of(builds, paths->names)->first_function + step.value - 1;
        buffer_put_text(out, strings_get(&builds->texts, builds->names.items[function]));
    }
}

size_t diff_symbol_length(struct diff_builds *builds, const char *name)
{
    string_id symbol = map_get(&builds->symbols_by_name, strings_intern(&builds->texts, name));
    return strlen(symbol ? strings_get(&builds->texts, symbol) : name);
}

void diff_builds_deinit(struct diff_builds *builds)
{
    strings_deinit(&builds->texts);
    map_deinit(&builds->build_by_module);
    map_deinit(&builds->profiles_by_module);
    vector_free(&builds->profiles);
    vector_free(&builds->functions);
    vector_free(&builds->names);
    map_deinit(&builds->symbols_by_name);
}
