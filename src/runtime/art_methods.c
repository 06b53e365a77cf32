#include "runtime/art_methods.h"

#include "process/proc_gate.h"
#include "runtime/art_stack.h"
#include "runtime/dex_file.h"

/* As ART marks compiled code that several methods share. */
#define SHARED_REMARK " [DEDUPED]"
#define UNMAPPED_MODULE "[dex in memory]"

/* An app and the platform have some 100,000 classes, in under 100 files. */
enum { MAX_CLASSES = 1 << 20, MAX_SHARERS = 128 };

struct art_dex {
    struct dex_file file; /* empty if it is none */
    char *module;         /* NULL until it is needed */
    struct map positions; /* by dex pc: the index in `found`, plus one */
    VECTOR(struct art_position) found;
};

static void destroy_dex(void *content)
{
    struct art_dex *dex = content;
    dex_file_deinit(&dex->file);
    free(dex->module);
    map_deinit(&dex->positions);
    vector_free(&dex->found);
    free(dex);
}

void art_methods_init(struct art_methods *methods, const struct runtime_process *process,
                      uint64_t descriptor)
{
    *methods = (struct art_methods){.process = process,
                                    .dex_files = {.memory = process->memory,
                                                  .arch = process->arch,
                                                  .descriptor = descriptor,
                                                  .destroy_content = destroy_dex}};
}

void art_methods_deinit(struct art_methods *methods)
{
    art_entries_deinit(&methods->dex_files);
    map_deinit(&methods->by_symbol);
}

/* Of a listed entry. */
static struct art_dex *dex_of(const struct art_methods *methods, struct art_entry *entry)
{
    struct art_dex *dex = entry->content = entry->content ?: NEW(struct art_dex);
    if (!dex->file.data.size) {
        dex_file_deinit(&dex->file);
        dex_file_init(&dex->file, methods->process->memory, entry->file);
    }
    return dex;
}

/* ART names memory as "[anon:dalvik-classes2.dex extracted in memory from /a.apk!classes2.dex]". */
static char *module_of_mapping(const char *path)
{
    static const char extracted[] = " extracted in memory from ";
    const char *origin = strstr(path, extracted);
    if (origin)
        path = origin + strlen(extracted);
    if (*path != '/' || path[1] == '/')
        return string_copy(UNMAPPED_MODULE);
    size_t length = origin ? strcspn(path, "!]") : strlen(path);
    const char *remark = strstr(path, " (deleted)");
    return string_format("%.*s", (int)(remark ? MIN(length, (size_t)(remark - path)) : length),
                         path);
}

static void note_mapping(void *context, const struct record *map)
{
    struct art_methods *methods = context;
    vector_each (entry, &methods->dex_files.listed) {
        struct art_dex *dex = (*entry)->content;
        if (dex && !dex->module && (*entry)->file - map->map.start < map->map.size)
            dex->module = module_of_mapping(record_text(map));
    }
}

/* Only mappings of code are recorded. One look at the others serves all the files. */
static const char *module_of(struct art_methods *methods, struct art_dex *dex)
{
    const struct runtime_process *process = methods->process;
    if (!dex->module && process->gate)
        proc_gate_all_maps(process->gate, process->pid, process->pid, note_mapping, methods);
    return dex->module = dex->module ?: string_copy(UNMAPPED_MODULE);
}

static managed_function_id intern(const struct art_methods *methods, const char *symbol,
                                  const char *module, const char *file)
{
    struct managed_function_name name = {
        .runtime = RUNTIME_ART, .symbol = symbol, .module = module, .file = file};
    return managed_functions_intern(methods->process->functions, &name);
}

static bool holds(const struct art_entry *entry, uint64_t dex_pc)
{
    const struct art_dex *dex = entry->content;
    return dex && dex_pc - dex->file.data.start < dex->file.data.size;
}

/* The files of a vdex or of a container share their code, and each may have a method there. */
static struct art_position read_position(struct art_methods *methods, uint64_t dex_pc,
                                         uint64_t time_ns)
{
    struct art_entry *home = NULL;
    struct dex_method method = {0}, other;
    size_t sharers = 0;
    vector_each (listed, &methods->dex_files.listed) {
        struct art_dex *dex = dex_of(methods, *listed);
        if (!holds(*listed, dex_pc) || !art_entries_held(&methods->dex_files, *listed, time_ns))
            continue;
        if (++sharers > MAX_SHARERS)
            return (struct art_position){0};
        if (!dex_file_find_method(&dex->file, dex_pc, &other))
            continue;
        other.shares_code |= home && (method.shares_code || strcmp(method.name, other.name) != 0);
        method = other;
        home = *listed;
    }
    if (!home)
        return (struct art_position){0};
    struct art_dex *dex = home->content;
    const char *module = module_of(methods, dex);
    if (!art_entries_confirm(&methods->dex_files, home))
        return (struct art_position){0};
    OWNED_MEMORY char *symbol =
        string_format("%s%s", method.name, method.shares_code ? SHARED_REMARK : "");
    struct art_position position = {.function = intern(methods, symbol, module, method.file),
                                    .line = method.shares_code ? 0 : method.line,
                                    .is_at_start = method.is_at_start};
    vector_push(&dex->found, position);
    map_set(&dex->positions, dex_pc, dex->found.count);
    return position;
}

static const struct art_position *recall(const struct art_methods *methods,
                                         const art_entry_list *entries, uint64_t dex_pc,
                                         uint64_t time_ns)
{
    vector_each (entry, entries) {
        if (!holds(*entry, dex_pc) || !art_entries_held(&methods->dex_files, *entry, time_ns))
            continue;
        const struct art_dex *dex = (*entry)->content;
        size_t number = map_get(&dex->positions, dex_pc);
        if (number)
            return &dex->found.items[number - 1];
    }
    return NULL;
}

struct art_position art_methods_find_bytecode(struct art_methods *methods, uint64_t dex_pc,
                                              uint64_t time_ns)
{
    art_entries_follow(&methods->dex_files, time_ns);
    dex_pc = art_untagged(dex_pc);
    const struct art_position *known =
        recall(methods, &methods->dex_files.listed, dex_pc, time_ns)
            ?: recall(methods, &methods->dex_files.gone, dex_pc, time_ns);
    return known ? *known : read_position(methods, dex_pc, time_ns);
}

/* NULL if none defines it, or those of several modules do. */
static struct art_entry *find_home(struct art_methods *methods, const char *class_name,
                                   char file[DEX_MAX_NAME])
{
    struct art_entry *home = NULL;
    size_t classes = 0;
    /* So that one look at the mappings names them all. */
    vector_each (listed, &methods->dex_files.listed)
        classes += dex_file_class_count(&dex_of(methods, *listed)->file);
    vector_each (listed, &methods->dex_files.listed) {
        struct art_dex *dex = (*listed)->content;
        if (classes > MAX_CLASSES || !dex_file_find_class(&dex->file, class_name, file))
            continue;
        if (home && strcmp(module_of(methods, home->content), module_of(methods, dex)) != 0)
            return NULL;
        home = *listed;
    }
    return home;
}

static managed_function_id read_function(struct art_methods *methods, const char *symbol,
                                         const char *module)
{
    struct span spelled = art_method_name(symbol);
    bool is_shared = strstr(symbol, SHARED_REMARK);
    OWNED_MEMORY char *name = string_format("%.*s%s", (int)spelled.size, spelled.bytes,
                                            is_shared && strchr(symbol, '(') ? SHARED_REMARK : "");
    const char *dot = strrchr(name, '.');
    if (!dot)
        return intern(methods, name, NULL, NULL);
    OWNED_MEMORY char *class_name = string_format("%.*s", (int)(dot - name), name);
    char file[DEX_MAX_NAME];
    struct art_entry *home = find_home(methods, class_name, file);
    const char *own_module = home ? module_of(methods, home->content) : NULL;
    return home && art_entries_confirm(&methods->dex_files, home)
               ? intern(methods, name, own_module, file)
               : intern(methods, name, module, NULL);
}

managed_function_id art_methods_find_symbol(struct art_methods *methods, const char *symbol,
                                            const char *module, uint64_t time_ns)
{
    art_entries_follow(&methods->dex_files, time_ns);
    if (methods->generation != methods->dex_files.generation)
        map_deinit(&methods->by_symbol);
    methods->generation = methods->dex_files.generation;
    struct strings *strings = &methods->process->functions->strings;
    uint64_t key = map_key(strings_intern(strings, symbol), strings_intern(strings, module));
    managed_function_id function = map_get(&methods->by_symbol, key);
    if (!function)
        map_set(&methods->by_symbol, key, function = read_function(methods, symbol, module));
    return function;
}
