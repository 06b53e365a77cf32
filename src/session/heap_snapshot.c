#include "session/heap_snapshot.h"

#include "profile/writer.h"

static struct error *put_bytes(void *buffer, struct span bytes)
{
    buffer_put(buffer, bytes.bytes, bytes.size);
    return NULL;
}

static struct error *write_sums(struct heap_ledger *ledger, struct span late_names,
                                struct buffer *out)
{
    OWNED(writer) struct writer *writer = writer_create(-1, ledger->profile);
    writer_set_output(writer, put_bytes, out);
    struct sink sink = writer_sink(writer);
    for (enum heap_event kind = HEAP_ALLOC; kind <= HEAP_PEAK; kind++)
        heap_ledger_sum_up(ledger, kind, &sink);
    writer_add_late_names(writer, late_names);
    return writer_finish(writer);
}

struct error *heap_snapshot_save(struct heap_ledger *ledger, struct span late_names,
                                 uint64_t end_ns, const struct output *output, char **path)
{
    if (!output->path)
        return error_new("a snapshot goes beside the recording, which is a stream here; what has "
                         "been written of that has live and peak too");
    /* The snapshot's properties must not get into the recording that goes on. */
    struct profile *profile = ledger->profile;
    __typeof__(profile->properties) lasting = profile->properties;
    memset(&profile->properties, 0, sizeof profile->properties);
    vector_each (property, &lasting)
        (void)row_set_intern(&profile->properties, *property);
    profile_set_number(profile, "end_ns", MAX(end_ns, ledger->now_ns));
    heap_ledger_describe(ledger);
    SCOPED(buffer) struct buffer bytes = {0};
    struct error *error = write_sums(ledger, late_names, &bytes);
    row_set_free(&profile->properties);
    profile->properties = lasting;
    return error ?: output_save_dated(output, buffer_span(&bytes), path);
}
