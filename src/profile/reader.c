#include "profile/reader.h"

#include "profile/format.h"

#include <zstd.h>

union row {
    struct property property;
    struct event event;
    struct module module;
    struct function function;
    struct frame frame;
    struct stack stack;
    struct thread thread;
    struct note note;
    struct change change;
    struct loss loss;
    struct sample_row sample;
    struct field_row field;
    struct time_span span;
};

struct reader {
    struct profile *profile;
    const struct sink *sink;
    ZSTD_DCtx *decompressor;
    struct buffer payload;
    /* From the ids of the current segment, less one, to those of the profile. */
    VECTOR(uint32_t) ids[CHUNK_TYPE_COUNT];
    VECTOR(uint32_t) depths;     /* by the profile's stack id */
    VECTOR(struct event) events; /* of the current chunk */
    /* For the next chunk of samples, or the current one. */
    VECTOR(struct field_row) fields;
    size_t next_field, next_sample;
    bool has_counters;
    bool ended;
    struct span file;
    struct map late_names; /* from a key to the name's id plus one */
    bool has_late_names;
    struct hint_follower follower;
};

struct column_reader {
    const struct column *column;
    struct cursor values;
    uint64_t previous;
};

static void reader_deinit(struct reader *reader)
{
    ZSTD_freeDCtx(reader->decompressor);
    buffer_deinit(&reader->payload);
    for (size_t type = 0; type < CHUNK_TYPE_COUNT; type++)
        vector_free(&reader->ids[type]);
    vector_free(&reader->depths);
    vector_free(&reader->events);
    vector_free(&reader->fields);
    map_deinit(&reader->late_names);
}

static bool translate(const struct reader *reader, enum chunk_type table, uint64_t *id)
{
    if (*id > reader->ids[table].count)
        return false;
    *id = *id ? reader->ids[table].items[*id - 1] : 0;
    return true;
}

static const char *add_stack(struct reader *reader, struct stack stack)
{
    uint32_t depth = *vector_at(&reader->depths, stack.caller) + 1;
    if (depth > MAX_STACK_DEPTH)
        return "a stack is deeper than the limit of 65536 frames";
    stack_id id = profile_intern_stack(reader->profile, stack);
    *vector_at(&reader->depths, id) = depth;
    vector_push(&reader->ids[CHUNK_STACKS], id);
    return NULL;
}

static void add_events(struct reader *reader)
{
    size_t known = reader->ids[CHUNK_EVENTS].count, count = reader->events.count;
    vector_reserve(&reader->ids[CHUNK_EVENTS], known + count);
    profile_intern_events(reader->profile, reader->events.items, count,
                          reader->ids[CHUNK_EVENTS].items + known);
    reader->ids[CHUNK_EVENTS].count += count;
    reader->events.count = 0;
}

static const char *add_field(struct reader *reader, struct field_row row)
{
    if (reader->fields.count == (size_t)CHUNK_MAX_ROWS * SAMPLE_MAX_FIELDS)
        return "samples have more fields than the limit of 64 each";
    if (row.field.unit == UNIT_TEXT)
        row.field.value = row.text;
    if (row.field.unit == UNIT_STACK)
        row.field.value = row.stack;
    /* One of a later version's types cannot be shown. */
    if (row.field.name && row.field.unit <= UNIT_STACK)
        vector_push(&reader->fields, row);
    return NULL;
}

static uint32_t gather_fields(struct reader *reader, const struct sample_row *row,
                              struct sample_field out[SAMPLE_MAX_COUNTERS + SAMPLE_MAX_FIELDS])
{
    uint32_t count = fields_from_counters(row->counters, out), limit = count + SAMPLE_MAX_FIELDS;
    size_t sample = reader->next_sample++;
    for (; reader->next_field < reader->fields.count; reader->next_field++) {
        const struct field_row *next = &reader->fields.items[reader->next_field];
        if (next->sample > sample)
            break;
        if (next->sample == sample && count < limit)
            out[count++] = next->field;
    }
    return count;
}

/* Values that a later version added are read as the nearest that this one knows. */
static void pass_on(struct reader *reader, enum chunk_type type, union row *row)
{
    const struct sink *sink = reader->sink;
    if (type == CHUNK_SAMPLES && sink->sample) {
        struct sample *sample = &row->sample.sample;
        struct sample_field fields[SAMPLE_MAX_COUNTERS + SAMPLE_MAX_FIELDS];
        sample->stop = sample->stop < STOP_COUNT ? sample->stop : STOP_UNKNOWN;
        if (UNLIKELY(reader->has_counters || reader->fields.count)) {
            sample->field_count = gather_fields(reader, &row->sample, fields);
            sample->fields = fields;
        }
        sink->sample(sink->context, sample);
    } else if (type == CHUNK_CHANGES && sink->change) {
        sink->change(sink->context, &row->change);
    } else if (type == CHUNK_LOSSES) {
        row->loss.cause =
            row->loss.cause < LOSS_CAUSE_COUNT ? row->loss.cause : LOSS_UNKNOWN_RECORD;
        profile_add_loss(reader->profile, sink, &row->loss);
    }
}

/* This and the functions below return what is wrong, or NULL. */
static const char *add_row(struct reader *reader, enum chunk_type type, union row *row)
{
    struct profile *profile = reader->profile;
    uint32_t id;
    switch (type) {
    case CHUNK_PROPERTIES:
        id = row_set_intern(&profile->properties, row->property);
        break;
    case CHUNK_EVENTS:
        vector_push(&reader->events, row->event);
        return NULL;
    case CHUNK_MODULES:
        id = row_set_intern(&profile->modules, row->module);
        break;
    case CHUNK_FUNCTIONS:
        id = row_set_intern(&profile->functions, row->function);
        break;
    case CHUNK_FRAMES:
        id = row_set_intern(&profile->frames, row->frame);
        break;
    case CHUNK_THREADS:
        id = row_set_intern(&profile->threads, row->thread);
        break;
    case CHUNK_NOTES:
        id = row_set_intern(&profile->notes, row->note);
        break;
    case CHUNK_STACKS:
        return add_stack(reader, row->stack);
    case CHUNK_FIELDS:
        return add_field(reader, row->field);
    case CHUNK_SPANS:
        vector_push(&profile->spans, row->span);
        return NULL;
    default:
        pass_on(reader, type, row);
        return NULL;
    }
    vector_push(&reader->ids[type], id);
    return NULL;
}

static const char *read_row(struct reader *reader, enum chunk_type type,
                            struct column_reader *columns, size_t column_count, union row *row)
{
    for (struct column_reader *at = columns; at < columns + column_count; at++) {
        uint64_t value = column_decode(at->column, cursor_uleb(&at->values),
                                       reader->ids[type].count + 1, &at->previous);
        if (at->values.failed)
            return "a column is shorter than its table";
        if (at->column->refers_to && !translate(reader, at->column->refers_to, &value))
            return "a row refers to one that is not defined";
        char *field = (char *)row + at->column->offset;
        if (at->column->size == 8)
            memcpy(field, &value, 8);
        else if (at->column->size == 4)
            memcpy(field, &value, 4);
        else
            memcpy(field, &value, 2);
    }
    return add_row(reader, type, row);
}

static const char *read_table(struct reader *reader, enum chunk_type type, struct cursor payload)
{
    const struct table *table = &format_tables[type];
    struct column_reader columns[MAX_COLUMNS];
    size_t column_count = 0;
    uint64_t row_count = cursor_uleb(&payload);
    while (payload.left && column_count < MAX_COLUMNS) {
        uint64_t number = cursor_uleb(&payload);
        struct span values = cursor_take(&payload, cursor_uleb(&payload));
        if (number < MAX_COLUMNS && table->columns[number].size)
            columns[column_count++] = (struct column_reader){.column = &table->columns[number],
                                                             .values = cursor_over(values)};
    }
    if (payload.failed || payload.left || row_count > CHUNK_MAX_ROWS)
        return "a table is malformed";
    reader->has_counters = false;
    for (size_t i = 0; i < column_count && type == CHUNK_SAMPLES; i++)
        reader->has_counters |= columns[i].column->offset >= offsetof(struct sample_row, counters);
    const char *fault = NULL;
    /* Every row overwrites the same columns, and the absent ones stay zero. */
    union row row;
    memset(&row, 0, sizeof row);
    for (uint64_t i = 0; i < row_count && !fault; i++)
        fault = read_row(reader, type, columns, column_count, &row);
    if (reader->events.count)
        add_events(reader);
    if (type == CHUNK_SAMPLES)
        reader->fields.count = reader->next_field = reader->next_sample = 0;
    return fault;
}

static const char *read_chunk(struct reader *reader, struct cursor *file);
static struct error *read_header(struct cursor *cursor, const char *path);

/* They come after the samples that need them, so they take a pass of their own. */
static void read_late_names(struct reader *reader)
{
    map_deinit(&reader->late_names);
    SCOPED(reader)
    struct reader ahead = {.profile = reader->profile,
                           .sink = NULL,
                           .follower = reader->follower,
                           .decompressor = memory_checked(ZSTD_createDCtx())};
    for (struct cursor file = cursor_over(reader->file); file.left;) {
        struct cursor header = file;
        uint16_t type = cursor_u32(&header);
        uint32_t stored_size = cursor_u32(&header);
        if (recording_recognise((struct span){file.at, file.left}))
            error_discard(read_header(&file, ""));
        else if (type != CHUNK_LATE_NAMES)
            cursor_take(&file, (uint64_t)CHUNK_HEADER_SIZE + stored_size);
        else if (read_chunk(&ahead, &file))
            break;
    }
    reader->late_names = ahead.late_names;
    ahead.late_names = (struct map){0};
    reader->has_late_names = true;
}

static string_id intern_string(struct reader *reader, const char *text)
{
    if (*text != *LATE_NAME_PREFIX || strspn(text + 1, "0123456789abcdef") < LATE_KEY_DIGITS)
        return profile_intern(reader->profile, text);
    if (!reader->has_late_names)
        read_late_names(reader);
    char key[LATE_KEY_DIGITS + 1] = "";
    memcpy(key, text + 1, LATE_KEY_DIGITS);
    uint64_t late = map_get(&reader->late_names, strtoull(key, NULL, 16));
    return late ? late - 1 : profile_intern(reader->profile, text + 1 + LATE_KEY_DIGITS);
}

static void read_late_name(struct reader *reader, struct cursor *payload)
{
    uint64_t key = cursor_uleb(payload);
    const char *text = cursor_string(payload);
    struct hint_follower *follower = &reader->follower;
    if (key & LATE_KEY_HINT)
        text = follower->follow ? follower->follow(follower->context, text) : NULL;
    if (text)
        map_set(&reader->late_names, key & ~LATE_KEY_HINT,
                profile_intern(reader->profile, text) + UINT64_C(1));
}

static const char *read_payload(struct reader *reader, enum chunk_type type, struct cursor payload)
{
    reader->ended = type == CHUNK_END;
    if (format_tables[type].row_size)
        return read_table(reader, type, payload);
    if (type == CHUNK_SEGMENT) {
        for (size_t table = 0; table < CHUNK_TYPE_COUNT; table++)
            reader->ids[table].count = 0;
        reader->fields.count = 0;
    } else if (type == CHUNK_STRINGS) {
        while (payload.left)
            vector_push(&reader->ids[type], intern_string(reader, cursor_string(&payload)));
    } else if (type == CHUNK_LATE_NAMES && !reader->has_late_names) {
        while (payload.left)
            read_late_name(reader, &payload);
    } else if (type == CHUNK_ATTACHMENT) {
        uint64_t module = cursor_uleb(&payload);
        if (!translate(reader, CHUNK_MODULES, &module))
            return "an attachment belongs to no module";
        profile_attach(reader->profile, module, cursor_take(&payload, payload.left));
    }
    return payload.failed ? "a chunk is malformed" : NULL;
}

/* Where the file ends within the chunk, the cursor fails. */
static const char *read_chunk(struct reader *reader, struct cursor *file)
{
    const uint8_t *header = file->at;
    uint16_t type = cursor_u16(file), flags = cursor_u16(file);
    uint32_t stored_size = cursor_u32(file), size = cursor_u32(file), checksum = cursor_u32(file);
    if (size > CHUNK_MAX_BYTES || stored_size > ZSTD_COMPRESSBOUND((size_t)CHUNK_MAX_BYTES))
        return "a chunk is larger than the limit of 64 MiB";
    struct span stored = cursor_take(file, stored_size);
    if (file->failed)
        return NULL;
    if (checksum != chunk_checksum(header, stored))
        return "a chunk does not match its checksum";
    if (!type || type >= CHUNK_TYPE_COUNT)
        return flags & CHUNK_MAY_BE_SKIPPED ? NULL : "a chunk needs a newer Sonde";
    if (type == CHUNK_SPANS && !reader->profile->wants_spans)
        return NULL;

    vector_reserve(&reader->payload, size);
    if (size && ZSTD_decompressDCtx(reader->decompressor, reader->payload.items, size, stored.bytes,
                                    stored.size) != size)
        return "a chunk does not decompress";
    return read_payload(reader, type, (struct cursor){.at = reader->payload.items, .left = size});
}

/* After a power cut, a file's last blocks can be there without their content. */
static bool is_all_zeros(struct span bytes)
{
    return !bytes.size ||
           (!bytes.bytes[0] && memcmp(bytes.bytes, bytes.bytes + 1, bytes.size - 1) == 0);
}

bool recording_recognise(struct span bytes)
{
    return bytes.size && span_starts_with(bytes, FORMAT_MAGIC, MIN(bytes.size, FORMAT_MAGIC_SIZE));
}

static struct error *read_header(struct cursor *cursor, const char *path)
{
    cursor_take(cursor, FORMAT_MAGIC_SIZE);
    uint32_t version = cursor_u32(cursor), size = cursor_u32(cursor);
    if (!cursor->failed && version != FORMAT_VERSION)
        return error_new("%s has format version %u, and this Sonde reads up to version %d", path,
                         version, FORMAT_VERSION);
    cursor_take(cursor, MAX(size, FORMAT_HEADER_SIZE) - FORMAT_HEADER_SIZE);
    return NULL;
}

/* @p file is NULL unless it holds the bytes, whose pages can then be given back. */
static struct error *read_all(struct span bytes, const struct mapped_file *file, const char *path,
                              struct profile *profile, const struct sink *sink,
                              struct hint_follower follower)
{
    SCOPED(reader)
    struct reader reader = {.profile = profile,
                            .sink = sink,
                            .decompressor = memory_checked(ZSTD_createDCtx()),
                            .ended = true,
                            .follower = follower,
                            .file = bytes};
    for (struct cursor cursor = cursor_over(bytes); cursor.left;) {
        struct span rest = {cursor.at, cursor.left};
        /* Recordings may be joined with cat, a killed recorder's too. No chunk starts like one. */
        if (recording_recognise(rest)) {
            TRY(read_header(&cursor, path));
            profile->interrupted |= !reader.ended;
            reader.ended = false;
            continue;
        }
        const char *fault = read_chunk(&reader, &cursor);
        if (fault && !is_all_zeros(rest) && !profile->damage)
            profile->damage = string_format("%s is damaged at offset %zu: %s", path,
                                            bytes.size - rest.size, fault);
        if (fault) {
            profile->interrupted |= is_all_zeros(rest);
            break;
        }
        if (file && rest.size >> 20 != cursor.left >> 20)
            mapped_file_release(file, span_slice(bytes, 0, bytes.size - cursor.left));
    }
    profile->interrupted |= !reader.ended;
    return NULL;
}

struct error *recording_read(const struct mapped_file *file, const char *path,
                             struct profile *profile, const struct sink *sink)
{
    return recording_read_following(file, path, profile, sink, (struct hint_follower){0});
}

struct error *recording_read_following(const struct mapped_file *file, const char *path,
                                       struct profile *profile, const struct sink *sink,
                                       struct hint_follower follower)
{
    return read_all(file->span, file, path, profile, sink, follower);
}

struct error *recording_read_bytes(struct span bytes, struct profile *profile,
                                   const struct sink *sink, struct hint_follower follower)
{
    return read_all(bytes, NULL, "what is kept in memory", profile, sink, follower);
}
