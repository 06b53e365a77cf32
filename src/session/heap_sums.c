#include "session/heap_sums.h"

#include "profile/writer.h"

/* So many accounts and threads are kept as they are. */
enum { MIN_ROWS_TO_REGROUP = 1 << 14, MANY_THREADS = MIN_ROWS_TO_REGROUP / 4 };

static void follow(struct heap_sums *sums, const struct profile *recording)
{
    if (sums->copier.from)
        return;
    profile_init(&sums->profile);
    sums->ledger = (struct heap_ledger){.profile = &sums->profile, .end_ns = UINT64_MAX};
    sums->copier = (struct row_copier){.from = recording, .to = &sums->profile};
}

/* Threads of one name share a row. */
static thread_id copy_owner(struct row_copier *copier, struct thread thread)
{
    return row_set_intern(
        &copier->to->threads,
        (struct thread){.pid = thread.pid,
                        .tid = thread.pid,
                        .comm = row_copier_copy(copier, CHUNK_STRINGS, thread.comm),
                        .process_name =
                            row_copier_copy(copier, CHUNK_STRINGS, thread.process_name)});
}

static void copy_notes(struct row_copier *copier)
{
    for (uint32_t id = 1; id < copier->from->notes.count; id++)
        row_copier_copy(copier, CHUNK_NOTES, id);
}

struct regrouping {
    struct row_copier copier;
    bool drops_process_names;
};

/* A process that has ended loses its pid, and a thread that has nothing live its name. */
static struct heap_origin regrouped(void *context, struct heap_origin origin, bool is_running,
                                    bool has_live_blocks)
{
    struct regrouping *how = context;
    struct thread thread = how->copier.from->threads.items[origin.thread];
    if (!is_running)
        thread.pid = -1;
    if (!has_live_blocks)
        thread.comm = thread.process_name = how->drops_process_names ? 0 : thread.process_name;
    return (struct heap_origin){.thread = copy_owner(&how->copier, thread),
                                .stack = row_copier_copy(&how->copier, CHUNK_STACKS, origin.stack),
                                .stop = origin.stop};
}

static void regroup(struct heap_sums *sums, bool drops_process_names)
{
    struct profile fresh;
    profile_init(&fresh);
    struct regrouping how = {{.from = &sums->profile, .to = &fresh}, drops_process_names};
    copy_notes(&how.copier);
    heap_ledger_regroup(&sums->ledger, regrouped, &how);
    row_copier_deinit(&how.copier);
    profile_deinit(&sums->profile);
    sums->profile = fresh;
    row_copier_deinit(&sums->copier);
}

static size_t row_count(const struct heap_sums *sums)
{
    return sums->ledger.accounts.count + sums->profile.threads.count;
}

/* A server has ever new processes, and new names for its threads or even for itself. */
static void bound_rows(struct heap_sums *sums)
{
    if (row_count(sums) <= MAX(2 * sums->rows_kept, MIN_ROWS_TO_REGROUP))
        return;
    regroup(sums, false);
    if (sums->profile.threads.count > MANY_THREADS)
        regroup(sums, true);
    sums->rows_kept = row_count(sums);
}

void heap_sums_add(struct heap_sums *sums, const struct profile *recording,
                   const struct sample *sample)
{
    follow(sums, recording);
    bound_rows(sums);
    struct row_copier *copier = &sums->copier;
    struct sample_field fields[SAMPLE_MAX_FIELDS];
    for (size_t i = 0; i < sample->field_count; i++) {
        fields[i] = sample->fields[i];
        fields[i].name = row_copier_copy(copier, CHUNK_STRINGS, fields[i].name);
    }
    struct sample copy = *sample;
    copy.event = row_copier_copy(copier, CHUNK_EVENTS, sample->event);
    copy.thread = copy_owner(copier, recording->threads.items[sample->thread]);
    copy.stack = row_copier_copy(copier, CHUNK_STACKS, sample->stack);
    copy.fields = fields;
    heap_ledger_add(&sums->ledger, &copy, &(struct sink){0});
}

void heap_sums_end_segment(struct heap_sums *sums, const struct profile *recording,
                           struct span late_names)
{
    if (!heap_interval_of(recording))
        return;
    follow(sums, recording);
    copy_notes(&sums->copier);
    row_copier_deinit(&sums->copier);
    if (late_names.size)
        buffer_put(&sums->late_names, late_names.bytes, late_names.size);
}

static struct error *put_bytes(void *buffer, struct span bytes)
{
    buffer_put(buffer, bytes.bytes, bytes.size);
    return NULL;
}

static void describe(struct heap_sums *sums, const struct profile *recording, uint64_t end_ns)
{
    struct profile *profile = &sums->profile;
    copy_notes(&sums->copier);
    for (enum heap_event kind = HEAP_ALLOC; kind <= HEAP_PEAK; kind++)
        heap_event_intern(profile, kind, heap_interval_of(recording));
    /* A value that an earlier snapshot had would not become the latest again. */
    row_set_free(&profile->properties);
    memset(&profile->properties, 0, sizeof profile->properties);
    vector_each (property, &recording->properties)
        profile_set_property(profile, profile_text(recording, property->key),
                             profile_text(recording, property->value));
    profile_set_number(profile, "end_ns", MAX(end_ns, sums->ledger.now_ns));
    heap_ledger_describe(&sums->ledger, profile);
}

struct error *heap_sums_save(struct heap_sums *sums, const struct profile *recording,
                             struct span late_names, uint64_t end_ns, const struct output *output,
                             char **path)
{
    if (!output->path)
        return error_new("a snapshot goes beside the recording, which is a stream here; what has "
                         "been written of that has live and peak too");
    follow(sums, recording);
    describe(sums, recording, end_ns);
    SCOPED(buffer) struct buffer bytes = {0};
    OWNED(writer) struct writer *writer = writer_create(-1, &sums->profile);
    writer_set_output(writer, put_bytes, &bytes);
    struct sink sink = writer_sink(writer);
    for (enum heap_event kind = HEAP_ALLOC; kind <= HEAP_PEAK; kind++)
        heap_ledger_sum_up(&sums->ledger, kind, &sink);
    writer_add_late_names(writer, buffer_span(&sums->late_names));
    writer_add_late_names(writer, late_names);
    return writer_finish(writer) ?: output_save_dated(output, buffer_span(&bytes), path);
}

void heap_sums_deinit(struct heap_sums *sums)
{
    heap_ledger_deinit(&sums->ledger);
    row_copier_deinit(&sums->copier);
    profile_deinit(&sums->profile);
    buffer_deinit(&sums->late_names);
    *sums = (struct heap_sums){0};
}
