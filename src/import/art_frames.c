#include "import/art_frames.h"

#include "runtime/runtimes.h"

#include <fnmatch.h>

#define SEVERAL_HOMES UINT64_MAX

static enum art_code code_by_name(const char *path)
{
    static const struct {
        const char *pattern;
        enum art_code code;
    } names[] = {{"*.dex", ART_INTERPRETED},    {"*.vdex", ART_INTERPRETED},
                 {"*.jar", ART_INTERPRETED},    {"*dalvik-*extracted in memory*", ART_INTERPRETED},
                 {"*_jit_app_cache*", ART_JIT}, {"*_jit_zygote_cache*", ART_JIT},
                 {"\\[JIT *cache]", ART_JIT},   {"*.oat", ART_AHEAD_OF_TIME},
                 {"*.odex", ART_AHEAD_OF_TIME}, {"*/libart.so", ART_ITSELF},
                 {"*/libartd.so", ART_ITSELF}};
    /* An app on the system's partition has its compiled code under such a name. */
    if (fnmatch("*/dalvik-cache/*@classes.dex", path, 0) == 0)
        return ART_AHEAD_OF_TIME;
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (fnmatch(names[i].pattern, path, 0) == 0)
            return names[i].code;
    return ART_NATIVE;
}

static enum art_code code_of(struct art_frames *art, string_id path)
{
    uint8_t *known = vector_at(&art->code_by_path, path);
    if (!*known)
        *known = code_by_name(profile_text(art->profile, path));
    return *known;
}

void art_frames_declare(struct art_frames *art, const char *path, enum art_code code)
{
    string_id id = profile_intern(art->profile, path);
    *vector_at(&art->code_by_path, id) = code;
}

static string_id method_name(struct profile *profile, const char *symbol)
{
    struct span name = art_method_name(symbol);
    return strings_intern_sized(&profile->strings, (const char *)name.bytes, name.size);
}

/* An archive is one module, however many dex files its build was split into. */
static string_id archive_of(struct profile *profile, const char *path)
{
    const char *member = strstr(path, "!/");
    return strings_intern_sized(&profile->strings, path,
                                member ? (size_t)(member - path) : strlen(path));
}

void art_frames_add_method(struct art_frames *art, const char *path, const char *symbol)
{
    if (code_of(art, profile_intern(art->profile, path)) != ART_INTERPRETED)
        return;
    string_id name = method_name(art->profile, symbol), home = archive_of(art->profile, path);
    uint64_t known = map_get(&art->homes, name);
    map_set(&art->homes, name, known && known != home ? SEVERAL_HOMES : home);
}

static string_id module_of(struct art_frames *art, enum art_code code, string_id path,
                           string_id name)
{
    uint64_t home = code == ART_INTERPRETED || !name ? 0 : map_get(&art->homes, name);
    if (home && home != SEVERAL_HOMES)
        return home;
    return code == ART_JIT ? profile_intern(art->profile, ART_JIT_MODULE)
                           : archive_of(art->profile, profile_text(art->profile, path));
}

static struct art_frame judge(struct art_frames *art, frame_id id)
{
    struct profile *profile = art->profile;
    string_id path = profile_module(profile, id)->path;
    const char *symbol = profile_text(profile, profile_function(profile, id)->symbol);
    struct art_frame frame = {.id = id, .code = code_of(art, path)};
    frame.is_jni_trampoline = frame.code != ART_NATIVE && art_is_jni_trampoline(symbol);
    if (frame.is_jni_trampoline)
        frame.code = ART_ITSELF;
    /* It keeps its address, by which the OAT file can yet name it. */
    if (frame.code == ART_AHEAD_OF_TIME && !*symbol)
        frame.code = ART_NATIVE;
    if (frame.code == ART_NATIVE || frame.code == ART_ITSELF)
        return frame;
    struct function function = {.symbol = method_name(profile, symbol)};
    struct module module = {.kind = MODULE_KIND_MANAGED + RUNTIME_ART,
                            .path = module_of(art, frame.code, path, function.symbol)};
    function.module = row_set_intern(&profile->modules, module);
    function_id method = row_set_intern(&profile->functions, function);
    frame.id = row_set_intern(&profile->frames, (struct frame){.function = method});
    return frame;
}

stack_id art_frames_shape(struct art_frames *art, stack_id stack)
{
    struct profile *profile = art->profile;
    stack_id shaped = *vector_at(&art->by_stack, stack);
    if (shaped || !stack)
        return shaped;
    art->frames.count = 0;
    for (stack_id id = stack; id; id = profile->stacks.items[id].caller)
        vector_push(&art->frames, judge(art, profile->stacks.items[id].frame));
    art_stack_hide(art->frames.items, art->frames.count);
    for (size_t i = art->frames.count; i--;) {
        struct stack node = {.caller = shaped, .frame = art->frames.items[i].id};
        if (art->frames.items[i].is_hidden) {
            struct frame row = profile->frames.items[node.frame];
            row.flags |= FRAME_INTERPRETER;
            node.frame = row_set_intern(&profile->frames, row);
        }
        shaped = profile_intern_stack(profile, node);
    }
    return art->by_stack.items[stack] = shaped;
}

void art_frames_deinit(struct art_frames *art)
{
    vector_free(&art->code_by_path);
    map_deinit(&art->homes);
    vector_free(&art->by_stack);
    vector_free(&art->frames);
}
