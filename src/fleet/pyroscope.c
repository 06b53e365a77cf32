/* Pyroscope's /ingest, with pprof. */
#include "base/text.h"
#include "fleet/pieces.h"

enum { HTTP_BAD_REQUEST = 400, HTTP_UNPROCESSABLE = 422, MAX_VALUE_BYTES = 2048 };

/* The server's syntax for a series cannot quote. */
static struct error *check_label(const char *label)
{
    const char *value = strchr(label, '=') + 1;
    OWNED_MEMORY char *clean = text_clean(value, TEXT_FOR_TERMINAL);
    if (value[strcspn(value, "{},=")] || strcmp(clean, value) != 0)
        return error_usage("Pyroscope cannot take '%s': a value must be text without { } , or =",
                           value);
    if (strlen(value) > MAX_VALUE_BYTES)
        return error_usage("Pyroscope cannot take a value of over %d bytes", MAX_VALUE_BYTES);
    if (text_starts_with(label, "__name__="))
        return error_usage("Pyroscope cannot take the key __name__, which is its own");
    if (text_starts_with(label, SERVICE_LABEL) &&
        (!*value || value[strspn(value, WORD_CHARACTERS ".-/")]))
        return error_usage(
            "Pyroscope cannot take '%s': a service is named with letters, digits and _ . - /",
            value);
    return NULL;
}

static void put_target(const struct server *server, const char *series, struct buffer *out)
{
    buffer_put_format(out, "%s%s/ingest?format=pprof&spyName=sonde&name=", *server->path ? "/" : "",
                      server->path);
    url_put_encoded(out, series);
}

static size_t put_body(const struct pprof_part *part,
                       const struct label_set *series __attribute__((unused)), struct buffer *out)
{
    return pprof_put(part, out);
}

/* Then one of the two clocks is wrong, and time mends that. */
static bool is_ahead_of_window(const char *answer)
{
    static const char own_prefix[] = "profile timestamp: ", end_prefix[] = "ends at ";
    const char *own = strstr(answer, own_prefix), *end = own ? strstr(own, end_prefix) : NULL;
    return end && strncmp(own + strlen(own_prefix), end + strlen(end_prefix),
                          strlen("2006-01-02 15:04:05")) >= 0;
}

/*
 * It answers 422 for every push that fails, in its own outages too. Only the message tells a
 * verdict on the profile, and one that is not known here is taken for the server's fault.
 */
static bool is_passing_refusal(int code, const char *answer)
{
    static const char *const verdicts[] = {"invalid_argument", "parsing IngestInput",
                                           "profile with labels", "profile series",
                                           "invalid labels"};
    if (code == HTTP_BAD_REQUEST)
        return strstr(answer, "no org id");
    if (code != HTTP_UNPROCESSABLE)
        return false;
    for (size_t i = 0; i < ARRAY_COUNT(verdicts); i++)
        if (strstr(answer, verdicts[i]))
            return is_ahead_of_window(answer);
    return true;
}

const struct piece_protocol pyroscope_protocol = {
    .check_label = check_label,
    .put_target = put_target,
    .put_body = put_body,
    .is_passing_refusal = is_passing_refusal,
};
