/*
 * --keep-last: a session's segments wait in memory, compressed, until they are too old. A snapshot
 * is a recording of its own, which is cut from them.
 */
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

struct kept_segment {
    uint64_t end_ns; /* monotonic */
    struct buffer bytes;
};

/** Set `keep_ns`, and leave the rest zero. */
struct flight_recorder {
    uint64_t keep_ns;
    VECTOR(struct kept_segment) ended;
    struct buffer current;
    uint64_t current_start_ns;
};

/** What a snapshot came to. */
struct snapshot_facts {
    uint64_t samples, lost, duration_ns, bytes;
};

/** Take what a writer has written. */
void flight_recorder_add(struct flight_recorder *recorder, struct span bytes);
/** Whether the writer should begin a segment, which must stand alone. */
bool flight_recorder_wants_segment(const struct flight_recorder *recorder);
void flight_recorder_end_segment(struct flight_recorder *recorder);
/** Append a recording of the time before @p end_ns, which is by the recording's clock. */
MUST_CHECK struct error *flight_recorder_cut(const struct flight_recorder *recorder,
                                             uint64_t end_ns, struct buffer *out,
                                             struct snapshot_facts *facts);
void flight_recorder_deinit(struct flight_recorder *recorder);
