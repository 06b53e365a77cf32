/* A server that profiles go to or come from, and one request to it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum server_kind { SERVER_CLICKHOUSE, SERVER_PYROSCOPE, SERVER_OTLP };

/** Zero is no server. */
struct server {
    enum server_kind kind;
    char *base;        /* such as "https://host:8443" */
    char *path;        /* without its slashes: ClickHouse's database */
    char *query;       /* what followed "?", still encoded */
    char *credentials; /* "USER:PASSWORD", or NULL */
};

/** Whether @p text is meant as a server's URL, and not as a file's name. */
bool server_is_url(const char *text);
/** Credentials come from the environment, or from the file that it names. No error shows them. */
MUST_CHECK struct error *server_init(struct server *server, const char *url);
void server_deinit(struct server *server);

struct request {
    const char *target;       /* the path and the query, encoded */
    const char *content_type; /* NULL for plain bytes */
    const char *headers[3];   /* each may be NULL */
    struct span body;
};

/**
 * POST, and append the answer to @p answer. The error's code is the HTTP status, or 0 where there
 * was none.
 */
MUST_CHECK struct error *server_post(const struct server *server, const struct request *request,
                                     struct buffer *answer);
/** Whether a request that failed with @p error may succeed later as it is. */
bool server_error_may_pass(const struct error *error);

/** Append @p text as part of a URL's query. */
void url_put_encoded(struct buffer *out, const char *text);
/** Undo that, in place. */
void url_decode(char *text);
