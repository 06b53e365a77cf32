/* Profiles in Pyroscope. */
#pragma once

#include "fleet/batch.h"
#include "fleet/server.h"

/** Refuse a label's value that the server's syntax for a series, which cannot quote, would break.
 */
MUST_CHECK struct error *pyroscope_check_value(const char *value);
/**
 * Send what the batch's series does not have yet, and set @p has_sent if there is any. Without
 * @p force, a recording that is in another series of the same service is refused.
 */
MUST_CHECK struct error *pyroscope_push(const struct server *server, struct batch *batch,
                                        bool force, bool *has_sent);
