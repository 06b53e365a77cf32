#include "pipeline/symbolizer.h"

#include "profile/module_files.h"

void symbolizer_deinit(struct symbolizer *symbolizer)
{
    vector_free(&symbolizer->by_site);
    vector_free(&symbolizer->generated_by_site);
    vector_free(&symbolizer->by_binary);
    map_deinit(&symbolizer->by_kernel_address);
    map_deinit(&symbolizer->noted_binaries);
    map_deinit(&symbolizer->functions_by_symbol);
}

static string_id intern_build_id(struct profile *profile, const struct build_id *id)
{
    char hex[BUILD_ID_TEXT_SIZE];
    build_id_format(id, hex);
    return profile_intern(profile, hex);
}

module_id symbolizer_module(struct symbolizer *symbolizer, const struct binary *binary)
{
    module_id *known = vector_at(&symbolizer->by_binary, binary->id);
    if (*known)
        return *known;
    struct module module = {
        .code_hash = binary->code_hash, .kind = binary->kind, .problem = binary->problem};
    module.path = profile_intern(symbolizer->profile, binary->path);
    module.build_id = intern_build_id(symbolizer->profile, &binary->build_id);
    if (binary->image)
        module.machine = binary->image->machine;
    else if (binary->kind != BINARY_ANONYMOUS)
        module.flags = MODULE_FILE_OFFSETS;
    *known = row_set_intern(&symbolizer->profile->modules, module);
    return *known;
}

static frame_id intern_frame(struct profile *profile, struct function function, uint64_t address,
                             bool is_call)
{
    struct frame frame = {.offset = address - function.start,
                          .function = row_set_intern(&profile->functions, function),
                          .is_call = is_call};
    return row_set_intern(&profile->frames, frame);
}

static function_id intern_function(struct symbolizer *symbolizer, const struct binary *binary,
                                   uint64_t start, const char *name, size_t length)
{
    struct profile *profile = symbolizer->profile;
    struct function function = {.start = start, .module = symbolizer_module(symbolizer, binary)};
    function.symbol = strings_intern_sized(&profile->strings, name, length);
    return row_set_intern(&profile->functions, function);
}

/* A binary's symbols do not move, so each is interned once. Most have several frames. */
static function_id function_at(struct symbolizer *symbolizer, struct binary *binary,
                               uint64_t address, uint64_t *start)
{
    const struct symbol *symbol = binary_find_name(binary, address);
    if (symbol) {
        *start = symbol->address;
        function_id id = map_get(&symbolizer->functions_by_symbol, (uintptr_t)symbol);
        if (!id) {
            id = row_set_intern(&symbolizer->profile->functions,
                                function_of_symbol(symbolizer->profile,
                                                   symbolizer_module(symbolizer, binary), binary,
                                                   symbol));
            map_set(&symbolizer->functions_by_symbol, (uintptr_t)symbol, id);
        }
        return id;
    }
    uint64_t bias = binary->recorded && !binary->image ? recorded_table_bias(binary->recorded) : 0;
    symbol = binary->recorded ? recorded_table_find(binary->recorded, address + bias) : NULL;
    if (!symbol)
        return intern_function(symbolizer, binary, *start, NULL, 0);
    *start = symbol->address - bias;
    return intern_function(symbolizer, binary, *start, symbol->name, strlen(symbol->name));
}

/* @p start is that of the function by the unwind tables, or 0. */
static frame_id name_in_binary(struct symbolizer *symbolizer, struct binary *binary,
                               uint64_t address, uint64_t start, bool is_call)
{
    function_id function = function_at(symbolizer, binary, address, &start);
    if (binary->kind == BINARY_VDSO && binary->image)
        profile_attach(symbolizer->profile, symbolizer_module(symbolizer, binary),
                       binary->image->bytes);
    /* With a build id, it is for the reader to say so, which may have better files by then. */
    if (binary->problem == BINARY_MISMATCH && !binary->build_id.size &&
        !map_get(&symbolizer->noted_binaries, binary->id)) {
        map_set(&symbolizer->noted_binaries, binary->id, true);
        note_mismatch(symbolizer->profile, binary->path, &binary->build_id);
    }
    return row_set_intern(
        &symbolizer->profile->frames,
        (struct frame){.offset = address - start, .function = function, .is_call = is_call});
}

/* A process address plus this is the site's. */
static uint64_t bias_of_site(const struct site *site, const struct maps *maps)
{
    if (site->binary->kind == BINARY_ANONYMOUS)
        return 0;
    maps_each (mapping, maps)
        if (mapping->binary == site->binary &&
            mapping_holds(mapping, site->address - mapping->bias))
            return mapping->bias;
    return 0;
}

/* Generated code, as one sample has it. */
struct generated_site {
    const struct site *site;
    struct jit_process *files;
    const struct jit_symbol *symbol;    /* or NULL */
    const struct waiting_name *waiting; /* NULL if `symbol` is final */
    uint64_t address;                   /* in the process */
    uint64_t time_ns;                   /* by the clock of the files */
};

static frame_id intern_generated(struct symbolizer *symbolizer, const struct generated_site *code,
                                 const struct maps *maps)
{
    const struct binary *binary = code->site->binary;
    uint64_t bias = code->site->address - code->address;
    /* A function with a table is a binary to the unwinder alone. */
    if (binary->jit_frames) {
        const struct mapping *under = maps_find_from(maps, code->address);
        binary = under->binary;
        bias = under->bias;
    }
    struct profile *profile = symbolizer->profile;
    struct function function = {.module = symbolizer_module(symbolizer, binary)};
    OWNED_MEMORY char *position = NULL;
    if (code->waiting) {
        function.symbol =
            profile_intern(profile, late_names_name(symbolizer->late_names, code->waiting));
        position = jit_process_has_dump(code->files) ? late_names_position(code->waiting) : NULL;
    } else if (code->symbol) {
        function.start = code->symbol->start + bias;
        function.symbol = profile_intern(profile, code->symbol->name);
        position = jit_process_position(code->files, code->symbol, code->address);
    }
    function.position = profile_intern(profile, position);
    return intern_frame(profile, function, code->address + bias, code->site->is_call);
}

static struct generated_site find_generated(struct symbolizer *symbolizer, const struct site *site,
                                            const struct code_context *context)
{
    struct jit *jit = &symbolizer->registry->jit;
    struct generated_site code = {.site = site,
                                  .address = site->address - bias_of_site(site, context->maps)};
    code.time_ns = jit_clock_time(&symbolizer->clock, symbolizer->profile, jit->origin.is_live,
                                  context->time_ns);
    code.files = jit_follow(jit, context->pid, context->maps, code.time_ns, symbolizer->profile);
    code.symbol = jit_process_find(code.files, code.address, code.time_ns);
    return code;
}

bool symbolizer_names_generated_site(struct symbolizer *symbolizer, site_id id,
                                     const struct code_context *context)
{
    const struct site *site = sites_get(&symbolizer->registry->sites, id);
    return binary_is_generated(site->binary) && find_generated(symbolizer, site, context).symbol;
}

/* Its name depends on the process and the time, so a frame is kept with what it was made from. */
static frame_id name_generated(struct symbolizer *symbolizer, site_id id, const struct site *site,
                               const struct code_context *context)
{
    struct generated_site code = find_generated(symbolizer, site, context);
    if (symbolizer->late_names)
        code.waiting = late_names_wait(symbolizer->late_names, code.files, context->pid,
                                       code.address, code.time_ns, code.symbol);
    uint64_t source = code.waiting  ? code.waiting->key
                      : code.symbol ? jit_process_symbol_id(code.files, code.symbol)
                                    : 0;
    struct generated_frame *known = vector_at(&symbolizer->generated_by_site, id);
    if (!known->frame || known->source != source || known->is_waiting != !!code.waiting)
        *known =
            (struct generated_frame){.source = source,
                                     .frame = intern_generated(symbolizer, &code, context->maps),
                                     .is_waiting = code.waiting};
    return known->frame;
}

frame_id symbolizer_name_site(struct symbolizer *symbolizer, site_id id,
                              const struct code_context *context)
{
    const struct site *site = sites_get(&symbolizer->registry->sites, id);
    if (binary_is_generated(site->binary) && !site->binary->recorded)
        return name_generated(symbolizer, id, site, context);
    /* No call precedes the code that returns from a signal, so its own address names it. */
    bool is_exact = site->is_call && site->is_signal_return;
    frame_id frame = name_in_binary(symbolizer, site->binary, site->address + is_exact,
                                    site->function, site->is_call && !is_exact);
    *vector_at(&symbolizer->by_site, id) = frame;
    return frame;
}

frame_id symbolizer_unmapped(struct symbolizer *symbolizer, uint64_t address)
{
    return intern_frame(symbolizer->profile, (struct function){0}, address, false);
}

frame_id symbolizer_kernel_address(struct symbolizer *symbolizer, uint64_t address, bool is_call)
{
    uint64_t key = address << 1 | is_call;
    frame_id frame = map_get(&symbolizer->by_kernel_address, key);
    if (frame)
        return frame;
    struct profile *profile = symbolizer->profile;
    struct kernel_symbols *kernel = &symbolizer->registry->kernel;
    struct kernel_symbol resolved = kernel_symbols_find(kernel, address);
    struct module module = {.path = profile_intern(profile, resolved.module),
                            .kind = BINARY_KERNEL};
    if (resolved.is_core) {
        module.build_id = intern_build_id(profile, &kernel->build_id);
        module.text_start = kernel->text_start;
    }
    struct function function = {.start = resolved.start,
                                .module = row_set_intern(&profile->modules, module)};
    function.symbol = profile_intern(profile, resolved.symbol);
    /* The padding before a function counts as its first byte. */
    frame = intern_frame(profile, function, MAX(address, resolved.start), is_call);
    map_set(&symbolizer->by_kernel_address, key, frame);
    return frame;
}

void symbolizer_forget_kernel_range(struct symbolizer *symbolizer, uint64_t start, uint32_t size)
{
    OWNED_VECTOR VECTOR(uint64_t) keys = {0};
    size_t position = 0;
    for (struct map_entry *entry; (entry = map_next(&symbolizer->by_kernel_address, &position));)
        if ((entry->key - (start << 1)) >> 1 < size)
            vector_push(&keys, entry->key);
    vector_each (key, &keys)
        map_set(&symbolizer->by_kernel_address, *key, 0);
}
