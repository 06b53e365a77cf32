/* Splits the data of a perf.data into records, undoing compression and simpleperf's splitting. */
#pragma once

#include "base/buffer.h"

struct raw_record {
    uint32_t type;
    struct span payload; /* what follows it in the file, and is not counted in its size */
    struct span bytes;   /* with the header */
    bool is_transient;   /* the bytes are not the file's, and last until the next record is read */
};

/** Set the first two fields, and leave the rest zero. */
struct perf_stream {
    struct span data;
    bool is_simpleperf;

    const uint8_t *at;  /* the file's record that was read last, or that could not be */
    bool is_cut;        /* the data ends within a record */
    const char *damage; /* why it ended early, or NULL */

    size_t position;
    struct ZSTD_DCtx_s *zstd;
    struct span packed;
    bool may_unpack_more;
    struct buffer unpacked, joined;
    size_t unpacked_position;
};

/** False at the end. Payloads that follow a record, such as hardware traces, are passed over. */
bool perf_stream_next(struct perf_stream *stream, struct raw_record *out);
void perf_stream_deinit(struct perf_stream *stream);
