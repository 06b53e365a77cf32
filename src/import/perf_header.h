/* What a perf.data says of itself, outside its records. */
#pragma once

#include "binary/build_id.h"
#include "profile/profile.h"

#include <linux/perf_event.h>

struct perf_attr {
    struct perf_event_attr attr;
    const char *name; /* or NULL */
};

/** It borrows from the file. */
struct perf_header {
    VECTOR(struct perf_attr) attrs;
    struct map indexes_by_id; /* plus one */
    struct span data;
    uint16_t machine;
    struct strings paths;
    VECTOR(struct build_id) build_ids; /* by the id of the path */
};

/** Properties, such as the host's name, go to @p profile. */
MUST_CHECK struct error *perf_header_read(struct perf_header *header, struct span file,
                                          struct profile *profile);
/** The build id that the file lists for @p path, or none. */
struct build_id perf_header_build_id(struct perf_header *header, const char *path);
void perf_header_deinit(struct perf_header *header);
