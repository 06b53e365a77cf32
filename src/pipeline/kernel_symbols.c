#include "pipeline/kernel_symbols.h"

#include "base/hash.h"
#include "base/text.h"

void kernel_symbols_init(struct kernel_symbols *kernel, struct binary_store *binaries, bool is_live)
{
    *kernel = (struct kernel_symbols){.is_live = is_live, .binaries = binaries};
}

/* As kallsyms spells it: "/lib/modules/6.1/snd-pcm.ko.xz" is "[snd_pcm]". */
static char *module_name(const char *path)
{
    if (*path == '[')
        return string_copy(path);
    const char *file = text_file_name(path), *end = strstr(file, ".ko");
    char *name = string_format("[%.*s]", (int)(end ? (size_t)(end - file) : strlen(file)), file);
    for (char *dash; (dash = strchr(name, '-'));)
        *dash = '_';
    return name;
}

void kernel_symbols_add_map(struct kernel_symbols *kernel, const struct record *map)
{
    const char *path = record_text(map);
    if (text_starts_with(path, KERNEL_NAME)) {
        kernel->build_id = map->map.build_id;
        /* The symbol that follows the name is at the address that stands in for the offset. */
        kernel->is_start_text = text_ends_with(path, "]_text");
        if (kernel->is_start_text || text_ends_with(path, "]_stext"))
            kernel->text_start = map->map.file_offset;
        else if (strcmp(path, KERNEL_NAME) == 0)
            kernel->text_start = map->map.start;
    } else if (*path == '[' || strstr(path, ".ko") ||
               binary_store_find_recorded(kernel->binaries, path)) {
        size_t at = vector_rank(&kernel->modules, start, map->map.start);
        vector_push(&kernel->modules, (struct kernel_module){0});
        struct kernel_module *module = &kernel->modules.items[at];
        memmove(module + 1, module, (kernel->modules.count - 1 - at) * sizeof *module);
        *module = (struct kernel_module){.start = map->map.start,
                                         .size = map->map.size,
                                         .path = string_copy(path),
                                         .name = module_name(path)};
    }
}

void kernel_symbols_add_ksymbol(struct kernel_symbols *kernel, const struct record *record)
{
    uint64_t start = record->ksymbol.start, size = record->ksymbol.size;
    if (record->ksymbol.is_removed) {
        ksymbols_remove(&kernel->announced, start, size);
        ksymbols_remove(&kernel->bpf.functions, start, size);
    } else if (start && size) {
        ksymbols_add(&kernel->announced, (struct ksymbol){.start = start,
                                                          .size = size,
                                                          .name = string_copy(record_text(record)),
                                                          .is_bpf = record->ksymbol.is_bpf});
    }
}

void kernel_symbols_set_recorded(struct kernel_symbols *kernel, struct span text)
{
    if (!text.size)
        return;
    kallsyms_deinit(&kernel->kallsyms);
    kallsyms_init_text(&kernel->kallsyms, text);
    kallsyms_copy_deinit(&kernel->copy);
    kernel->is_loaded = kernel->is_recorded = kernel->has_sought_copy = true;
    kernel->shift = 0;
}

/* Of the names and addresses in /proc/modules, without the counts of their users. */
static uint64_t loaded_modules_hash(void)
{
    OWNED_MEMORY char *text = file_read_text("/proc/modules");
    uint64_t hash = 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *address = strstr(line, " 0x");
        hash = hash_mix(hash + (address ? strtoull(address, NULL, 16) : 0));
    }
    return hash;
}

static uint64_t shift_to(const struct kernel_symbols *kernel, struct kernel_start table)
{
    if (kernel->is_start_text && table.text)
        table.stext = 0; /* It leaves nothing to guess. */
    return kernel_shift(table, kernel->text_start);
}

static void load(struct kernel_symbols *kernel)
{
    kernel->is_loaded = true;
    struct build_id running = kernel_build_id();
    if (!kernel->is_live && (!kernel->text_start || !build_id_matches(&running, &kernel->build_id)))
        return;
    kallsyms_deinit(&kernel->kallsyms);
    kallsyms_init_running(&kernel->kallsyms);
    struct kernel_start start = kernel->kallsyms.start;
    if (kernel->is_live) {
        kernel->build_id = running;
        kernel->text_start = start.text ? start.text : start.stext;
        kernel->is_start_text = start.text;
        kernel->modules_hash = loaded_modules_hash();
    }
    kernel->shift = shift_to(kernel, start);
}

static void seek_copy(struct kernel_symbols *kernel)
{
    kernel->has_sought_copy = true;
    if (kernel->is_live)
        load(kernel);
    if (!kernel->text_start || kallsyms_copy_open(&kernel->copy, &kernel->build_id))
        return;
    if (!kernel->is_loaded)
        load(kernel);
    if (kernel->kallsyms.start.stext)
        kallsyms_copy_make(&kernel->copy, &kernel->build_id);
}

static struct kernel_symbol find_in_copy(struct kernel_symbols *kernel, uint64_t address)
{
    if (!kernel->has_sought_copy)
        seek_copy(kernel);
    uint64_t shift = shift_to(kernel, kernel->copy.start);
    const struct symbol *symbol = kallsyms_copy_find(&kernel->copy, address + shift);
    return symbol ? (struct kernel_symbol){.module = KERNEL_NAME,
                                           .symbol = symbol->name,
                                           .start = symbol->address - shift,
                                           .is_core = true}
                  : (struct kernel_symbol){0};
}

static const struct symbol *find_symbol(struct kernel_symbols *kernel, uint64_t address)
{
    if (!kernel->is_loaded)
        load(kernel);
    const struct symbol *symbol = kallsyms_find(&kernel->kallsyms, address + kernel->shift);
    /* A module may have come or gone since the table was read. */
    if (kernel->is_live && kernel->text_start && (!symbol || *kallsyms_module(symbol)) &&
        kernel->modules_hash != loaded_modules_hash()) {
        load(kernel);
        symbol = kallsyms_find(&kernel->kallsyms, address);
    }
    return symbol;
}

static const struct kernel_module *module_at(const struct kernel_symbols *kernel, uint64_t address)
{
    size_t after = vector_rank(&kernel->modules, start, address);
    const struct kernel_module *module = after ? &kernel->modules.items[after - 1] : NULL;
    return module && address - module->start < module->size ? module : NULL;
}

static struct kernel_symbol find_recorded(struct kernel_symbols *kernel,
                                          const struct kernel_module *module, uint64_t address)
{
    struct kernel_symbol resolved = {.module = module ? module->name : KERNEL_NAME,
                                     .is_core = !module};
    struct recorded_table *table =
        binary_store_find_recorded(kernel->binaries, module ? module->path : KERNEL_NAME);
    if (!table)
        return resolved;
    uint64_t bias = module ? recorded_table_bias(table) - module->start : 0;
    const struct symbol *symbol = recorded_table_find(table, address + bias);
    /* Without the module's file, simpleperf stores what kallsyms said. */
    if (!symbol && (symbol = recorded_table_find(table, address)))
        bias = 0;
    if (symbol) {
        resolved.symbol = symbol->name;
        resolved.start = symbol->address - bias;
    }
    return resolved;
}

static struct kernel_symbol resolve_ksymbol(const struct ksymbol *symbol)
{
    return (struct kernel_symbol){.module = symbol->is_bpf ? BPF_MODULE_NAME : KERNEL_NAME,
                                  .symbol = symbol->name,
                                  .start = symbol->start,
                                  .is_core = !symbol->is_bpf};
}

/*
 * For an address outside the kernel's image, of which kallsyms says @p listed. That may be a
 * program that ends before the address, or one that has gone. False if it stands.
 */
static bool correct_for_bpf(struct kernel_symbols *kernel, uint64_t address,
                            const struct symbol *listed, struct kernel_symbol *out)
{
    *out = (struct kernel_symbol){.module = KERNEL_NAME, .is_core = true};
    bool is_listed_as_bpf = listed && strcmp(kallsyms_module(listed), BPF_MODULE_NAME) == 0;
    if (!kernel->is_live)
        return is_listed_as_bpf && !kernel->is_recorded;
    if (!kernel->text_start || !bpf_programs_update(&kernel->bpf))
        return false;
    const struct ksymbol *function = ksymbols_find(&kernel->bpf.functions, address);
    if (!function)
        return is_listed_as_bpf && text_starts_with(listed->name, BPF_PROGRAM_PREFIX);
    *out = resolve_ksymbol(function);
    return !is_listed_as_bpf || listed->address != function->start ||
           strncmp(listed->name, function->name, BPF_TAGGED_PREFIX_LENGTH) != 0;
}

/* Every recording of waits meets them, and need not read all of kallsyms for their short names. */
static const struct ksymbol *find_own_program(struct kernel_symbols *kernel, uint64_t address)
{
    if (!kernel->is_live || !kernel->text_start || !bpf_programs_update(&kernel->bpf))
        return NULL;
    const struct ksymbol *function = ksymbols_find(&kernel->bpf.functions, address);
    return function && text_starts_with(function->name + BPF_TAGGED_PREFIX_LENGTH, "_sonde_")
               ? function
               : NULL;
}

static struct kernel_symbol resolve(struct kernel_symbols *kernel, uint64_t address)
{
    const struct ksymbol *announced = ksymbols_find(&kernel->announced, address);
    if (announced)
        return resolve_ksymbol(announced);
    const struct kernel_module *mapped = module_at(kernel, address);
    struct kernel_symbol resolved =
        mapped ? (struct kernel_symbol){0} : find_in_copy(kernel, address);
    if (resolved.symbol)
        return resolved;
    const struct ksymbol *own = mapped ? NULL : find_own_program(kernel, address);
    if (own)
        return resolve_ksymbol(own);
    const struct symbol *symbol = find_symbol(kernel, address);
    const char *module = symbol ? kallsyms_module(symbol) : "";
    if ((!symbol || *module) && !mapped && correct_for_bpf(kernel, address, symbol, &resolved))
        return resolved;
    /* After a reboot the kernel moves as a whole, but its modules do not move with it. */
    if (!symbol || (*module && kernel->shift) || (mapped && strcmp(mapped->name, module) != 0))
        return find_recorded(kernel, mapped, address);
    return (struct kernel_symbol){.module = *module ? module : KERNEL_NAME,
                                  .symbol = symbol->name,
                                  .start = symbol->address - kernel->shift,
                                  .is_core = !*module};
}

struct kernel_symbol kernel_symbols_find(struct kernel_symbols *kernel, uint64_t address)
{
    struct kernel_symbol resolved = resolve(kernel, address);
    for (uint64_t next = address;
         resolved.symbol && kallsyms_skip_padding(resolved.symbol, address, &next);)
        resolved = resolve(kernel, next);
    return resolved;
}

void kernel_symbols_deinit(struct kernel_symbols *kernel)
{
    ksymbols_deinit(&kernel->announced);
    bpf_programs_deinit(&kernel->bpf);
    vector_each (module, &kernel->modules) {
        free(module->path);
        free(module->name);
    }
    vector_free(&kernel->modules);
    kallsyms_copy_deinit(&kernel->copy);
    kallsyms_deinit(&kernel->kallsyms);
}
