/* Writes a tally, or a part of one, as OpenTelemetry's ProfilesData, which is also its request. */
#pragma once

#include "export/pprof.h"

/** One sample at its time. */
struct otlp_moment {
    uint64_t wall_ns;
    struct weight weight;
    uint32_t key; /* of the tally */
};

struct otlp_source {
    const char *service, *host; /* the latter may be NULL */
    const char *const *labels;  /* each is KEY=VALUE */
    size_t label_count;
    /* Every sample of the part; or none, to have only the sums. */
    const struct otlp_moment *moments;
    size_t moment_count;
};

/** Append a whole message, with a profile for each measure that has samples in the part. */
void otlp_put(const struct pprof_part *part, const struct otlp_source *source, struct buffer *out);
