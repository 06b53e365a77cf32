/* What surrounds the records of an exported perf.data: its header, events and features. */
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

struct perf_layout {
    const struct profile *profile;
    const char *command;     /* or NULL */
    VECTOR(event_id) events; /* never empty; an event's id in the file is its own plus one */
    bool has_cpus;           /* all samples know theirs */
    bool has_chains;
    uint64_t first_ns, last_ns;
    uint32_t cpu_count;
};

/** What precedes @p data_size bytes of records. */
void perf_layout_put_head(const struct perf_layout *layout, uint64_t data_size, struct buffer *out);
/** What follows records that end at @p offset in the file. */
void perf_layout_put_tail(const struct perf_layout *layout, uint64_t offset, struct buffer *out);

/** Whether @p file is such an export, and not what perf or simpleperf recorded. */
bool perf_layout_recognise(struct span file);

/** Begin a record, whose size perf_record_end() fills in. */
size_t perf_record_begin(struct buffer *out, uint32_t type, uint16_t misc);
void perf_record_end(struct buffer *out, size_t start);
/** @p text, safe for a terminal, in at most @p max_bytes bytes with its NUL and padding to 8. */
void perf_put_text(struct buffer *out, const char *text, size_t max_bytes);
