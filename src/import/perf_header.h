/* What a perf.data says of itself: in its header and features, or in pipe mode in records. */
#pragma once

#include "base/build_id.h"
#include "import/perf_stream.h"
#include "import/perf_types.h"
#include "import/tracing_data.h"
#include "profile/profile.h"

#include <linux/perf_event.h>

enum { PERF_MAX_EVENTS = 16384 };

struct perf_attr {
    struct perf_event_attr attr;
    string_id name; /* in the profile, or 0 */
};

/** Set the first field, and leave the rest zero. It borrows from the file. */
struct perf_header {
    struct profile *profile; /* takes the properties, such as the host's name */

    VECTOR(struct perf_attr) attrs;
    struct map indexes_by_id;   /* plus one */
    struct map names_by_config; /* all that perf 3.4 says of names */
    struct tracing_data tracing_data;
    struct span data;
    struct span features[PERF_FEATURE_BITS]; /* of a file; empty where there is none */
    bool is_open_ended; /* a pipe, or a cut file: its data may end within a record */
    bool is_cut, is_simpleperf, has_machine;
    bool has_siblings;              /* most records are in numbered files beside this one */
    const uint8_t *damaged_feature; /* or NULL */
    uint16_t machine;               /* EM_*, or 0 */
    struct strings paths;
    VECTOR(struct build_id) build_ids; /* by the id of the path */
};

/** The error's message follows the name of the file. */
MUST_CHECK struct error *perf_header_read(struct perf_header *header, struct span file);
/** Take in a record from TOOL_FIRST up, if it describes the recording. Returns any damage. */
const char *perf_header_add_record(struct perf_header *header, const struct raw_record *record);
/** The build id that the file lists for @p path, or none. */
struct build_id perf_header_build_id(struct perf_header *header, const char *path);
void perf_header_deinit(struct perf_header *header);
