#include "record/framer.h"

void framer_deinit(struct framer *framer)
{
    vector_free(&framer->by_site);
    vector_free(&framer->by_binary);
    map_deinit(&framer->by_kernel_address);
}

static string_id intern_build_id(struct profile *profile, const struct build_id *id)
{
    char hex[BUILD_ID_TEXT_SIZE];
    build_id_format(id, hex);
    return profile_intern(profile, hex);
}

module_id framer_module(struct framer *framer, const struct binary *binary)
{
    module_id *known = vector_at(&framer->by_binary, binary->id);
    if (*known)
        return *known;
    struct module module = {
        .code_hash = binary->code_hash, .kind = binary->kind, .problem = binary->problem};
    module.path = profile_intern(framer->profile, binary->path);
    module.build_id = intern_build_id(framer->profile, &binary->build_id);
    if (binary->image)
        module.machine = binary->image->machine;
    else if (binary->kind != BINARY_ANONYMOUS)
        module.flags = MODULE_FILE_OFFSETS;
    *known = row_set_intern(&framer->profile->modules, module);
    return *known;
}

static frame_id intern_frame(struct profile *profile, struct function function, uint64_t address,
                             bool is_call)
{
    struct frame frame = {address - function.start, row_set_intern(&profile->functions, function),
                          is_call};
    return row_set_intern(&profile->frames, frame);
}

/* @p start is that of the function by the unwind tables, or 0. */
static frame_id name_in_binary(struct framer *framer, struct binary *binary, uint64_t address,
                               uint64_t start, bool is_call)
{
    struct function function = {start, framer_module(framer, binary)};
    const struct symbol *symbol = binary_find_symbol(binary, address);
    uint64_t bias = 0;
    if (!symbol && binary->carried) {
        bias = binary->image ? 0 : carried_table_bias(binary->carried);
        symbol = carried_table_find(binary->carried, address + bias);
    }
    if (symbol) {
        function.start = symbol->address - bias;
        /* A symtab spells a version into the name. */
        function.symbol = strings_intern_sized(&framer->profile->strings, symbol->name,
                                               strcspn(symbol->name, "@"));
    }
    if (binary->kind == BINARY_VDSO && binary->image)
        profile_attach(framer->profile, function.module, binary->image->bytes);
    return intern_frame(framer->profile, function, address, is_call);
}

frame_id framer_name_site(struct framer *framer, uint32_t id, const struct process *process,
                          const struct record *sample)
{
    (void)process, (void)sample;
    const struct site *site = &framer->knowledge->sites.all.items[id];
    /* No call precedes the code that returns from a signal, so its own address names it. */
    bool is_exact = site->is_call && site->is_signal_return;
    frame_id frame = name_in_binary(framer, site->binary, site->address + is_exact, site->function,
                                    site->is_call && !is_exact);
    *vector_at(&framer->by_site, id) = frame;
    return frame;
}

frame_id framer_address(struct framer *framer, uint64_t address, bool is_call,
                        const struct process *process, const struct record *sample)
{
    (void)sample;
    const struct mapping *mapping = maps_find(&process->maps, address);
    if (!mapping)
        return intern_frame(framer->profile, (struct function){0}, address, is_call);
    return name_in_binary(framer, mapping->binary, address + mapping->bias, 0, is_call);
}

frame_id framer_kernel_address(struct framer *framer, uint64_t address, bool is_call)
{
    uint64_t key = address << 1 | is_call;
    frame_id frame = map_get(&framer->by_kernel_address, key);
    if (frame)
        return frame;
    struct profile *profile = framer->profile;
    struct kernel_symbols *kernel = &framer->knowledge->kernel;
    struct kernel_place place = kernel_symbols_find(kernel, address);
    struct module module = {.path = profile_intern(profile, place.module), .kind = BINARY_KERNEL};
    if (place.is_core) {
        module.build_id = intern_build_id(profile, &kernel->build_id);
        module.text_start = kernel->text_start;
    }
    struct function function = {place.start, row_set_intern(&profile->modules, module)};
    function.symbol = profile_intern(profile, place.symbol);
    frame = intern_frame(profile, function, address, is_call);
    map_set(&framer->by_kernel_address, key, frame);
    return frame;
}
