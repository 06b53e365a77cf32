#include "record/kernel_symbols.h"

#define KERNEL_NAME "[kernel.kallsyms]"

void kernel_symbols_init(struct kernel_symbols *kernel, bool is_live)
{
    *kernel = (struct kernel_symbols){.is_live = is_live};
}

void kernel_symbols_add_map(struct kernel_symbols *kernel, const struct record *map)
{
    if (strcmp(record_text(map), KERNEL_NAME "_text") != 0)
        return;
    kernel->build_id = map->map.build_id;
    kernel->text_start = map->map.file_offset;
}

static uint64_t address_of(const struct kallsyms *kallsyms, const char *name)
{
    vector_each (symbol, &kallsyms->symbols.sorted)
        if (strcmp(symbol->name, name) == 0)
            return symbol->address;
    return 0;
}

static void load(struct kernel_symbols *kernel)
{
    kernel->is_loaded = true;
    struct build_id running = kernel_build_id();
    if (kernel->is_live)
        kernel->build_id = running;
    else if (!kernel->text_start || !build_id_matches(&running, &kernel->build_id))
        return;
    error_discard(file_read("/proc/kallsyms", &kernel->kallsyms.text));
    kallsyms_parse(&kernel->kallsyms);
    uint64_t text_start = address_of(&kernel->kallsyms, "_text");
    if (kernel->is_live)
        kernel->text_start = text_start;
    kernel->shift = text_start - kernel->text_start;
}

struct kernel_place kernel_symbols_find(struct kernel_symbols *kernel, uint64_t address)
{
    if (!kernel->is_loaded)
        load(kernel);
    const struct symbol *symbol = symbols_find(&kernel->kallsyms.symbols, address + kernel->shift);
    const char *module = symbol ? kallsyms_module(symbol) : "";
    /* After a reboot the kernel moves as a whole, but its modules do not move with it. */
    if (!symbol || (*module && kernel->shift))
        return (struct kernel_place){KERNEL_NAME, .is_core = true};
    return (struct kernel_place){*module ? module : KERNEL_NAME, symbol->name,
                                 symbol->address - kernel->shift, !*module};
}

void kernel_symbols_deinit(struct kernel_symbols *kernel)
{
    kallsyms_deinit(&kernel->kallsyms);
}
