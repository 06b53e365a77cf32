/* The memory of a real process, from a file, with a fuzzer's changes to the pages that matter. */
#pragma once

#include "process/process_memory.h"

/** Zero is empty. */
struct saved_pages {
    struct map by_address;
    struct map ordinals; /* of the pages that were read while there were no changes, from 1 */
    struct span changes;
};

/** The rest of @p file has each page after its address. It must outlive @p pages. */
void saved_pages_load(struct saved_pages *pages, struct cursor *file);
/**
 * The memory with @p changes, any 8 bytes of which flip some bits of one page. The first use must
 * have none, and shows which pages are worth changing.
 */
struct memory_source saved_pages_source(struct saved_pages *pages, struct span changes);
