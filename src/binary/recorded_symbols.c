#include "binary/recorded_symbols.h"

void carried_table_add(struct carried_table *table, uint64_t address, uint64_t size,
                       const char *name)
{
    symbols_add(&table->symbols,
                (struct symbol){address, arena_string(&table->names, name, strlen(name)),
                                size ? MIN(size, UINT32_MAX) : 1, SYMBOL_GLOBAL});
    table->is_sorted = false;
}

const struct symbol *carried_table_find(struct carried_table *table, uint64_t address)
{
    if (!table->is_sorted)
        symbols_finish(&table->symbols);
    table->is_sorted = true;
    return symbols_find(&table->symbols, address);
}

uint64_t carried_table_bias(const struct carried_table *table)
{
    const struct carried_layout *layout = &table->layout;
    bool has_elf_addresses = layout->kind == CARRIED_ELF || layout->kind == CARRIED_KERNEL_MODULE;
    return has_elf_addresses ? layout->min_address - layout->min_offset : 0;
}

void carried_table_deinit(struct carried_table *table)
{
    symbols_deinit(&table->symbols);
    arena_deinit(&table->names);
}
