/* OpenTelemetry's profiles over HTTP, in protobuf. */
#include "base/text.h"
#include "export/gzip.h"
#include "export/otlp.h"
#include "fleet/pieces.h"

#include <inttypes.h>

enum { WIRE_NUMBER = 0, WIRE_BYTES = 2, SHOWN_MESSAGE_BYTES = 300 };
enum { RESPONSE_PARTIAL_SUCCESS = 1, PARTIAL_REJECTED = 1, PARTIAL_MESSAGE };

/* Some receivers have a route of their own. */
static void put_target(const struct server *server, const char *series __attribute__((unused)),
                       struct buffer *out)
{
    buffer_put_format(out, "%s%s", *server->path ? "/" : "", server->path);
    if (!text_ends_with(buffer_text(out), "/profiles"))
        buffer_put_text(out, "/v1development/profiles");
}

static size_t put_body(const struct pprof_part *part, const struct label_set *series,
                       struct buffer *out)
{
    OWNED_VECTOR label_list labels = {0};
    vector_each (label, &series->labels)
        if (!text_starts_with(*label, SERVICE_LABEL))
            vector_push(&labels, *label);
    SCOPED(buffer) struct buffer message = {0};
    otlp_put(part,
             &(struct otlp_source){.service = label_set_service(series),
                                   .host = series->host,
                                   .labels = labels.items,
                                   .label_count = labels.count},
             &message);
    gzip_put(buffer_span(&message), out);
    return message.count;
}

/* The bytes of a field, or none. Its number or length goes to @p value. */
static struct span find_field(struct span message, unsigned field, uint64_t *value)
{
    for (struct cursor cursor = cursor_over(message); cursor.left;) {
        uint64_t tag = cursor_uleb(&cursor), number = cursor_uleb(&cursor);
        struct span bytes = cursor_take(&cursor, (tag & 7) == WIRE_BYTES ? number : 0);
        if (cursor.failed || ((tag & 7) != WIRE_NUMBER && (tag & 7) != WIRE_BYTES))
            break;
        if (tag >> 3 == field) {
            *value = number;
            return bytes;
        }
    }
    *value = 0;
    return (struct span){0};
}

/* The rest of such a request is stored, so the protocol forbids sending it again. */
static struct error *find_rejection(struct span answer)
{
    uint64_t rejected, size;
    struct span partial = find_field(answer, RESPONSE_PARTIAL_SUCCESS, &size);
    find_field(partial, PARTIAL_REJECTED, &rejected);
    if (!rejected)
        return NULL;
    struct span message = find_field(partial, PARTIAL_MESSAGE, &size);
    return error_usage("the server has dropped %" PRIu64 " profile%s of a request: %.*s", rejected,
                       text_plural(rejected), (int)MIN(message.size, SHOWN_MESSAGE_BYTES),
                       message.size ? (const char *)message.bytes : "");
}

const struct piece_protocol otlp_protocol = {
    .put_target = put_target,
    .content_type = "application/x-protobuf",
    .content_encoding = "Content-Encoding: gzip",
    .put_body = put_body,
    .find_rejection = find_rejection,
};
