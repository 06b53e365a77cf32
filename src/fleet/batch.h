/* One recording, ready for a fleet: its samples added up by function stack and stretch of time. */
#pragma once

#include "base/file.h"
#include "fleet/labels.h"

enum { BATCH_STEP_SECONDS = 10 };

struct batch_key {
    uint32_t time; /* the Unix time at which its stretch begins */
    event_id event;
    thread_id thread; /* without a tid */
    stack_id stack;   /* one frame for each function, or with lines, for each line */
    uint32_t stop;
};

struct batch_counts {
    uint64_t samples, period;
    uint32_t weight; /* how many like it the fleet is expected to have had */
};

struct batch_settings {
    label_list labels; /* they join the recording's own */
    bool wants_lines;
    const char *symfs; /* or NULL */
};

struct batch {
    const char *path, *symfs;
    bool has_lines; /* and inlined calls, from the debug information at hand */
    struct mapped_file file;
    uint64_t file_samples; /* how many sample records the file has */
    uint64_t first, end;   /* those of them that are added up here */
    struct profile profile;
    ROW_SET(struct batch_key) keys;
    VECTOR(struct batch_counts) counts; /* by key */
    uint64_t id; /* the same for every copy of the recording, and for every prefix with a sample */
    uint64_t first_wall_ns;
    struct label_set series;
};

/** @p path and @p settings must outlive the batch. */
MUST_CHECK struct error *batch_init(struct batch *batch, const char *path,
                                    const struct batch_settings *settings);
/** Start afresh with the file's sample records from @p first up to @p end. The id holds. */
MUST_CHECK struct error *batch_select(struct batch *batch, uint64_t first, uint64_t end,
                                      bool has_lines);
void batch_deinit(struct batch *batch);
