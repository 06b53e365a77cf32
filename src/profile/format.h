/* The layout of a recording, which docs/format.md specifies. Shared by its writer and reader. */
#pragma once

#include "profile/profile.h"

#define FORMAT_MAGIC "\x89SONDE\r\n"
/* A string that starts so goes on with a key in 16 digits, and a name for want of a late one. */
#define LATE_NAME_PREFIX "\001"
/* A key with one of these stands for the code's position in its source, or a hint to its name. */
#define LATE_KEY_POSITION (UINT64_C(1) << 63)
#define LATE_KEY_HINT (UINT64_C(1) << 62)

enum {
    LATE_KEY_DIGITS = 16,
    FORMAT_MAGIC_SIZE = 8,
    FORMAT_VERSION = 1,
    FORMAT_HEADER_SIZE = 16,
    CHUNK_HEADER_SIZE = 16,
    CHUNK_MAX_BYTES = 64 << 20,
    CHUNK_MAX_ROWS = 1 << 16,
    CHUNK_MAY_BE_SKIPPED = 1, /* a flag: a reader that does not know the type can do without it */
    MAX_COLUMNS = 20,
    MAX_STACK_DEPTH = 1 << 16,
};

/* A table's rows refer only to tables of lower types, and to earlier rows of their own. */
enum chunk_type {
    CHUNK_SEGMENT = 1,
    CHUNK_END,
    CHUNK_STRINGS,
    CHUNK_PROPERTIES,
    CHUNK_EVENTS,
    CHUNK_MODULES,
    CHUNK_FUNCTIONS,
    CHUNK_FRAMES,
    CHUNK_STACKS,
    CHUNK_THREADS,
    CHUNK_NOTES,
    CHUNK_CHANGES,
    CHUNK_LOSSES,
    CHUNK_SAMPLES,
    CHUNK_ATTACHMENT,
    CHUNK_LATE_NAMES,
    CHUNK_FIELDS,
    CHUNK_SPANS,
    CHUNK_TYPE_COUNT
};

/** Counters are columns of the samples' table, since all samples of a group have them. */
struct sample_row {
    struct sample sample; /* without its fields */
    uint64_t counters[SAMPLE_MAX_COUNTERS];
};

/** Fields with a name have a table of their own, which precedes the chunk of their samples. */
struct field_row {
    struct sample_field field;
    uint32_t sample; /* its row in that chunk, from 0 */
    string_id text;  /* in place of the value, for UNIT_TEXT */
    stack_id stack;  /* likewise, for UNIT_STACK */
};

enum coding {
    CODING_PLAIN,
    CODING_DELTA, /* from the row before */
    CODING_FRESH, /* short for a value just above all earlier ones: an id on its first use */
    CODING_BACK,  /* from the row's own id */
};

/** A field of a row. Its place in its table's list is its number in the file: add at the end. */
struct column {
    uint8_t offset, size;
    uint8_t coding;
    uint8_t refers_to; /* the chunk type whose id it holds, or 0 */
};

struct table {
    size_t row_size;                    /* 0 for a chunk that is no table */
    struct column columns[MAX_COLUMNS]; /* ends at a size of 0 */
};

extern const struct table format_tables[CHUNK_TYPE_COUNT];

/** @p previous starts at 0 in each chunk, and belongs to the column. */
uint64_t column_encode(const struct column *column, uint64_t value, uint64_t row_id,
                       uint64_t *previous);
uint64_t column_decode(const struct column *column, uint64_t stored, uint64_t row_id,
                       uint64_t *previous);
/** Over the first 12 bytes of a chunk's header, and its stored bytes. */
uint32_t chunk_checksum(const uint8_t *header, struct span stored);
