#include "reach/dump.h"

enum { HEADER_SIZE = REACH_MAGIC_SIZE + 4, CHECKSUM_SIZE = 8 };

struct dump_module {
    uint32_t index; /* the coverage's */
    size_t exact_runs;
    bool lists_all_calls;
    /* Where it does not, the sums are added once all their runs are known. */
    call_sum_list sums;
    calls_index_list added, repeated;
};

struct reader {
    struct coverage *coverage; /* NULL on the first pass, which checks and surveys */
    run_number run;
    size_t module_count; /* so far in this pass */
    VECTOR(struct dump_module) modules;
};

static void reader_deinit(struct reader *reader)
{
    vector_each (module, &reader->modules) {
        vector_free(&module->sums);
        vector_free(&module->added);
        vector_free(&module->repeated);
    }
    vector_free(&reader->modules);
}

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
    struct dump_module *module = vector_at(&reader->modules, reader->module_count++);
    if (reader->coverage)
        module->index = coverage_add_module(reader->coverage, &identity, path);
}

static bool has_only_sums(const struct dump_module *module)
{
    return module->exact_runs > 1 && !module->lists_all_calls;
}

static struct visit begin_addresses(struct reader *reader, struct dump_module *module,
                                    enum reach_chunk type)
{
    if (!reader->coverage) {
        module->exact_runs += type == REACH_CHUNK_CALLED;
        module->lists_all_calls |= type == REACH_CHUNK_ALSO_CALLED;
        return (struct visit){0};
    }
    struct visit visit =
        coverage_visit(reader->coverage, reader->run, module->index, type != REACH_CHUNK_SAMPLED);
    if (type == REACH_CHUNK_CALLED && has_only_sums(module))
        vector_push(visit.is_repeat ? &module->repeated : &module->added, visit.calls);
    return visit;
}

static void read_addresses(struct reader *reader, struct cursor *chunk, enum reach_chunk type)
{
    uint64_t index = cursor_uleb(chunk), count = cursor_uleb(chunk), address = 0;
    if (!reader->run || index >= reader->module_count) {
        cursor_fail(chunk);
        return;
    }
    struct dump_module *module = &reader->modules.items[index];
    struct visit visit = begin_addresses(reader, module, type);
    for (; count && !chunk->failed; count--) {
        address = cursor_uleb(chunk) + (type == REACH_CHUNK_CALLED ? 0 : address);
        uint64_t callers = type == REACH_CHUNK_CALLED ? cursor_uleb(chunk) : 1;
        if (!callers || callers > UINT32_MAX)
            cursor_fail(chunk);
        if (!reader->coverage)
            continue;
        if (type == REACH_CHUNK_SAMPLED) {
            visit_add_sampled(&visit, address);
        } else if (has_only_sums(module)) {
            visit_add_first_call(&visit, address);
            vector_push(&module->sums, (struct call_sum){.address = address, .callers = callers});
        } else {
            visit_add_called(&visit, address);
        }
    }
}

static void add_sums(struct coverage *coverage, const struct dump_module *read)
{
    struct reach_module *module = &coverage->modules.items[read->index];
    reach_module_add_sums(module, &read->sums, &read->repeated);
    vector_each (index, &read->added)
        module->calls.items[*index].is_summed = true;
}

static bool read_chunks(struct reader *reader, struct span chunks)
{
    reader->run = reader->module_count = 0;
    struct cursor cursor = cursor_over(chunks);
    while (cursor.left) {
        uint32_t type = cursor_u32(&cursor);
        struct cursor chunk = cursor_over(cursor_take(&cursor, cursor_u32(&cursor)));
        if (type == REACH_CHUNK_RUN)
            read_run(reader, &chunk);
        else if (type == REACH_CHUNK_MODULE)
            read_module(reader, &chunk);
        else if (type >= REACH_CHUNK_SAMPLED && type <= REACH_CHUNK_ALSO_CALLED)
            read_addresses(reader, &chunk, type);
        if (chunk.failed)
            cursor_fail(&cursor);
    }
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
    SCOPED(reader) struct reader reader = {0};
    if (!read_chunks(&reader, chunks))
        return error_new("the dump is damaged: a chunk is malformed");
    reader.coverage = coverage;
    read_chunks(&reader, chunks);
    vector_each (module, &reader.modules)
        add_sums(coverage, module);
    return NULL;
}
