#include "fleet/pieces.h"

#include "base/clock.h"
#include "base/text.h"
#include "fleet/ledger.h"
#include "profile/marker.h"

#include <xxhash.h>

/*
 * Pyroscope's defaults, which hold for OTLP too, as that may end there. A piece must also fit the
 * burst that its rate limit allows.
 */
enum { MAX_ENTRIES = 16000, MAX_BYTES = 2000000, MAX_DEPTH = 1000 };
enum { HTTP_TOO_MANY_REQUESTS = 429, HTTP_UNAVAILABLE = 503, MAX_ATTEMPTS = 4 };

struct sender {
    const struct piece_protocol *protocol;
    const struct server *server;
    struct batch *batch;
    struct buffer target;
    struct buffer series; /* SERVICE{LABELS}, and for the ledger, the account */
    char *tenant_header;
    struct ledger ledger;
    uint64_t pieces; /* of the instalment so far, whether this push or an earlier one sent them */
    struct error *rejection; /* the first */
    bool has_sent;
};

static void sender_deinit(struct sender *sender)
{
    buffer_deinit(&sender->target);
    buffer_deinit(&sender->series);
    free(sender->tenant_header);
    ledger_deinit(&sender->ledger);
    error_destroy(sender->rejection);
}

static struct error *check_labels(const struct piece_protocol *protocol,
                                  const struct label_set *series)
{
    if (!protocol->check_label)
        return NULL;
    OWNED_MEMORY char *host = string_format("host=%s", series->host);
    TRY(protocol->check_label(host));
    vector_each (label, &series->labels)
        TRY(protocol->check_label(*label));
    return NULL;
}

static struct error *build_target(struct sender *sender)
{
    const struct label_set *series = &sender->batch->series;
    TRY(check_labels(sender->protocol, series));
    buffer_put_format(&sender->series, "%s{host=%s", label_set_service(series), series->host);
    vector_each (label, &series->labels)
        if (!text_starts_with(*label, SERVICE_LABEL))
            buffer_put_format(&sender->series, ",%s", *label);
    buffer_put_text(&sender->series, "}");
    sender->protocol->put_target(sender->server, buffer_text(&sender->series), &sender->target);
    /* A hosted server takes its tenant from the user's name, which is never to be shown. */
    const char *credentials = sender->server->credentials;
    if (credentials)
        buffer_put_format(&sender->series, " of account #%08x",
                          XXH32(credentials, strcspn(credentials, ":"), 0));
    const char *tenant = getenv("SONDE_TENANT") ?: "";
    OWNED_MEMORY char *clean = text_clean(tenant, TEXT_FOR_TERMINAL);
    if (strcmp(clean, tenant) != 0)
        return error_usage("SONDE_TENANT is not plain text");
    sender->tenant_header = *tenant ? string_format("X-Scope-OrgID: %s", tenant) : NULL;
    return NULL;
}

static struct error *post(struct sender *sender, struct span body)
{
    const struct piece_protocol *protocol = sender->protocol;
    struct request request = {.target = buffer_text(&sender->target),
                              .content_type = protocol->content_type,
                              .headers = {sender->tenant_header, protocol->content_encoding},
                              .body = body};
    for (int attempt = 1;; attempt++) {
        SCOPED(buffer) struct buffer answer = {0};
        OWNED(error) struct error *error = server_post(sender->server, &request, &answer);
        if (!error && !sender->rejection && protocol->find_rejection)
            sender->rejection = protocol->find_rejection(buffer_span(&answer));
        if (error && protocol->is_passing_refusal &&
            protocol->is_passing_refusal(error->code, buffer_text(&answer)))
            error->code = HTTP_UNAVAILABLE;
        if (!error || error->code != HTTP_TOO_MANY_REQUESTS || attempt == MAX_ATTEMPTS)
            return MOVE(error);
        sleep(attempt);
    }
}

static struct error *send_step(struct sender *sender, const struct tally *tally,
                               struct names *names, uint64_t start_wall_ns)
{
    /* A server files values under the names of all their types, so those must not vary. */
    SCOPED(measures) struct measures measures = tally_all_measures(tally);
    struct pprof_part part = {.tally = tally,
                              .names = names,
                              .measures = &measures,
                              .duration_ns = BATCH_STEP_SECONDS * NS_PER_SECOND};
    size_t max_keys = MAX_ENTRIES;
    for (uint32_t piece = 0; part.first_key < tally->keys.count;) {
        part.key_count = MIN(max_keys, tally->keys.count - part.first_key);
        /* Profiles of one series and one moment could be taken for copies of each other. */
        part.start_wall_ns = start_wall_ns + piece * NS_PER_MS;
        SCOPED(buffer) struct buffer body = {0};
        size_t size = sender->protocol->put_body(&part, &sender->batch->series, &body);
        if (size > MAX_BYTES && part.key_count > 1) {
            max_keys = part.key_count / 2;
            continue;
        }
        if (++sender->pieces > sender->ledger.current.accepted_pieces) {
            TRY(post(sender, buffer_span(&body)));
            sender->has_sent = true;
            sender->ledger.current.accepted_pieces++;
            TRY(ledger_save(&sender->ledger));
        }
        part.first_key += part.key_count;
        piece++;
    }
    return NULL;
}

/* The server would drop the leaves of a deeper stack in silence, so its root goes instead. */
static void limit_depth(struct profile *profile, struct sample *sample)
{
    frame_id frames[MAX_DEPTH - MAX_MARKERS];
    size_t count = 0;
    stack_id id = sample->stack;
    for (; id && count < ARRAY_COUNT(frames); id = profile->stacks.items[id].caller)
        frames[count++] = profile->stacks.items[id].frame;
    if (!id)
        return;
    sample->stop = STOP_TOO_DEEP;
    for (sample->stack = 0; count; count--)
        sample->stack = profile_intern_stack(
            profile, (struct stack){.caller = sample->stack, .frame = frames[count - 1]});
}

static void tally_step(struct batch *batch, uint32_t time, size_t first, size_t end,
                       struct tally *tally)
{
    for (size_t i = first; i < end; i++) {
        const struct batch_key *key = &batch->keys.items[i];
        const struct batch_counts *counts = &batch->counts.items[i];
        if (key->time != time || !counts->weight)
            continue;
        struct sample sample = {.period = counts->period * counts->weight,
                                .event = key->event,
                                .thread = key->thread,
                                .stack = key->stack,
                                .stop = key->stop,
                                .repeats = counts->samples * counts->weight - 1};
        limit_depth(&batch->profile, &sample);
        tally_add(tally, &sample);
    }
}

static struct error *send_instalment(struct sender *sender)
{
    struct batch *batch = sender->batch;
    struct instalment *instalment = &sender->ledger.current;
    TRY(batch_select(batch, instalment->first, instalment->end, instalment->has_lines));
    OWNED(names)
    struct names *names = names_create(
        &batch->profile, &(struct name_settings){.no_inline = true, .has_fixed_labels = true});
    sender->pieces = 0;
    /* Steps follow each other, but for a few keys where two meet. */
    SCOPED(map) struct map ends = {0};
    for (size_t i = 0; i < batch->keys.count; i++)
        map_set(&ends, batch->keys.items[i].time, i + 1);
    for (size_t i = 0; i < batch->keys.count; i++) {
        uint32_t time = batch->keys.items[i].time;
        size_t end = map_get(&ends, time);
        if (!end)
            continue;
        map_set(&ends, time, 0);
        SCOPED(tally)
        struct tally tally = {.profile = &batch->profile, .split = SPLIT_PROCESS_NAME};
        tally_step(batch, time, i, end, &tally);
        TRY(send_step(sender, &tally, names, MAX(time * NS_PER_SECOND, batch->first_wall_ns)));
    }
    *instalment = (struct instalment){.first = instalment->end, .end = instalment->end};
    return ledger_save(&sender->ledger);
}

/* Nothing can be taken back from the server, and a query adds up all series of a service. */
static struct error *check_other_series(const struct ledger *ledger)
{
    size_t service_size = strcspn(ledger->series, "{") + 1;
    vector_each (other, &ledger->other_series)
        if (!**other || strncmp(*other, ledger->series, service_size) == 0)
            return error_usage(
                "it was pushed before as %s, which the server cannot take back, so as "
                "%s it would count twice; use another service_name, or --force",
                **other ? *other : "a series that was not noted", ledger->series);
    return NULL;
}

struct error *pieces_push(const struct piece_protocol *protocol, const struct server *server,
                          struct batch *batch, bool force, bool *has_sent)
{
    SCOPED(sender)
    struct sender sender = {
        .protocol = protocol, .server = server, .batch = batch, .ledger.fd = -1};
    TRY(build_target(&sender));
    OWNED_MEMORY char *destination = string_format(
        "%s/%s %s", server->base, server->path, sender.tenant_header ? sender.tenant_header : "");
    TRY(ledger_init(&sender.ledger, destination, batch->id, buffer_text(&sender.series)));
    if (sender.ledger.is_new && !force)
        TRY(check_other_series(&sender.ledger));

    struct instalment *instalment = &sender.ledger.current;
    bool wants_lines = batch->has_lines;
    /* One that was begun keeps its end and form, so that it falls into the same pieces again. */
    while (instalment->first < batch->file_samples) {
        if (!instalment->accepted_pieces) {
            instalment->end = batch->file_samples;
            instalment->has_lines = wants_lines;
        }
        if (instalment->end > batch->file_samples)
            return error_new("a longer copy of it was pushed in part: push that one again");
        struct error *error = send_instalment(&sender);
        *has_sent = sender.has_sent;
        TRY(error);
    }
    return MOVE(sender.rejection);
}
