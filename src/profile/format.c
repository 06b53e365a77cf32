#include "profile/format.h"

#include <xxhash.h>

#define COLUMN(type, field, coding, refers_to)                                                     \
    {                                                                                              \
        offsetof(struct type, field), sizeof(((struct type *)0)->field), CODING_##coding,          \
            refers_to                                                                              \
    }
#define PLAIN(type, field) COLUMN(type, field, PLAIN, 0)
#define DELTA(type, field) COLUMN(type, field, DELTA, 0)
#define ID(type, field, table) COLUMN(type, field, FRESH, CHUNK_##table)
#define PLAIN_ID(type, field, table) COLUMN(type, field, PLAIN, CHUNK_##table)
#define TABLE(type, ...)                                                                           \
    {                                                                                              \
        sizeof(struct type),                                                                       \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

const struct table format_tables[CHUNK_TYPE_COUNT] = {
    [CHUNK_PROPERTIES] = TABLE(property, ID(property, key, STRINGS), ID(property, value, STRINGS)),
    [CHUNK_EVENTS] =
        TABLE(event, ID(event, name, STRINGS), PLAIN(event, type), PLAIN(event, config),
              PLAIN(event, config1), PLAIN(event, config2), PLAIN(event, frequency),
              PLAIN(event, period), PLAIN(event, flags), PLAIN(event, position)),
    [CHUNK_MODULES] =
        TABLE(module, ID(module, path, STRINGS), ID(module, build_id, STRINGS),
              PLAIN(module, code_hash), PLAIN(module, kind), PLAIN(module, problem),
              PLAIN(module, machine), PLAIN(module, flags), PLAIN(module, text_start)),
    [CHUNK_FUNCTIONS] =
        TABLE(function, PLAIN_ID(function, module, MODULES), ID(function, symbol, STRINGS),
              DELTA(function, start), ID(function, file, STRINGS), PLAIN(function, ordinal),
              PLAIN(function, siblings), PLAIN(function, namesakes),
              ID(function, position, STRINGS), PLAIN(function, first_line)),
    [CHUNK_FRAMES] = TABLE(frame, ID(frame, function, FUNCTIONS), PLAIN(frame, offset),
                           PLAIN(frame, is_call), PLAIN(frame, flags)),
    [CHUNK_STACKS] =
        TABLE(stack, COLUMN(stack, caller, BACK, CHUNK_STACKS), ID(stack, frame, FRAMES)),
    [CHUNK_THREADS] = TABLE(thread, DELTA(thread, pid), DELTA(thread, tid),
                            ID(thread, comm, STRINGS), ID(thread, process_name, STRINGS)),
    [CHUNK_NOTES] = TABLE(note, ID(note, kind, STRINGS), ID(note, text, STRINGS),
                          DELTA(note, time_ns), DELTA(note, end_ns), DELTA(note, cpu)),
    [CHUNK_CHANGES] = TABLE(change, DELTA(change, time_ns), PLAIN(change, kind), DELTA(change, pid),
                            PLAIN(change, parent_pid), PLAIN_ID(change, module, MODULES),
                            PLAIN(change, start), PLAIN(change, size), PLAIN(change, file_offset),
                            PLAIN(change, address), ID(change, cmdline, STRINGS)),
    [CHUNK_LOSSES] =
        TABLE(loss, DELTA(loss, time_ns), PLAIN(loss, cause), PLAIN(loss, count), DELTA(loss, cpu)),
    [CHUNK_SAMPLES] = TABLE(
        sample_row, DELTA(sample_row, sample.time_ns), DELTA(sample_row, sample.period),
        PLAIN_ID(sample_row, sample.event, EVENTS), PLAIN_ID(sample_row, sample.thread, THREADS),
        ID(sample_row, sample.stack, STACKS), PLAIN(sample_row, sample.cpu),
        PLAIN(sample_row, sample.stop), PLAIN(sample_row, sample.repeats),
        PLAIN(sample_row, counters[0]), PLAIN(sample_row, counters[1]),
        PLAIN(sample_row, counters[2]), PLAIN(sample_row, counters[3]),
        PLAIN(sample_row, counters[4]), PLAIN(sample_row, counters[5]),
        PLAIN(sample_row, counters[6]), PLAIN(sample_row, counters[7])),
    [CHUNK_FIELDS] = TABLE(field_row, DELTA(field_row, sample), ID(field_row, field.name, STRINGS),
                           PLAIN(field_row, field.unit), PLAIN(field_row, field.value),
                           ID(field_row, text, STRINGS), ID(field_row, stack, STACKS)),
    [CHUNK_SPANS] =
        TABLE(time_span, DELTA(time_span, start_ns), PLAIN(time_span, duration_ns),
              DELTA(time_span, pid), DELTA(time_span, tid), ID(time_span, name, STRINGS)),
};

uint64_t column_encode(const struct column *column, uint64_t value, uint64_t row_id,
                       uint64_t *previous)
{
    uint64_t change = value - *previous;
    switch (column->coding) {
    case CODING_DELTA:
        *previous = value;
        return change << 1 ^ -(change >> 63);
    case CODING_FRESH:
        if (value <= *previous)
            return value << 1;
        *previous = value;
        return change << 1 | 1;
    case CODING_BACK:
        return row_id - value;
    default:
        return value;
    }
}

uint64_t column_decode(const struct column *column, uint64_t stored, uint64_t row_id,
                       uint64_t *previous)
{
    switch (column->coding) {
    case CODING_DELTA:
        return *previous += stored >> 1 ^ -(stored & 1);
    case CODING_FRESH:
        return stored & 1 ? *previous += stored >> 1 : stored >> 1;
    case CODING_BACK:
        return row_id - stored;
    default:
        return stored;
    }
}

uint32_t chunk_checksum(const uint8_t *header, struct span stored)
{
    return XXH32(stored.bytes, stored.size, XXH32(header, CHUNK_HEADER_SIZE - 4, 0));
}
