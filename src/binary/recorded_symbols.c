#include "binary/recorded_symbols.h"

void recorded_table_add(struct recorded_table *table, uint64_t address, uint64_t size,
                        const char *name)
{
    symbols_add(&table->symbols,
                (struct symbol){.address = address,
                                .name = arena_string(&table->names, name, strlen(name)),
                                .size = size ? MIN(size, UINT32_MAX) : 1,
                                .rank = SYMBOL_GLOBAL});
    table->is_sorted = false;
}

const struct symbol *recorded_table_find(struct recorded_table *table, uint64_t address)
{
    if (!table->is_sorted)
        symbols_finish(&table->symbols);
    table->is_sorted = true;
    return symbols_find(&table->symbols, address);
}

uint64_t recorded_table_bias(const struct recorded_table *table)
{
    const struct recorded_layout *layout = &table->layout;
    bool has_elf_addresses = layout->kind == RECORDED_ELF || layout->kind == RECORDED_KERNEL_MODULE;
    return has_elf_addresses ? layout->min_address - layout->min_offset : 0;
}

void recorded_table_deinit(struct recorded_table *table)
{
    symbols_deinit(&table->symbols);
    arena_deinit(&table->names);
}
