/* One file of a perf.data. There is one, unless `perf record --threads` wrote a directory of them.
 */
#pragma once

#include "import/pager.h"
#include "import/perf_stream.h"

enum { PERF_MAX_PARTS = 8192 };

struct perf_part {
    struct mapped_file file;
    char *path;
    bool owns_file, has_ended;
    struct perf_stream stream;
    uint64_t last_ns; /* of the record that was read last */
    struct pager *pager;
};

/** Zero is empty. */
struct perf_parts {
    VECTOR(struct perf_part) all;
};

/** Add records that are in @p file, which is borrowed. */
void perf_parts_add(struct perf_parts *parts, const struct mapped_file *file, const char *path,
                    struct perf_stream stream);
/** Add PATH.0, PATH.1 and so on. */
MUST_CHECK struct error *perf_parts_add_siblings(struct perf_parts *parts, const char *path);
/** Of those that have not ended, the one that lags most in time; or NULL. */
struct perf_part *perf_parts_next(struct perf_parts *parts);
void perf_parts_deinit(struct perf_parts *parts);
