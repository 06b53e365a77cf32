#include "binary/ksymbols.h"

void ksymbols_remove(struct ksymbols *table, uint64_t start, uint64_t size)
{
    struct ksymbol *all = table->sorted.items;
    size_t end = vector_rank(&table->sorted, start, start), first = end;
    if (first && start - all[first - 1].start < all[first - 1].size)
        first--;
    while (end < table->sorted.count && all[end].start - start < size)
        end++;
    if (first == end)
        return;
    for (size_t i = first; i < end; i++)
        free(all[i].name);
    memmove(all + first, all + end, (table->sorted.count - end) * sizeof *all);
    table->sorted.count -= end - first;
}

void ksymbols_add(struct ksymbols *table, struct ksymbol symbol)
{
    ksymbols_remove(table, symbol.start, symbol.size);
    size_t at = vector_rank(&table->sorted, start, symbol.start);
    vector_push(&table->sorted, symbol);
    struct ksymbol *slot = &table->sorted.items[at];
    memmove(slot + 1, slot, (table->sorted.count - 1 - at) * sizeof *slot);
    *slot = symbol;
}

const struct ksymbol *ksymbols_find(const struct ksymbols *table, uint64_t address)
{
    size_t after = vector_rank(&table->sorted, start, address);
    const struct ksymbol *symbol = after ? &table->sorted.items[after - 1] : NULL;
    return symbol && address - symbol->start < symbol->size ? symbol : NULL;
}

void ksymbols_deinit(struct ksymbols *table)
{
    vector_each (symbol, &table->sorted)
        free(symbol->name);
    vector_free(&table->sorted);
}
