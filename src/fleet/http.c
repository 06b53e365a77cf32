/* Requests through libcurl, which is loaded on first use: it would slow every other command's
 * start. */
#include "fleet/server.h"

#ifdef SONDE_STATIC

struct error *server_post(const struct server *server, const struct request *request,
                          struct buffer *answer)
{
    (void)request, (void)answer;
    return error_new("this static build cannot reach %s: use a workstation's build", server->base);
}

#else

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>

enum {
    CONNECT_SECONDS = 10,
    SILENT_SECONDS = 120,
    SHOWN_ANSWER_BYTES = 300,
    MAX_ANSWER_BYTES = INT32_MAX
};

enum { RPC_CODE_TAG = 1 << 3, RPC_MESSAGE_TAG = 2 << 3 | 2 };

#define CURL_CALL(library, name, ...) ((__typeof__(&name))dlsym(library, #name))(__VA_ARGS__)
#define SET(name, value)                                                                           \
    ((CURLcode(*)(CURL *, CURLoption, ...))dlsym(curl, "curl_easy_setopt"))(handle,                \
                                                                            CURLOPT_##name, value)

static size_t keep_answer(char *bytes, size_t size, size_t count, void *answer)
{
    if (((struct buffer *)answer)->count + size * count > MAX_ANSWER_BYTES)
        return 0;
    buffer_put(answer, bytes, size * count);
    return size * count;
}

static void set_options(void *curl, CURL *handle, const struct server *server, struct span body)
{
    SET(POSTFIELDS, body.bytes);
    SET(POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
    SET(WRITEFUNCTION, keep_answer);
    SET(USERAGENT, "sonde/" SONDE_VERSION);
    SET(CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    SET(LOW_SPEED_LIMIT, 1L);
    SET(LOW_SPEED_TIME, (long)SILENT_SECONDS);
    SET(USERPWD, server->credentials);
    if (getenv("SONDE_CA_FILE")) {
        SET(CAINFO, getenv("SONDE_CA_FILE"));
        /* libcurl also trusts a directory that is built in. */
        SET(CAPATH, (const char *)NULL);
    }
}

struct error *server_post(const struct server *server, const struct request *request,
                          struct buffer *answer)
{
    void *curl = dlopen("libcurl.so.4", RTLD_LAZY);
    if (!curl)
        return error_new("cannot load libcurl, which reaches servers: %s", dlerror());
    CURL *handle = memory_checked(CURL_CALL(curl, curl_easy_init));
    OWNED_MEMORY char *content_type =
        string_format("Content-Type: %s", request->content_type ?: "application/octet-stream");
    struct curl_slist *headers = CURL_CALL(curl, curl_slist_append, NULL, content_type);
    headers = CURL_CALL(curl, curl_slist_append, headers, "Expect:");
    for (size_t i = 0; i < ARRAY_COUNT(request->headers); i++)
        if (request->headers[i])
            headers = CURL_CALL(curl, curl_slist_append, headers, request->headers[i]);
    OWNED_MEMORY char *url = string_format("%s%s", server->base, request->target);
    char cause[CURL_ERROR_SIZE] = "";
    set_options(curl, handle, server, request->body);
    SET(URL, url);
    SET(HTTPHEADER, headers);
    SET(WRITEDATA, answer);
    SET(ERRORBUFFER, cause);

    long status = 0;
    CURLcode result = CURL_CALL(curl, curl_easy_perform, handle);
    ((CURLcode(*)(CURL *, CURLINFO, ...))dlsym(curl, "curl_easy_getinfo"))(
        handle, CURLINFO_RESPONSE_CODE, &status);
    CURL_CALL(curl, curl_easy_cleanup, handle);
    CURL_CALL(curl, curl_slist_free_all, headers);
    if (result != CURLE_OK)
        return error_new("cannot reach %s: %s", server->base,
                         *cause ? cause : CURL_CALL(curl, curl_easy_strerror, result));
    if (status / 100 == 2)
        return NULL;
    const char *text = buffer_text(answer);
    /* OTLP's refusal is a google.rpc.Status, whose message follows its code. */
    struct cursor rpc_status = cursor_over(buffer_span(answer));
    if (*text == RPC_CODE_TAG)
        cursor_take(&rpc_status, 2);
    if (cursor_u8(&rpc_status) == RPC_MESSAGE_TAG && cursor_uleb(&rpc_status) && !rpc_status.failed)
        text = (const char *)rpc_status.at;
    struct error *error = error_new("%s answers %ld: %.*s", server->base, status,
                                    (int)MIN(strcspn(text, "\r\n"), SHOWN_ANSWER_BYTES), text);
    error->code = status;
    return error;
}

#endif
