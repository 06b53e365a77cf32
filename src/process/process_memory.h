/*
 * The memory of a process that keeps running, read by pages. It is later than any sample, can be
 * half written, and can be anything at all: check all that comes from it.
 */
#pragma once

#include "base/cursor.h"
#include "base/map.h"
#include "base/vector.h"

enum { MEMORY_PAGE_BYTES = 4096 };

struct memory_source {
    void *context;
    /** Fill all of @p out. Returns 0 or an errno, as process_vm_readv(). */
    int (*read)(void *context, uint64_t address, uint8_t *out, size_t size);
};

/** Set `source`, and leave the rest zero. */
struct process_memory {
    struct memory_source source;
    uint64_t sample_ns; /* by the monotonic clock; a page that was read before then is read again */
    int error;          /* ESRCH once the process is gone, EPERM where it is forbidden; or 0 */
    uint64_t newest_ns; /* all that has been read is from before then */

    struct map pages_by_address;
    VECTOR(struct memory_page *) pages;
    size_t next_evicted;
};

/**
 * The bytes as they were at some time after the sample. Once the process is gone, all reads fail,
 * and only what a runtime has kept can name its last samples.
 */
bool process_memory_read(struct process_memory *memory, uint64_t address, void *out, size_t size);
/** The same for what never changes, such as a table in a binary: any earlier copy will do. */
bool process_memory_read_constant(struct process_memory *memory, uint64_t address, void *out,
                                  size_t size);
/** The same for much that is needed once: it is read now, and pushes no page out. */
bool process_memory_read_once(struct process_memory *memory, uint64_t address, void *out,
                              size_t size);
/** An unsigned number of @p size bytes, at most 8; or 0 if it cannot be read. */
uint64_t process_memory_number(struct process_memory *memory, uint64_t address, size_t size);
/** Text that ends in NUL within @p size bytes. */
bool process_memory_string(struct process_memory *memory, uint64_t address, char *out, size_t size);
/** Read all pages anew, as after a check has failed because the process changed between two. */
void process_memory_refresh(struct process_memory *memory);
void process_memory_deinit(struct process_memory *memory);
