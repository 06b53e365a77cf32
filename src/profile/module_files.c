#include "profile/module_files.h"

#include "base/text.h"
#include "binary/download.h"

#include <xxhash.h>

static void note_error(struct profile *profile, struct error *error)
{
    if (error)
        profile_add_note(profile, "symbols", error->message);
    error_destroy(error);
}

void note_mismatch(struct profile *profile, const char *path, const struct build_id *sampled)
{
    char hex[BUILD_ID_TEXT_SIZE];
    build_id_format(sampled, hex);
    OWNED_MEMORY char *text =
        string_format("mismatch: the %s at hand is not the build that was sampled%s%s%s, and was "
                      "not used",
                      path, *hex ? " (build id " : "", hex, *hex ? ")" : "");
    profile_add_note(profile, "mismatch", text);
}

struct function function_of_symbol(struct profile *profile, module_id module, struct binary *binary,
                                   const struct symbol *symbol)
{
    struct symbol_origin origin = binary_symbol_origin(binary, symbol->name, symbol->address);
    struct function function = {.start = symbol->address,
                                .module = module,
                                .ordinal = origin.ordinal,
                                .siblings = origin.siblings,
                                .namesakes = origin.namesakes};
    function.symbol =
        strings_intern_sized(&profile->strings, symbol->name, binary_name_length(symbol->name));
    function.file = profile_intern(profile, origin.file);
    return function;
}

static struct file_search search_of(const struct name_settings *settings)
{
    return (struct file_search){.symfs = settings->symfs,
                                .downloads =
                                    settings->no_download ? DOWNLOAD_NOTHING : DOWNLOAD_ALL};
}

static void begin(struct module_files *files)
{
    struct file_search search = search_of(files->settings);
    files->store = binary_store_create(&(struct binary_store_settings){
        .symfs = search.symfs, .downloads = search.downloads, .needs_proof = true});
    if (search.symfs && access(search.symfs, X_OK) < 0)
        note_error(files->profile, error_errno("cannot use --symfs %s", search.symfs));
    if (search.downloads && download_obstacle())
        profile_add_note(files->profile, "symbols", download_obstacle());
}

static struct binary *find_binary(struct module_files *files, module_id id,
                                  struct build_id build_id)
{
    const struct module *module = &files->profile->modules.items[id];
    const char *path = profile_text(files->profile, module->path);
    struct span attached = profile_attachment(files->profile, id);
    if (attached.size)
        return binary_store_adopt(files->store, path, BINARY_VDSO, image_from_bytes(attached));
    /* A file that a recording does not identify is taken only from the symfs, at the user's word.
     */
    struct binary *binary = binary_store_find(
        files->store,
        &(struct binary_query){.path = path, .build_id = build_id, .code_hash = module->code_hash});
    binary->is_named_by_debug_file = !binary->image && binary_debug_image(binary);
    if (binary_image(binary) || binary->is_named_by_debug_file)
        return binary;
    if (binary->problem == BINARY_MISMATCH && module->kind == BINARY_FILE)
        note_mismatch(files->profile, path, &build_id);
    return NULL;
}

static struct error *read_table(struct module_files *files, const char *path, struct kallsyms **out)
{
    SCOPED(mapped_file) struct mapped_file file = {0};
    TRY(mapped_file_open(&file, path));
    struct kallsyms *table = NEW(struct kallsyms);
    vector_push(&files->tables, table);
    kallsyms_init_text(table, file.span);
    if (!table->symbols.sorted.count)
        return error_new("%s has no kernel addresses; copy /proc/kallsyms as root", path);
    *out = table;
    return NULL;
}

static struct kallsyms *find_table(struct module_files *files, const struct build_id *id)
{
    if (files->settings->kallsyms) {
        if (!files->tables.count)
            note_error(files->profile,
                       read_table(files, files->settings->kallsyms, &files->given_table));
        return files->given_table;
    }
    struct file_search search = search_of(files->settings);
    SCOPED(search_paths) struct search_paths candidates = {0};
    search_paths_add_perf_cache(&candidates, &search, id, "kallsyms");
    if (search.symfs)
        vector_push(&candidates, string_format("%s/kallsyms", search.symfs));
    struct kallsyms *table = NULL;
    vector_each (path, &candidates)
        if (!error_discard(read_table(files, *path, &table)))
            break;
    return table;
}

static struct image *open_given_vmlinux(struct module_files *files, const struct build_id *id)
{
    OWNED(image) struct image *image = NULL;
    note_error(files->profile, image_open(files->settings->vmlinux, &image));
    if (!image || !id->size || build_id_matches(&image->build_id, id))
        return MOVE(image);
    note_mismatch(files->profile, files->settings->vmlinux, id);
    return NULL;
}

static struct image *find_vmlinux(struct module_files *files, const struct build_id *id)
{
    static const char *const formats[] = {"/vmlinux", "/usr/lib/debug/boot/vmlinux-%s",
                                          "/usr/lib/debug/lib/modules/%s/vmlinux",
                                          "/lib/modules/%s/build/vmlinux", "/boot/vmlinux-%s"};
    const char *release = profile_property(files->profile, "kernel");
    struct file_search search = binary_store_search(files->store);
    SCOPED(search_paths) struct search_paths candidates = {0};
    search_paths_add_simpleperf(&candidates, &search, id, KERNEL_NAME);
    search_paths_add_build_id(&candidates, &search, id, ".debug");
    for (size_t i = 0; i < ARRAY_COUNT(formats); i++) {
        OWNED_MEMORY char *path = string_format(formats[i], release ? release : "");
        search_paths_add_rooted(&candidates, &search, path);
    }
    search_paths_add_perf_cache(&candidates, &search, id, "elf");
    search_paths_add_indexed(&candidates, &search, id);
    struct image *image = NULL;
    vector_each (path, &candidates)
        if ((image = image_open_build(*path, id)))
            break;
    return image;
}

static struct kernel_start start_of(struct binary *vmlinux)
{
    struct kernel_start start = {0};
    vector_each (symbol, &binary_symbols(vmlinux)->sorted) {
        if (strcmp(symbol->name, "_text") == 0)
            start.text = symbol->address;
        else if (strcmp(symbol->name, "_stext") == 0)
            start.stext = symbol->address;
    }
    return start;
}

static void add_vmlinux(struct module_files *files, const struct module *module,
                        const struct build_id *id, struct module_file *file)
{
    struct image *image =
        files->settings->vmlinux ? open_given_vmlinux(files, id) : find_vmlinux(files, id);
    struct binary *binary = binary_store_adopt(files->store, KERNEL_NAME, BINARY_KERNEL, image);
    if (!binary)
        return;
    struct kernel_start start = start_of(binary);
    if (module->text_start && (start.text || start.stext)) {
        file->binary = binary;
        file->image_shift = kernel_shift(start, module->text_start);
    } else if (files->settings->vmlinux) {
        note_error(files->profile,
                   error_new("%s was not used: %s", files->settings->vmlinux,
                             module->text_start
                                 ? "it has no symbol _text"
                                 : "the recording does not say where the kernel was"));
    }
}

static bool is_core(const struct profile *profile, const struct module *module)
{
    return strcmp(profile_text(profile, module->path), KERNEL_NAME) == 0;
}

static const struct module *core_of(const struct profile *profile, const struct module *module)
{
    const struct module *core = module;
    for (const struct module *other = profile->modules.items;
         !is_core(profile, core) && other < profile->modules.items + profile->modules.count;
         other++)
        core = is_core(profile, other) ? other : core;
    return core;
}

void module_files_seek_kallsyms(struct module_files *files, module_id id)
{
    struct module_file *file = &files->by_module.items[id];
    const struct module *module = &files->profile->modules.items[id];
    if (module->kind != BINARY_KERNEL || file->has_sought_kallsyms)
        return;
    file->has_sought_kallsyms = true;
    const struct module *core = core_of(files->profile, module);
    struct build_id build_id = build_id_parse(profile_text(files->profile, core->build_id));
    file->kallsyms = find_table(files, &build_id);
    if (file->kallsyms)
        file->kallsyms_shift = kernel_shift(file->kallsyms->start, core->text_start);
}

const struct module_file *module_files_find(struct module_files *files, module_id id)
{
    struct module_file *file = vector_at(&files->by_module, id);
    if (file->is_sought)
        return file;
    if (!files->store)
        begin(files);
    const struct module *module = &files->profile->modules.items[id];
    struct build_id build_id = build_id_parse(profile_text(files->profile, module->build_id));
    if (module->kind == BINARY_KERNEL && is_core(files->profile, module))
        add_vmlinux(files, module, &build_id, file);
    else if (module->kind == BINARY_FILE || module->kind == BINARY_VDSO)
        file->binary = find_binary(files, id, build_id);
    file->is_sought = true;
    return file;
}

bool module_file_address(const struct module_file *file, const struct module *module,
                         uint64_t *address)
{
    if (!file->binary)
        return false;
    *address += file->image_shift;
    if (!(module->flags & MODULE_FILE_OFFSETS))
        return true;
    /* Of debug files, only those of eu-strip still say where the code was in the file. */
    const struct image *image = file->binary->image;
    return image_mapping_address(image ? image : file->binary->debug_image, *address, 1, address);
}

struct debug_info *module_files_dwarf(struct module_files *files, struct binary *binary)
{
    struct binary_dwarf *dwarf = vector_at(&files->by_binary, binary->id);
    if (!dwarf->is_sought)
        *dwarf = (struct binary_dwarf){.info = debug_info_create(binary), .is_sought = true};
    return !binary->image || binary_image(binary) ? dwarf->info : NULL;
}

void module_files_hide_dwarf(struct module_files *files, module_id id)
{
    vector_at(&files->by_module, id)->hides_dwarf = true;
}

void module_files_hide_link_order(struct module_files *files, module_id id)
{
    vector_at(&files->by_module, id)->hides_link_order = true;
}

bool module_symbol_has_link_order(const char *symbol)
{
    /* Clang numbers a file's OpenMP regions as they come in the source. */
    return !strstr(symbol, "omp_outlined");
}

void module_files_hide_symbols(struct module_files *files, module_id id, const struct map *kept)
{
    struct module_file *file = vector_at(&files->by_module, id);
    if (file->hides_symbols)
        return;
    file->hides_dwarf = file->hides_symbols = true;
    file->hides_starts = !kept;
    size_t position = 0;
    for (const struct map_entry *entry; kept && (entry = map_next(kept, &position));)
        map_set(&file->kept_symbols, entry->key, true);
}

uint64_t module_symbol_key(const char *symbol)
{
    return XXH3_64bits(symbol, binary_name_length(symbol));
}

void module_files_prefer_alias(struct module_files *files, module_id id, const char *symbol,
                               const char *preferred)
{
    string_id name =
        strings_intern_sized(&files->profile->strings, preferred, binary_name_length(preferred));
    map_set(&vector_at(&files->by_module, id)->preferred_aliases, module_symbol_key(symbol), name);
}

bool module_file_hides(const struct module_file *file, const char *symbol)
{
    /* Stubs are named without any symbol of their own. */
    return file->hides_symbols && !map_get(&file->kept_symbols, module_symbol_key(symbol)) &&
           (file->hides_starts || !text_ends_with(symbol, PLT_SUFFIX));
}

void module_files_set_alias(struct module_files *files, module_id id, const char *alias)
{
    map_set(&files->aliases, files->profile->modules.items[id].path,
            profile_intern(files->profile, alias));
}

void module_files_deinit(struct module_files *files)
{
    vector_each (file, &files->by_module) {
        map_deinit(&file->kept_symbols);
        map_deinit(&file->preferred_aliases);
    }
    map_deinit(&files->aliases);
    vector_each (dwarf, &files->by_binary)
        debug_info_destroy(dwarf->info);
    vector_each (table, &files->tables) {
        kallsyms_deinit(*table);
        free(*table);
    }
    vector_free(&files->tables);
    vector_free(&files->by_binary);
    vector_free(&files->by_module);
    binary_store_destroy(files->store);
}
