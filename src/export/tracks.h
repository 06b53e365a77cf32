/* An exporter for viewers that show samples in rows: one for each thread and measure. */
#pragma once

#include "export/tools.h"
#include "report/call_paths.h"
#include "report/sample_log.h"

struct track {
    const struct measure *measure;
    struct thread thread; /* under its last names; ids that rows do not tell apart are -1 */
    struct weight weight;
    VECTOR(const struct logged_sample *) samples; /* in order of time */
    VECTOR(const struct time_span *) spans; /* of its threads, unless an earlier row has them */
};

struct tracks {
    const struct export_context *context;
    struct measures measures;
    VECTOR(struct track) all; /* by measure, then heaviest first */
    struct call_paths paths;
    uint64_t first_ns;
};

/** Rows are threads, unless the context asks for processes or for no split at all. */
struct exporter *tracks_exporter_create(const struct export_context *context,
                                        void (*write)(struct tracks *tracks, FILE *out));

/** Its thread's name, with the measure's if there are several. The caller frees it. */
char *track_name(const struct tracks *tracks, const struct track *track);
/** Write and empty @p text once it is worth a call, or if @p is_last. */
void tracks_flush(struct buffer *text, bool is_last, FILE *out);
