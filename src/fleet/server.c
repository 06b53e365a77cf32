#include "fleet/server.h"

#include "base/file.h"
#include "base/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>

static const struct scheme {
    const char *prefix;
    enum server_kind kind;
    bool is_secure;
    int port;
} schemes[] = {
    {.prefix = "clickhouse://", .kind = SERVER_CLICKHOUSE, .is_secure = false, .port = 8123},
    {.prefix = "clickhouses://", .kind = SERVER_CLICKHOUSE, .is_secure = true, .port = 8443},
    {.prefix = "clickhouse+https://", .kind = SERVER_CLICKHOUSE, .is_secure = true, .port = 8443},
    {.prefix = "pyroscope://", .kind = SERVER_PYROSCOPE, .is_secure = false, .port = 4040},
    {.prefix = "pyroscopes://", .kind = SERVER_PYROSCOPE, .is_secure = true, .port = 443},
    {.prefix = "pyroscope+https://", .kind = SERVER_PYROSCOPE, .is_secure = true, .port = 443},
    {.prefix = "otlp://", .kind = SERVER_OTLP, .is_secure = false, .port = 4318},
    {.prefix = "otlps://", .kind = SERVER_OTLP, .is_secure = true, .port = 443},
    {.prefix = "otlp+https://", .kind = SERVER_OTLP, .is_secure = true, .port = 443},
};

static const struct scheme *scheme_of(const char *url)
{
    for (size_t i = 0; i < ARRAY_COUNT(schemes); i++)
        if (text_starts_with(url, schemes[i].prefix))
            return &schemes[i];
    return NULL;
}

static bool is_credential_key(const char *key)
{
    static const char *const patterns[] = {
        "user",    "user?name",     "username",    "login",         "pass",    "pwd",
        "*passw*", "*secret",       "*token",      "*api?key",      "*apikey", "*access?key",
        "auth",    "authorization", "credential*", "x-clickhouse-*"};
    for (size_t i = 0; i < ARRAY_COUNT(patterns); i++)
        if (fnmatch(patterns[i], key, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

/* Anywhere in it: a URL with a wrong separator would be quoted in an error. */
static bool has_credentials(const char *url)
{
    const char *authority = strstr(url, "://") ? strstr(url, "://") + strlen("://") : url;
    if (strchr(authority, '@') &&
        strcspn(authority, "@") < MAX(strcspn(authority, "?"), strcspn(authority, "/=")))
        return true;
    OWNED_MEMORY char *settings = string_copy(authority);
    for (char *rest = settings, *key; (key = strsep(&rest, "/?&;#"));) {
        url_decode(key);
        char *value = key;
        strsep(&value, "=");
        if (value && is_credential_key(key))
            return true;
    }
    return false;
}

bool server_is_url(const char *text)
{
    /* With a mistyped scheme, it would be printed as the name of a missing file. */
    return scheme_of(text) || (strstr(text, "://") && has_credentials(text));
}

static struct error *read_credentials(struct server *server)
{
    const char *path = getenv("SONDE_CREDENTIALS_FILE");
    const char *user = getenv("SONDE_USER"), *password = getenv("SONDE_PASSWORD");
    if (!path || !*path) {
        if (user || password)
            server->credentials =
                string_format("%s:%s", user ? user : "default", password ? password : "");
        return NULL;
    }
    SCOPED(buffer) struct buffer file = {0};
    TRY(file_read(path, &file));
    char *line = buffer_text(&file);
    line[strcspn(line, "\r\n")] = 0;
    if (!strchr(line, ':'))
        return error_new("the first line of %s is not USER:PASSWORD", path);
    server->credentials = string_copy(line);
    return NULL;
}

struct error *server_init(struct server *server, const char *url)
{
    if (has_credentials(url))
        return error_usage("a URL must not hold credentials, which others can see: set SONDE_USER "
                           "and SONDE_PASSWORD, or SONDE_CREDENTIALS_FILE");
    const struct scheme *scheme = scheme_of(url);
    if (!scheme)
        return error_usage(
            "the URL is neither clickhouse://HOST:PORT/DB, pyroscope://HOST:PORT nor "
            "otlp://HOST:PORT");
    OWNED_MEMORY char *host = string_copy(url + strlen(scheme->prefix));
    char *query = host, *path = host;
    strsep(&query, "?");
    strsep(&path, "/");
    if (!*host || host[strspn(host, WORD_CHARACTERS ".-:[]")])
        return error_usage("'%s' is not a host with an optional port", host);
    const char *colon = strrchr(host, ':');
    OWNED_MEMORY char *port =
        colon && !strchr(colon, ']') ? string_copy("") : string_format(":%d", scheme->port);
    *server = (struct server){
        .kind = scheme->kind,
        .base = string_format("http%s://%s%s", scheme->is_secure ? "s" : "", host, port),
        .path = string_copy(path ? path : ""),
        .query = string_copy(query ? query : "")};
    if (text_ends_with(server->path, "/"))
        server->path[strlen(server->path) - 1] = 0;
    if (scheme->kind == SERVER_CLICKHOUSE &&
        (!*server->path || server->path[strspn(server->path, WORD_CHARACTERS)]))
        return error_usage("the URL must end in a database, named with letters, digits and _");
    if (server->path[strspn(server->path, WORD_CHARACTERS ".-/")])
        return error_usage("'%s' is not a plain path", server->path);
    return read_credentials(server);
}

void server_deinit(struct server *server)
{
    free(server->base);
    free(server->path);
    free(server->query);
    free(server->credentials);
}

bool server_error_may_pass(const struct error *error)
{
    /* An operator can mend a password or a missing table, but not a profile that was refused. */
    return error->status != STATUS_USAGE && error->code != 400 && error->code != 413 &&
           error->code != 422;
}

void url_put_encoded(struct buffer *out, const char *text)
{
    for (; *text; text++)
        buffer_put_format(out, strchr(WORD_CHARACTERS ".-", *text) ? "%c" : "%%%02X",
                          (uint8_t)*text);
}

void url_decode(char *text)
{
    char *out = text;
    for (; *text; text++, out++) {
        *out = *text;
        if (*text == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2])) {
            *out = (char)strtol((char[]){text[1], text[2], 0}, NULL, 16);
            text += 2;
        }
    }
    *out = 0;
}
