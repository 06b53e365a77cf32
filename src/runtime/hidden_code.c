#include "runtime/hidden_code.h"

#include "base/cursor.h"
#include "base/text.h"
#include "profile/format.h"
#include "profile/parallel.h"
#include "unwind/art_code.h"

#include <stdio.h>

/* Below this part of the samples, a search for more names would not change what is said. */
enum { MIN_UNNAMED_PERCENT = 5 };

struct module_verdict {
    enum runtime_id runtime;
    bool is_all_runtime; /* and not a program that only embeds it */
    uint64_t unnamed;
};

struct survey {
    const struct hidden_code_source *source;
    const struct profile *profile;
    struct map late_names;
    VECTOR(struct module_verdict) modules;
    struct map runtimes_by_pid;
    enum runtime_id only_runtime;      /* of the only process */
    bool names_scripts[RUNTIME_COUNT]; /* its interpreted functions have frames of their own */
    bool was_read[RUNTIME_COUNT];      /* its samples without a script's frame are its own work */
};

static void survey_deinit(struct survey *survey)
{
    map_deinit(&survey->late_names);
    vector_free(&survey->modules);
    map_deinit(&survey->runtimes_by_pid);
}

static const char *file_name_of(const struct profile *profile, module_id module)
{
    return text_file_name(profile_text(profile, profile->modules.items[module].path));
}

static const char *symbol_of(const struct survey *survey, const struct function *function)
{
    const char *text = profile_text(survey->profile, function->symbol);
    if (*text != *LATE_NAME_PREFIX || strspn(text + 1, "0123456789abcdef") < LATE_KEY_DIGITS)
        return text;
    char key[LATE_KEY_DIGITS + 1] = "";
    memcpy(key, text + 1, LATE_KEY_DIGITS);
    const char *late = map_get_pointer(&survey->late_names, strtoull(key, NULL, 16));
    return late ?: text + 1 + LATE_KEY_DIGITS;
}

static void index_late_names(struct survey *survey)
{
    for (struct cursor names = cursor_over(survey->source->late_names); names.left;) {
        uint64_t key = cursor_uleb(&names);
        map_set_pointer(&survey->late_names, key, cursor_string(&names));
    }
}

static void judge_function(struct survey *survey, const struct function *function)
{
    const struct profile *profile = survey->profile;
    const struct module *module = &profile->modules.items[function->module];
    struct module_verdict *verdict = &survey->modules.items[function->module];
    if (module_runtime(module) < RUNTIME_COUNT)
        survey->was_read[module_runtime(module)] = true;
    if (!function->symbol || verdict->runtime || module->kind == BINARY_KERNEL ||
        module_runtime(module))
        return;
    const char *symbol = symbol_of(survey, function);
    for (enum runtime_id id = 1; id < RUNTIME_COUNT; id++) {
        const struct runtime *runtime = runtime_get(id);
        if (module_is_generated(module)) {
            survey->names_scripts[id] |= runtime_matches(runtime->script_symbols, symbol);
        } else if (runtime_matches(runtime->symbols, symbol)) {
            verdict->runtime = id;
            verdict->is_all_runtime =
                runtime_matches(runtime->programs, file_name_of(profile, function->module));
        }
    }
}

static void find_runtimes(struct survey *survey)
{
    const struct profile *profile = survey->profile;
    for (module_id module = 0; module < profile->modules.count; module++) {
        struct module_verdict *verdict = vector_at(&survey->modules, module);
        for (enum runtime_id id = 1; id < RUNTIME_COUNT; id++)
            if (runtime_matches(runtime_get(id)->libraries, file_name_of(profile, module)))
                *verdict = (struct module_verdict){.runtime = id, .is_all_runtime = true};
    }
    vector_each (function, &profile->functions)
        judge_function(survey, function);
}

/* Whether any generated code in a process with this runtime may be its work. ART names its own. */
static bool generates_code(const struct survey *survey, enum runtime_id id)
{
    return id && id != RUNTIME_ART && (runtime_get(id)->names_remedy || survey->names_scripts[id]);
}

/* A process that has several such runtimes gets RUNTIME_COUNT. */
static enum runtime_id merge(enum runtime_id known, enum runtime_id found)
{
    return known && known != found ? RUNTIME_COUNT : found;
}

static void find_processes(struct survey *survey)
{
    const struct profile *profile = survey->profile;
    const struct summary *summary = survey->source->summary;
    vector_each (verdict, &survey->modules)
        if (summary->pids.count == 1 && generates_code(survey, verdict->runtime))
            survey->only_runtime = merge(survey->only_runtime, verdict->runtime);
    for (frame_id frame = 1; frame < summary->by_frame.count; frame++) {
        thread_id thread = summary->by_frame.items[frame].thread;
        enum runtime_id id =
            survey->modules.items[profile_function(profile, frame)->module].runtime;
        if (!thread || !generates_code(survey, id))
            continue;
        uint32_t pid = profile->threads.items[thread].pid;
        map_set(&survey->runtimes_by_pid, pid, merge(map_get(&survey->runtimes_by_pid, pid), id));
    }
}

static enum runtime_id runtime_of_thread(const struct survey *survey, thread_id id)
{
    const struct thread *thread = &survey->profile->threads.items[id];
    enum runtime_id found =
        map_get(&survey->runtimes_by_pid, (uint32_t)thread->pid) ?: survey->only_runtime;
    if (found)
        return found == RUNTIME_COUNT ? RUNTIME_UNKNOWN : found;
    const char *name = profile_text(survey->profile, thread->process_name);
    vector_each (verdict, &survey->modules)
        if (generates_code(survey, verdict->runtime) &&
            runtime_matches(runtime_get(verdict->runtime)->programs, name))
            return verdict->runtime;
    return RUNTIME_UNKNOWN;
}

static bool interprets(const struct module_verdict *verdict, const char *symbol)
{
    const struct runtime *runtime = runtime_get(verdict->runtime);
    if (runtime->interpreter_symbols)
        return runtime_matches(runtime->interpreter_symbols, symbol);
    return verdict->is_all_runtime || runtime_matches(runtime->symbols, symbol);
}

/* Count a frame's samples. If it has no name, returns the total that they are still to go to. */
static uint64_t *add_frame(struct survey *survey, struct hidden_code *code, frame_id frame)
{
    const struct frame_samples *counts = &survey->source->summary->by_frame.items[frame];
    const struct function *function = profile_function(survey->profile, frame);
    const struct module *module = profile_module(survey->profile, frame);
    struct module_verdict *verdict = &survey->modules.items[function->module];
    const char *symbol = symbol_of(survey, function);
    code->samples += counts->leaf;
    if (module_runtime(module))
        return NULL;
    if (module_is_generated(module)) {
        enum runtime_id id = art_code_has_path(profile_text(survey->profile, module->path))
                                 ? RUNTIME_ART
                                 : runtime_of_thread(survey, counts->thread);
        const struct runtime *runtime = runtime_get(id);
        code->by_runtime[id].cut += counts->cut;
        if (runtime_matches(runtime->interpreter_symbols, symbol))
            code->by_runtime[id].interpreted += counts->leaf - counts->called;
        return *symbol ? NULL : &code->by_runtime[runtime->names_remedy ? id : 0].unnamed;
    }
    if (verdict->runtime && interprets(verdict, symbol)) {
        if (!survey->names_scripts[verdict->runtime] && !survey->was_read[verdict->runtime])
            code->by_runtime[verdict->runtime].interpreted += counts->leaf - counts->called;
        return NULL;
    }
    if (*symbol || survey->profile->frames.items[frame].flags & FRAME_INTERPRETER)
        return NULL;
    if (module->kind == BINARY_KERNEL)
        return &code->unnamed_in_kernel;
    /* The recorder cannot tell a parallel runtime's spinning, which readers name, from its work. */
    if (!survey->source->names && parallel_runtime_of(profile_text(survey->profile, module->path)))
        return NULL;
    return module->kind == BINARY_FILE ? &verdict->unnamed : NULL;
}

static void add_managed_frame(const struct profile *profile, struct hidden_code *code,
                              frame_id frame, uint64_t samples)
{
    uint32_t id = module_runtime(profile_module(profile, frame));
    struct runtime_samples *counts = &code->by_runtime[id < RUNTIME_COUNT ? id : RUNTIME_UNKNOWN];
    if (!profile_function(profile, frame)->symbol)
        counts->in_doubt += samples;
    else if (profile->frames.items[frame].flags & FRAME_INEXACT)
        counts->inexact += samples;
}

static bool has_name(struct names *names, frame_id frame)
{
    const struct locations *locations = names_of(names, frame);
    return names_routine(names, locations->items[locations->count - 1].routine)->name;
}

struct unnamed_frame {
    frame_id frame;
    uint64_t samples, *total;
};

static void add_frames(struct survey *survey, struct hidden_code *code)
{
    const struct summary *summary = survey->source->summary;
    OWNED_VECTOR VECTOR(struct unnamed_frame) unnamed = {0};
    uint64_t unnamed_samples = 0;
    for (frame_id frame = 1; frame < summary->by_frame.count; frame++) {
        const struct frame_samples *counts = &summary->by_frame.items[frame];
        if (counts->managed)
            add_managed_frame(survey->profile, code, frame, counts->managed);
        uint64_t *total = counts->leaf || counts->cut ? add_frame(survey, code, frame) : NULL;
        if (!total || !counts->leaf)
            continue;
        vector_push(&unnamed, (struct unnamed_frame){
                                  .frame = frame, .samples = counts->leaf, .total = total});
        unnamed_samples += counts->leaf;
    }
    struct names *names = 100.0 * unnamed_samples >= MIN_UNNAMED_PERCENT * (double)code->samples
                              ? survey->source->names
                              : NULL;
    vector_each (leaf, &unnamed)
        if (!names || !has_name(names, leaf->frame))
            *leaf->total += leaf->samples;
}

void hidden_code_add(struct hidden_code *code, const struct hidden_code_source *source)
{
    SCOPED(survey) struct survey survey = {.source = source, .profile = source->profile};
    index_late_names(&survey);
    find_runtimes(&survey);
    find_processes(&survey);
    add_frames(&survey, code);
    for (module_id module = 0; module < survey.modules.count; module++) {
        uint64_t samples = survey.modules.items[module].unnamed;
        code->unnamed_in_files += samples;
        if (samples <= code->most_in_one_file)
            continue;
        code->most_in_one_file = samples;
        snprintf(code->file_name, sizeof code->file_name, "%s",
                 file_name_of(source->profile, module));
    }
}

struct hidden_code hidden_code_find(const struct profile *profile, const struct summary *summary,
                                    struct names *names)
{
    struct hidden_code code = {0};
    hidden_code_add(&code, &(struct hidden_code_source){
                               .profile = profile, .summary = summary, .names = names});
    return code;
}
