#pragma once

#include "fleet/batch.h"
#include "fleet/server.h"

/** Send a batch as pprof, in pieces that are within the server's default limits. */
MUST_CHECK struct error *pyroscope_push(const struct server *server, struct batch *batch);
