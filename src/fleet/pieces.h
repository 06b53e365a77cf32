/*
 * Pushes to a server that cannot recognise a repeat, or take a profile back: step by step, in
 * pieces within its limits, and each piece once.
 */
#pragma once

#include "export/pprof.h"
#include "fleet/batch.h"
#include "fleet/server.h"

/** What differs between such servers. */
struct piece_protocol {
    /** Refuse a KEY=VALUE that the server would. It may be NULL. */
    struct error *(*check_label)(const char *label);
    /** Append the path and the query. @p series is SERVICE{LABELS}. */
    void (*put_target)(const struct server *server, const char *series, struct buffer *out);
    const char *content_type, *content_encoding; /* the latter is a header, or NULL */
    /** Append a request's body, and return its size before compression. */
    size_t (*put_body)(const struct pprof_part *part, const struct label_set *series,
                       struct buffer *out);
    /** Whether the profile is not at fault, though the status @p code says so. It may be NULL. */
    bool (*is_passing_refusal)(int code, const char *answer);
    /** What the server has dropped of a request that it took, or NULL. It may be NULL. */
    struct error *(*find_rejection)(struct span answer);
};

extern const struct piece_protocol pyroscope_protocol, otlp_protocol;

/**
 * Send what the batch's series does not have yet, and set @p has_sent if there is any. Without
 * @p force, a recording that is in another series of the same service is refused.
 */
MUST_CHECK struct error *pieces_push(const struct piece_protocol *protocol,
                                     const struct server *server, struct batch *batch, bool force,
                                     bool *has_sent);
