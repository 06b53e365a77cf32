#include "report/diff_match.h"

#include "base/text.h"

#include <inttypes.h>

#define SEVERAL_BUILDS UINT64_MAX
#define RUST_HASH_PREFIX "::h"

enum { RUST_HASH_DIGITS = 16 };

static string_id file_of(struct diff_builds *builds, const struct profile *profile, string_id path)
{
    return strings_intern(&builds->texts, text_file_name(profile_text(profile, path)));
}

void diff_builds_add(struct diff_builds *builds, const struct profile *profile)
{
    vector_each (module, &profile->modules) {
        OWNED_MEMORY char *identity = string_format(
            "%s/%" PRIx64, profile_text(profile, module->build_id), module->code_hash);
        uint64_t build = strings_intern(&builds->texts, identity);
        string_id file = file_of(builds, profile, module->path);
        uint64_t known = map_get(&builds->build_by_file, file);
        map_set(&builds->build_by_file, file, known && known != build ? SEVERAL_BUILDS : build);
    }
}

void diff_builds_deinit(struct diff_builds *builds)
{
    strings_deinit(&builds->texts);
    map_deinit(&builds->build_by_file);
}

static size_t length_without_rust_hash(const char *name)
{
    size_t length = strlen(name), tail = strlen(RUST_HASH_PREFIX) + RUST_HASH_DIGITS;
    bool has_hash =
        length > tail && text_starts_with(name + length - tail, RUST_HASH_PREFIX) &&
        strspn(name + length - RUST_HASH_DIGITS, "0123456789abcdef") == RUST_HASH_DIGITS;
    return has_hash ? length - tail : length;
}

/* Compilers number the copies and pieces that they make of a function. */
static size_t stable_length(const char *name)
{
    static const char *const marks[] = {" [clone .", ".constprop.", ".isra.",   ".part.",
                                        ".llvm.",    ".lto_priv.",  ".__uniq.", ".cold."};
    size_t length = length_without_rust_hash(name);
    if (text_ends_with(name, ".cold"))
        length = strlen(name) - strlen(".cold");
    for (size_t i = 0; i < ARRAY_COUNT(marks); i++) {
        const char *mark = strstr(name, marks[i]);
        if (!mark)
            continue;
        /* In Java and Go, dots separate names. */
        char next = mark[strlen(marks[i])];
        if (*mark == ' ' || (next >= '0' && next <= '9'))
            length = MIN(length, (size_t)(mark - name));
    }
    return length ? length : strlen(name);
}

void diff_put_name(struct diff_builds *builds, const struct call_paths *paths,
                   struct path_step step, struct buffer *out)
{
    if (step.kind == STEP_CUT) {
        call_paths_put_label(paths, step, out);
        return;
    }
    const struct routine *routine = names_routine(paths->names, step.value);
    string_id file = file_of(builds, paths->profile, routine->module);
    /* An address means the same function only in the same build. */
    if (!routine->name && routine->start &&
        map_get(&builds->build_by_file, file) == SEVERAL_BUILDS) {
        buffer_put_text(out, "[");
        text_put_clean(out, strings_get(&builds->texts, file), TEXT_FOR_TERMINAL);
        buffer_put_text(out, "]");
        return;
    }
    const char *label = names_label(paths->names, step.value);
    buffer_put(out, label, routine->name ? stable_length(label) : strlen(label));
}
