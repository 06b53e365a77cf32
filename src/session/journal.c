#include "session/journal.h"

#include "session/run_facts.h"
#include "session/snapshot_stream.h"

/* These bound the memory of a long recording. */
enum {
    SEGMENT_STACKS = 1 << 20,
    SEGMENT_THREADS = 1 << 16,
    SEGMENT_SPANS = 1 << 20,
    SEGMENT_STRINGS = 1 << 20
};

#define PASS(sink, kind, item) ((sink).kind ? (sink).kind((sink).context, item) : (void)0)

static bool must_sort(const struct journal *journal)
{
    return journal->writer && journal->settings.has_several_sources;
}

static void take_sample(void *context, const struct sample *sample)
{
    struct journal *journal = context;
    summary_add(&journal->summary, &journal->profile, sample);
    if (UNLIKELY(journal->profile.events.items[sample->event].flags & EVENT_HEAP))
        heap_sums_add(&journal->heap, &journal->profile, sample);
    if (must_sort(journal))
        sorter_add_sample(&journal->sorter, sample);
    else
        PASS(journal->writer_sink, sample, sample);
    PASS(journal->settings.watcher, sample, sample);
}

static void take_change(void *context, const struct change *change)
{
    struct journal *journal = context;
    if (must_sort(journal))
        vector_push(&journal->sorter.changes, *change);
    else
        PASS(journal->writer_sink, change, change);
    PASS(journal->settings.watcher, change, change);
}

static void take_loss(void *context, const struct loss *loss)
{
    struct journal *journal = context;
    PASS(journal->writer_sink, loss, loss);
    PASS(journal->settings.watcher, loss, loss);
}

struct sink journal_sink(struct journal *journal)
{
    return (struct sink){
        .context = journal, .sample = take_sample, .change = take_change, .loss = take_loss};
}

/* A stalled reader holds up the recording, but not the end of --duration. */
static struct error *put_bytes(void *context, struct span bytes)
{
    struct journal *journal = context;
    if (!journal->flight_recorder.keep_ns)
        return output_write(&journal->output, bytes, journal->deadline_ns);
    flight_recorder_add(&journal->flight_recorder, bytes);
    return NULL;
}

static void create_writer(struct journal *journal)
{
    journal->writer = writer_create(journal->output.fd, &journal->profile);
    writer_set_output(journal->writer, put_bytes, journal);
    journal->writer_sink = writer_sink(journal->writer);
}

struct error *journal_init(struct journal *journal, const struct journal_settings *settings)
{
    journal->settings = *settings;
    journal->output.fd = -1;
    profile_init(&journal->profile);
    if (!settings->output)
        return NULL;
    TRY(output_init(&journal->output, settings->output));
    journal->flight_recorder.keep_ns = settings->keep_last_ns;
    if (settings->keep_last_ns && !journal->output.path && !settings->streams_snapshots)
        return error_usage("--keep-last writes files, and %s is a stream", settings->output);
    create_writer(journal);
    return NULL;
}

void journal_deinit(struct journal *journal)
{
    sorter_deinit(&journal->sorter);
    vector_each (note, &journal->notes) {
        free(note->kind);
        free(note->text);
    }
    vector_free(&journal->notes);
    writer_destroy(journal->writer);
    late_names_deinit(&journal->late_names);
    flight_recorder_deinit(&journal->flight_recorder);
    heap_sums_deinit(&journal->heap);
    output_deinit(&journal->output);
    buffer_deinit(&journal->resolved_names);
    summary_deinit(&journal->summary);
    profile_deinit(&journal->profile);
}

void journal_keep_note(struct journal *journal, const char *kind, const char *text)
{
    vector_push(&journal->notes,
                (struct lasting_note){.kind = string_copy(kind), .text = string_copy(text)});
}

static void add_lasting_notes(struct journal *journal)
{
    vector_each (note, &journal->notes)
        profile_add_note(&journal->profile, note->kind, note->text);
}

static void restart_profile(struct journal *journal, bool is_new_file)
{
    summary_end_segment(&journal->summary);
    heap_sums_end_segment(&journal->heap, &journal->profile, buffer_span(&journal->resolved_names));
    journal->resolved_names.count = 0;
    profile_restart(&journal->profile);
    journal->settings.restarted(journal->settings.context, is_new_file);
}

void journal_forget(struct journal *journal)
{
    restart_profile(journal, false);
}

static struct error *write_pending(struct journal *journal, bool is_last)
{
    if (!journal->writer || journal->has_write_failed)
        return NULL;
    sorter_drain(&journal->sorter, &journal->writer_sink);
    SCOPED(buffer) struct buffer names = {0};
    late_names_resolve(&journal->late_names, journal->settings.jit, &journal->profile, is_last,
                       &names);
    writer_add_late_names(journal->writer, buffer_span(&names));
    if (names.count)
        buffer_put(&journal->resolved_names, names.items, names.count);
    struct error *error = is_last ? writer_finish(journal->writer) : writer_flush(journal->writer);
    journal->has_write_failed = error;
    return error_wrap(error, "%s",
                      journal->output.path ? journal->output.path : journal->settings.output);
}

struct hidden_code journal_hidden_code(const struct journal *journal)
{
    struct hidden_code code = journal->earlier_code;
    hidden_code_add(
        &code, &(struct hidden_code_source){.profile = &journal->profile,
                                            .summary = &journal->summary,
                                            .late_names = buffer_span(&journal->resolved_names)});
    return code;
}

static void begin_segment(struct journal *journal)
{
    bool stands_alone = journal->flight_recorder.keep_ns;
    journal->earlier_code = journal_hidden_code(journal);
    writer_begin_segment(journal->writer);
    restart_profile(journal, stands_alone);
    if (!stands_alone)
        return;
    flight_recorder_end_segment(&journal->flight_recorder);
    add_lasting_notes(journal);
}

struct error *journal_flush(struct journal *journal)
{
    bool ends_segment =
        journal->writer && (journal->profile.stacks.count > SEGMENT_STACKS ||
                            journal->profile.threads.count > SEGMENT_THREADS ||
                            journal->profile.spans.count > SEGMENT_SPANS ||
                            strings_count(&journal->profile.strings) > SEGMENT_STRINGS ||
                            flight_recorder_wants_segment(&journal->flight_recorder));
    TRY(write_pending(journal, false));
    if (ends_segment)
        begin_segment(journal);
    return NULL;
}

static struct error *write_kept(struct journal *journal, uint64_t end_ns, char **dated_path)
{
    SCOPED(buffer) struct buffer bytes = {0};
    TRY(flight_recorder_cut(&journal->flight_recorder, end_ns, &bytes, &journal->snapshot));
    return snapshot_write(&journal->output, buffer_span(&bytes), dated_path);
}

struct error *journal_save_heap(struct journal *journal, uint64_t end_ns, char **path)
{
    return write_pending(journal, false)
               ?: heap_sums_save(&journal->heap, &journal->profile,
                                 buffer_span(&journal->resolved_names), end_ns, &journal->output,
                                 path);
}

struct error *journal_save_kept(struct journal *journal, uint64_t end_ns, char **path)
{
    TRY(write_pending(journal, true));
    struct error *error = write_kept(journal, end_ns, path);
    begin_segment(journal);
    return error;
}

struct error *journal_rotate(struct journal *journal, const char *path, int clock)
{
    SCOPED(output) struct output other = {.fd = -1};
    TRY(output_init(&other, path));
    TRY(output_commit(&other));
    run_facts_set_end(&journal->profile, clock);
    struct error *error = write_pending(journal, true);
    if (error) {
        unlink(other.path ?: path);
        return error;
    }
    writer_destroy(journal->writer);
    output_deinit(&journal->output);
    journal->output = other;
    other = (struct output){.fd = -1};
    create_writer(journal);

    run_facts_forget_times(&journal->profile);
    restart_profile(journal, true);
    run_facts_set_start(&journal->profile, clock);
    add_lasting_notes(journal);
    map_deinit(&journal->summary.cuts);
    strings_deinit(&journal->summary.modules);
    journal->summary.modules = (struct strings){0};
    return NULL;
}

struct error *journal_finish(struct journal *journal, uint64_t end_ns)
{
    struct error *error = write_pending(journal, true);
    /* For the summary: readers work it out anew. */
    heap_ledger_describe(&journal->heap.ledger, &journal->profile);
    if (!error && journal->flight_recorder.keep_ns)
        error = write_kept(journal, end_ns, NULL);
    if (!journal->output.backlog.count)
        fd_cleanup(&journal->output.fd);
    return error;
}

struct error *journal_write_backlog(struct journal *journal)
{
    if (!journal->output.backlog.count)
        return NULL;
    return error_wrap(output_write(&journal->output, (struct span){0}, UINT64_MAX), "%s",
                      journal->settings.output);
}
