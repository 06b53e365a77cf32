#include "fleet/pyroscope.h"

#include "base/clock.h"
#include "base/text.h"
#include "export/pprof.h"
#include "fleet/ledger.h"
#include "profile/marker.h"

#include <xxhash.h>

#define SERVICE_LABEL "service_name="

/* The server's defaults. A piece must also fit the burst that its rate limit allows. */
enum { MAX_ENTRIES = 16000, MAX_BYTES = 2000000, MAX_DEPTH = 1000 };
enum { HTTP_TOO_MANY_REQUESTS = 429, MAX_ATTEMPTS = 4 };

struct sender {
    const struct server *server;
    struct buffer target;
    struct buffer series; /* SERVICE{LABELS}, and for the ledger, the account */
    char *tenant_header;
    struct ledger ledger;
    uint64_t pieces; /* of the instalment so far, whether this push or an earlier one sent them */
    bool has_sent;
};

static void sender_deinit(struct sender *sender)
{
    buffer_deinit(&sender->target);
    buffer_deinit(&sender->series);
    free(sender->tenant_header);
    ledger_deinit(&sender->ledger);
}

struct error *pyroscope_check_value(const char *value)
{
    OWNED_MEMORY char *clean = text_clean(value, TEXT_FOR_TERMINAL);
    if (value[strcspn(value, "{},=")] || strcmp(clean, value) != 0)
        return error_usage("Pyroscope cannot take '%s': a value must be text without { } , or =",
                           value);
    return NULL;
}

static struct error *build_target(struct sender *sender, const struct batch *batch)
{
    const char *service = "sonde", *path = sender->server->path;
    SCOPED(buffer) struct buffer labels = {0};
    TRY(pyroscope_check_value(batch->series.host));
    buffer_put_format(&labels, "{host=%s", batch->series.host);
    vector_each (label, &batch->series.labels) {
        TRY(pyroscope_check_value(strchr(*label, '=') + 1));
        if (text_starts_with(*label, SERVICE_LABEL))
            service = *label + strlen(SERVICE_LABEL);
        else
            buffer_put_format(&labels, ",%s", *label);
    }
    buffer_put_text(&labels, "}");
    buffer_put_format(&sender->target,
                      "%s%s/ingest?format=pprof&spyName=sonde&name=", *path ? "/" : "", path);
    buffer_put_format(&sender->series, "%s%s", service, buffer_text(&labels));
    url_put_encoded(&sender->target, buffer_text(&sender->series));
    /* A hosted server takes its tenant from the user's name, which is never to be shown. */
    const char *credentials = sender->server->credentials;
    if (credentials)
        buffer_put_format(&sender->series, " of account #%08x",
                          XXH32(credentials, strcspn(credentials, ":"), 0));
    const char *tenant = getenv("SONDE_TENANT");
    if (tenant && *tenant) {
        TRY(pyroscope_check_value(tenant));
        sender->tenant_header = string_format("X-Scope-OrgID: %s", tenant);
    }
    return NULL;
}

static struct error *post(struct sender *sender, struct span body)
{
    struct request request = {
        .target = buffer_text(&sender->target), .headers = {sender->tenant_header}, .body = body};
    for (int attempt = 1;; attempt++) {
        SCOPED(buffer) struct buffer answer = {0};
        OWNED(error) struct error *error = server_post(sender->server, &request, &answer);
        if (!error || error->code != HTTP_TOO_MANY_REQUESTS || attempt == MAX_ATTEMPTS)
            return MOVE(error);
        sleep(attempt);
    }
}

static struct error *send_step(struct sender *sender, const struct tally *tally,
                               struct names *names, uint64_t start_wall_ns)
{
    SCOPED(measures) struct measures measures = tally_measures(tally, false);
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
        if (pprof_put(&part, &body) > MAX_BYTES && part.key_count > 1) {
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

static struct error *send_instalment(struct sender *sender, struct batch *batch)
{
    struct instalment *instalment = &sender->ledger.current;
    TRY(batch_select(batch, instalment->first, instalment->end));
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
                "it was pushed before as %s, which Pyroscope cannot take back, so as "
                "%s it would count twice; use another service_name, or --force",
                **other ? *other : "a series that was not noted", ledger->series);
    return NULL;
}

struct error *pyroscope_push(const struct server *server, struct batch *batch, bool force,
                             bool *has_sent)
{
    SCOPED(sender) struct sender sender = {.server = server, .ledger.fd = -1};
    TRY(build_target(&sender, batch));
    OWNED_MEMORY char *destination = string_format(
        "%s/%s %s", server->base, server->path, sender.tenant_header ? sender.tenant_header : "");
    TRY(ledger_init(&sender.ledger, destination, batch->id, buffer_text(&sender.series)));
    if (sender.ledger.is_new && !force)
        TRY(check_other_series(&sender.ledger));

    struct instalment *instalment = &sender.ledger.current;
    /* One that was begun keeps its end, so that it falls into the same pieces again. */
    while (instalment->first < batch->file_samples) {
        if (!instalment->accepted_pieces)
            instalment->end = batch->file_samples;
        if (instalment->end > batch->file_samples)
            return error_new("a longer copy of it was pushed in part: push that one again");
        struct error *error = send_instalment(&sender, batch);
        *has_sent = sender.has_sent;
        TRY(error);
    }
    return NULL;
}
