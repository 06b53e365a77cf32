/* Writes a tally, or a part of one, as pprof's profile.proto. */
#pragma once

#include "profile/names.h"
#include "report/tally.h"

struct pprof_part {
    const struct tally *tally; /* what it keeps apart of threads becomes labels */
    struct names *names;
    const struct measures *measures;     /* each gives two values: samples, and their period */
    size_t first_key, key_count;         /* keys of no measure are left out */
    uint64_t start_wall_ns, duration_ns; /* 0 if unknown */
    bool prefers_samples;                /* as the value that a viewer shows first */
};

/** Append a whole profile, gzipped, with only the names that the part uses. Returns its size
 * unzipped. */
size_t pprof_put(const struct pprof_part *part, struct buffer *out);
/** What measure number @p index is called. Readers choose by name, so it is none in @p taken. */
char *pprof_type_name(const struct measure *measure, size_t index, struct strings *taken);
