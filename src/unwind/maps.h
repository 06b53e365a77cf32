/* The executable mappings of one process at one moment. */
#pragma once

#include "binary/binary.h"

struct mapping {
    uint64_t start, end;
    /*
     * A process address plus this is the binary's own: an ELF address, a file offset where there
     * is no image, or the process address in anonymous memory.
     */
    uint64_t bias;
    struct binary *binary;
    uint64_t file_bias; /* the same for an offset in the mapped file */
};

/** Zero is an empty address space. */
struct maps {
    struct {
        struct mapping *items;
        size_t count;
    } sorted;
    /* It has room at both ends: mmap() goes down the address space, and /proc lists it upwards. */
    struct mapping *memory;
    size_t capacity;
};

struct mapping mapping_create(struct binary *binary, uint64_t start, uint64_t size,
                              uint64_t file_offset);
/** The kernel reports no unmapping: a new mapping replaces or splits those under it. */
void maps_insert(struct maps *maps, struct mapping mapping);
void maps_copy(struct maps *to, const struct maps *from);
void maps_deinit(struct maps *maps);

static inline bool mapping_holds(const struct mapping *mapping, uint64_t address)
{
    return address - mapping->start < mapping->end - mapping->start;
}

static inline const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
    size_t after = vector_rank(&maps->sorted, start, address);
    return after && address < maps->sorted.items[after - 1].end ? &maps->sorted.items[after - 1]
                                                                : NULL;
}
