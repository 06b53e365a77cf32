/* The servers that take profiles in pieces. */
#pragma once

#include "fleet/pieces.h"

/** NULL for ClickHouse. */
static inline const struct piece_protocol *protocol_of(const struct server *server)
{
    return server->kind == SERVER_PYROSCOPE ? &pyroscope_protocol
           : server->kind == SERVER_OTLP    ? &otlp_protocol
                                            : NULL;
}
