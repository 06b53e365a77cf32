/* Kernel code that comes and goes, such as BPF programs, with its exact extent. */
#pragma once

#include "base/vector.h"

#define BPF_MODULE_NAME "[bpf]"

struct ksymbol {
    uint64_t start, size;
    char *name;
    bool is_bpf;
};

/** Zero is an empty table. No two symbols overlap. */
struct ksymbols {
    VECTOR(struct ksymbol) sorted;
};

/** Takes over the name of @p symbol, which replaces those that it overlaps. */
void ksymbols_add(struct ksymbols *table, struct ksymbol symbol);
/** Remove those that overlap the range. */
void ksymbols_remove(struct ksymbols *table, uint64_t start, uint64_t size);
/** The symbol that holds @p address, or NULL. Valid until the table changes. */
const struct ksymbol *ksymbols_find(const struct ksymbols *table, uint64_t address);
void ksymbols_deinit(struct ksymbols *table);
