#include "profile/writer.h"

#include "profile/format.h"

#include <zstd.h>

enum { COMPRESSION_LEVEL = 3, STRINGS_PER_CHUNK_BYTES = 1 << 20 };

struct writer {
    int fd;
    writer_output *put;
    void *put_context;
    const struct profile *profile;
    ZSTD_CCtx *compressor;
    size_t next_id[CHUNK_TYPE_COUNT]; /* of each table: the first row that is not written yet */
    size_t attachments_written, spans_written;
    VECTOR(struct sample_row) samples;
    VECTOR(struct field_row) fields; /* `sample` is an index of `samples` until they are written */
    VECTOR(struct change) changes;
    VECTOR(struct loss) losses;
    struct buffer column, payload, output;
    uint64_t bytes_written;
};

static bool may_be_skipped(enum chunk_type type)
{
    return type == CHUNK_LATE_NAMES || type == CHUNK_ATTACHMENT || type == CHUNK_CHANGES ||
           type == CHUNK_FIELDS || type == CHUNK_SPANS;
}

/* Compress the payload, and move it to the output. */
static void put_chunk(struct writer *writer, enum chunk_type type)
{
    struct buffer *output = &writer->output;
    size_t room = ZSTD_compressBound(writer->payload.count);
    vector_reserve(output, output->count + CHUNK_HEADER_SIZE + room);
    uint8_t *header = output->items + output->count, *stored = header + CHUNK_HEADER_SIZE;
    size_t size = 0;
    if (writer->payload.count)
        size = ZSTD_compress2(writer->compressor, stored, room, writer->payload.items,
                              writer->payload.count);
    /* With room for the worst case, only an allocation can fail. */
    memory_checked(ZSTD_isError(size) ? NULL : stored);

    buffer_put_uint(output, type, 2);
    buffer_put_uint(output, may_be_skipped(type) ? CHUNK_MAY_BE_SKIPPED : 0, 2);
    buffer_put_uint(output, size, 4);
    buffer_put_uint(output, writer->payload.count, 4);
    buffer_put_uint(output, chunk_checksum(header, (struct span){stored, size}), 4);
    output->count += size;
    writer->payload.count = 0;
}

static void put_column(struct writer *writer, enum chunk_type type, size_t number,
                       const uint8_t *rows, size_t count)
{
    const struct table *table = &format_tables[type];
    const struct column *column = &table->columns[number];
    uint64_t previous = 0, any_bits = 0;
    writer->column.count = 0;
    for (size_t row = 0; row < count; row++) {
        struct cursor field = {.at = rows + row * table->row_size + column->offset,
                               .left = column->size};
        uint64_t value = column->size == 8   ? cursor_u64(&field)
                         : column->size == 4 ? cursor_u32(&field)
                                             : cursor_u16(&field);
        any_bits |= value;
        buffer_put_uleb(&writer->column,
                        column_encode(column, value, writer->next_id[type] + row, &previous));
    }
    if (!any_bits)
        return;
    buffer_put_uleb(&writer->payload, number);
    buffer_put_uleb(&writer->payload, writer->column.count);
    buffer_put(&writer->payload, writer->column.items, writer->column.count);
}

static void put_rows(struct writer *writer, enum chunk_type type, const void *rows, size_t count)
{
    const struct table *table = &format_tables[type];
    for (size_t done = 0; done < count;) {
        size_t batch = MIN(count - done, CHUNK_MAX_ROWS);
        buffer_put_uleb(&writer->payload, batch);
        for (size_t number = 0; table->columns[number].size; number++)
            put_column(writer, type, number, (const uint8_t *)rows + done * table->row_size, batch);
        put_chunk(writer, type);
        writer->next_id[type] += batch;
        done += batch;
    }
}

#define PUT_NEW_ROWS(writer, type, set)                                                            \
    put_rows(writer, type, (set)->items + (writer)->next_id[type],                                 \
             (set)->count - (writer)->next_id[type])

#define PUT_PENDING_ROWS(writer, type, pending)                                                    \
    (put_rows(writer, type, (pending)->items, (pending)->count), (pending)->count = 0)

static void put_new_strings(struct writer *writer)
{
    const struct strings *strings = &writer->profile->strings;
    for (size_t *id = &writer->next_id[CHUNK_STRINGS]; *id < strings_count(strings);) {
        const char *text = strings_get(strings, (*id)++);
        buffer_put(&writer->payload, text, strnlen(text, STRINGS_PER_CHUNK_BYTES));
        buffer_put_uint(&writer->payload, 0, 1);
        if (writer->payload.count >= STRINGS_PER_CHUNK_BYTES || *id == strings_count(strings))
            put_chunk(writer, CHUNK_STRINGS);
    }
}

static void put_samples(struct writer *writer)
{
    size_t field = 0;
    for (size_t first = 0; first < writer->samples.count; first += CHUNK_MAX_ROWS) {
        size_t count = MIN(writer->samples.count - first, CHUNK_MAX_ROWS), first_field = field;
        for (; field < writer->fields.count && writer->fields.items[field].sample < first + count;
             field++)
            writer->fields.items[field].sample -= first;
        if (field > first_field)
            put_rows(writer, CHUNK_FIELDS, writer->fields.items + first_field, field - first_field);
        put_rows(writer, CHUNK_SAMPLES, writer->samples.items + first, count);
    }
    writer->samples.count = writer->fields.count = 0;
}

static void put_all_new(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    put_new_strings(writer);
    PUT_NEW_ROWS(writer, CHUNK_PROPERTIES, &profile->properties);
    PUT_NEW_ROWS(writer, CHUNK_EVENTS, &profile->events);
    PUT_NEW_ROWS(writer, CHUNK_MODULES, &profile->modules);
    PUT_NEW_ROWS(writer, CHUNK_FUNCTIONS, &profile->functions);
    PUT_NEW_ROWS(writer, CHUNK_FRAMES, &profile->frames);
    PUT_NEW_ROWS(writer, CHUNK_STACKS, &profile->stacks);
    PUT_NEW_ROWS(writer, CHUNK_THREADS, &profile->threads);
    PUT_NEW_ROWS(writer, CHUNK_NOTES, &profile->notes);
    while (writer->attachments_written < profile->attachments.count) {
        const struct attachment *attachment =
            &profile->attachments.items[writer->attachments_written++];
        buffer_put_uleb(&writer->payload, attachment->module);
        buffer_put(&writer->payload, attachment->bytes.bytes, attachment->bytes.size);
        put_chunk(writer, CHUNK_ATTACHMENT);
    }
    PUT_PENDING_ROWS(writer, CHUNK_CHANGES, &writer->changes);
    PUT_PENDING_ROWS(writer, CHUNK_LOSSES, &writer->losses);
    if (writer->spans_written < profile->spans.count)
        put_rows(writer, CHUNK_SPANS, profile->spans.items + writer->spans_written,
                 profile->spans.count - writer->spans_written);
    writer->spans_written = profile->spans.count;
    put_samples(writer);
}

void writer_add_late_names(struct writer *writer, struct span names)
{
    for (struct cursor cursor = cursor_over(names); cursor.left;) {
        const uint8_t *start = cursor.at;
        cursor_uleb(&cursor);
        cursor_string(&cursor);
        buffer_put(&writer->payload, start, cursor.at - start);
        if (writer->payload.count >= STRINGS_PER_CHUNK_BYTES || !cursor.left)
            put_chunk(writer, CHUNK_LATE_NAMES);
    }
}

static struct error *write_output(struct writer *writer)
{
    struct span bytes = buffer_span(&writer->output);
    writer->output.count = 0;
    if (writer->put)
        TRY(writer->put(writer->put_context, bytes));
    else if (!fd_write_all(writer->fd, bytes))
        return error_errno("cannot write the recording");
    writer->bytes_written += bytes.size;
    return NULL;
}

struct error *writer_flush(struct writer *writer)
{
    put_all_new(writer);
    return write_output(writer);
}

struct error *writer_finish(struct writer *writer)
{
    put_all_new(writer);
    put_chunk(writer, CHUNK_END);
    return write_output(writer);
}

void writer_begin_segment(struct writer *writer)
{
    for (size_t type = 0; type < CHUNK_TYPE_COUNT; type++)
        writer->next_id[type] = 1;
    writer->attachments_written = writer->spans_written = 0;
    put_chunk(writer, CHUNK_SEGMENT);
}

struct writer *writer_create(int fd, const struct profile *profile)
{
    struct writer *writer = NEW(struct writer);
    writer->fd = fd;
    writer->profile = profile;
    writer->compressor = memory_checked(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    buffer_put(&writer->output, FORMAT_MAGIC, FORMAT_MAGIC_SIZE);
    buffer_put_uint(&writer->output, FORMAT_VERSION, 4);
    buffer_put_uint(&writer->output, FORMAT_HEADER_SIZE, 4);
    writer_begin_segment(writer);
    return writer;
}

void writer_set_output(struct writer *writer, writer_output *output, void *context)
{
    writer->put = output;
    writer->put_context = context;
}

void writer_destroy(struct writer *writer)
{
    if (!writer)
        return;
    ZSTD_freeCCtx(writer->compressor);
    vector_free(&writer->samples);
    vector_free(&writer->fields);
    vector_free(&writer->changes);
    vector_free(&writer->losses);
    buffer_deinit(&writer->column);
    buffer_deinit(&writer->payload);
    buffer_deinit(&writer->output);
    free(writer);
}

static struct field_row row_of_field(struct sample_field field, uint32_t sample)
{
    struct field_row row = {.field = field, .sample = sample};
    if (field.unit == UNIT_TEXT) {
        row.text = field.value;
        row.field.value = 0;
    } else if (field.unit == UNIT_STACK) {
        row.stack = field.value;
        row.field.value = 0;
    }
    return row;
}

static void keep_sample(void *context, const struct sample *sample)
{
    struct writer *writer = context;
    struct sample_row row = {.sample = *sample};
    for (size_t i = 0; i < MIN(sample->field_count, SAMPLE_MAX_FIELDS); i++) {
        struct sample_field field = sample->fields[i];
        if (field.name)
            vector_push(&writer->fields, row_of_field(field, writer->samples.count));
        else
            row.counters[field.follower] = field.value;
    }
    vector_push(&writer->samples, row);
}

static void keep_change(void *writer, const struct change *change)
{
    vector_push(&((struct writer *)writer)->changes, *change);
}

static void keep_loss(void *writer, const struct loss *loss)
{
    vector_push(&((struct writer *)writer)->losses, *loss);
}

struct sink writer_sink(struct writer *writer)
{
    return (struct sink){
        .context = writer, .sample = keep_sample, .change = keep_change, .loss = keep_loss};
}

uint64_t writer_bytes_written(const struct writer *writer)
{
    return writer->bytes_written;
}
