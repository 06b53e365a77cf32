/*
 * The executable mappings of one process at one moment. A copy takes constant time, shares all that
 * does not change afterwards, and can be read on any thread. One thread copies, changes and frees.
 */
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
    struct maps_root *root;
    struct maps_root *overlay; /* see maps_lay_over() */
};

struct mapping mapping_create(struct binary *binary, uint64_t start, uint64_t size,
                              uint64_t file_offset);
/** The same for one that is to join @p maps, which tell segments apart that share a file page. */
struct mapping mapping_create_among(const struct maps *maps, struct binary *binary, uint64_t start,
                                    uint64_t size, uint64_t file_offset);
/** The kernel reports no unmapping: a new mapping replaces or splits those under it. */
void maps_insert(struct maps *maps, struct mapping mapping);
void maps_copy(struct maps *to, const struct maps *from);
/**
 * Have maps_find() prefer a copy of @p overlay within generated code. Nothing else sees it. A
 * mapping of it without a binary counts as none.
 */
void maps_lay_over(struct maps *maps, const struct maps *overlay);
/** It is then empty, and stays usable. */
void maps_deinit(struct maps *maps);

size_t maps_count(const struct maps *maps);
/** Where the highest mapping ends, or 0. */
uint64_t maps_end(const struct maps *maps);
/** The mapping that holds @p address, or else the next above it, or NULL. */
const struct mapping *maps_find_from(const struct maps *maps, uint64_t address);

/** Loop with @p mapping pointing at each in turn, upwards. */
#define maps_each(mapping_, maps)                                                                  \
    for (const struct mapping *mapping_ = maps_find_from(maps, 0); mapping_;                       \
         mapping_ = maps_find_from(maps, mapping_->end))

/** The same for those that overlap the addresses from @p first to before @p after. */
#define maps_each_between(mapping_, maps, first, after)                                            \
    for (const struct mapping *mapping_ = maps_find_from(maps, first);                             \
         mapping_ && mapping_->start < (after); mapping_ = maps_find_from(maps, mapping_->end))

static inline bool mapping_holds(const struct mapping *mapping, uint64_t address)
{
    return address - mapping->start < mapping->end - mapping->start;
}

/** For maps_find() alone. */
const struct mapping *maps_find_in_overlay(const struct maps *maps, const struct mapping *under,
                                           uint64_t address);

static inline const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
    const struct mapping *mapping = maps_find_from(maps, address);
    if (!mapping || mapping->start > address)
        return NULL;
    return UNLIKELY(maps->overlay) ? maps_find_in_overlay(maps, mapping, address) : mapping;
}
