#include "reach/dump.h"

enum { HEADER_SIZE = REACH_MAGIC_SIZE + 4, CHECKSUM_SIZE = 8 };

struct reader {
    struct coverage *coverage; /* NULL on the first pass, which only checks */
    run_number run;
    VECTOR(uint32_t) modules; /* the coverage's index for each of the dump's */
};

static void read_run(struct reader *reader, struct cursor *chunk)
{
    struct reach_run run = {.id = cursor_u64(chunk)};
    run.started_wall_ns = cursor_u64(chunk);
    run.source = cursor_uleb(chunk);
    run.pid = cursor_uleb(chunk);
    run.samples = cursor_uleb(chunk);
    run.unplaced = cursor_uleb(chunk);
    const char *name = cursor_string(chunk);
    reader->run = 1;
    if (reader->coverage) {
        run.name = strings_intern(&reader->coverage->strings, name);
        reader->run = coverage_add_run(reader->coverage, run);
    }
}

static void read_module(struct reader *reader, struct cursor *chunk)
{
    struct reach_identity identity = {.machine = cursor_uleb(chunk)};
    identity.kind = cursor_uleb(chunk);
    struct span id = cursor_take(chunk, cursor_uleb(chunk));
    identity.id = build_id_from(id);
    const char *path = cursor_string(chunk);
    if (!id.size || id.size > REACH_ID_MAX)
        cursor_fail(chunk);
    vector_push(&reader->modules,
                reader->coverage ? coverage_add_module(reader->coverage, &identity, path) : 0);
}

static void read_addresses(struct reader *reader, struct cursor *chunk, bool is_exact)
{
    uint64_t index = cursor_uleb(chunk), count = cursor_uleb(chunk), address = 0;
    if (!reader->run || index >= reader->modules.count) {
        cursor_fail(chunk);
        return;
    }
    struct visit visit = {0};
    if (reader->coverage)
        visit =
            coverage_visit(reader->coverage, reader->run, reader->modules.items[index], is_exact);
    for (; count && !chunk->failed; count--) {
        address = cursor_uleb(chunk) + (is_exact ? 0 : address);
        uint64_t callers = is_exact ? cursor_uleb(chunk) : 1;
        if (!callers || callers > UINT32_MAX)
            cursor_fail(chunk);
        else if (reader->coverage && is_exact)
            visit_add_called(&visit, address, callers);
        else if (reader->coverage)
            visit_add_sampled(&visit, address);
    }
}

static bool read_chunks(struct span chunks, struct coverage *coverage)
{
    struct reader reader = {.coverage = coverage};
    struct cursor cursor = cursor_over(chunks);
    while (cursor.left) {
        uint32_t type = cursor_u32(&cursor);
        struct cursor chunk = cursor_over(cursor_take(&cursor, cursor_u32(&cursor)));
        if (type == REACH_CHUNK_RUN)
            read_run(&reader, &chunk);
        else if (type == REACH_CHUNK_MODULE)
            read_module(&reader, &chunk);
        else if (type == REACH_CHUNK_SAMPLED || type == REACH_CHUNK_CALLED)
            read_addresses(&reader, &chunk, type == REACH_CHUNK_CALLED);
        if (chunk.failed)
            cursor_fail(&cursor);
    }
    vector_free(&reader.modules);
    return !cursor.failed;
}

bool dump_has_magic(struct span bytes)
{
    return span_starts_with(bytes, REACH_MAGIC, REACH_MAGIC_SIZE);
}

struct error *dump_read(struct span bytes, struct coverage *coverage)
{
    if (!dump_has_magic(bytes))
        return error_new("not a reach dump");
    if (bytes.size < HEADER_SIZE + CHECKSUM_SIZE)
        return error_new("the dump is cut short");
    struct cursor cursor = cursor_over(span_from(bytes, REACH_MAGIC_SIZE));
    uint32_t version = cursor_u32(&cursor);
    if (version != REACH_VERSION)
        return error_new("the dump has format version %u, and this Sonde reads version %d", version,
                         REACH_VERSION);
    struct span chunks = cursor_take(&cursor, cursor.left - CHECKSUM_SIZE);
    if (cursor_u64(&cursor) != reach_hash(REACH_HASH_SEED, bytes.bytes, bytes.size - CHECKSUM_SIZE))
        return error_new("the dump is damaged or cut short: its checksum is wrong");
    if (!read_chunks(chunks, NULL))
        return error_new("the dump is damaged: a chunk is malformed");
    read_chunks(chunks, coverage);
    return NULL;
}
