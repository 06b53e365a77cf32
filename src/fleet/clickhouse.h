/* Profiles in ClickHouse. docs/fleet.md has the schema. */
#pragma once

#include "fleet/batch.h"
#include "fleet/server.h"

#define CLICKHOUSE_LOST "lost:" /* as a row's stop, followed by the cause */
/* On the second line of a symbol, followed by FILE:LINE. */
#define CLICKHOUSE_INLINED "inlined at "
#define CLICKHOUSE_OUTLINED "at "

/** Append a string for a query. It is in hexadecimal, so no text can become part of the SQL. */
void clickhouse_put_literal(struct buffer *out, const char *text);

/** Create the tables if they are missing, and store a batch in place of any earlier push of it. */
MUST_CHECK struct error *clickhouse_push(const struct server *server, const struct batch *batch);

/** Which of a fleet's samples to read. The URL's query adds to it. */
struct fleet_filter {
    const char *since, *until; /* each may be NULL */
    label_list labels;
};

/** Let the server add up the samples, scaled by their weights, and pass them to @p sink. */
MUST_CHECK struct error *clickhouse_read(const char *url, const struct fleet_filter *filter,
                                         struct profile *profile, const struct sink *sink);
