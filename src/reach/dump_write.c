#include "reach/dump.h"

#include "base/sort.h"

/* Sorted, these fall into chunks. Each chunk starts with an entry that only announces it. */
struct entry {
    uint32_t run_rank, module;
    bool is_exact, is_address;
    uint64_t order, address;
    uint32_t callers;
    run_number run;
    /* Of an entry that announces called functions, where a list of all the run's is to follow. */
    const struct reach_module *listed_module;
    const struct run_calls *calls;
};

typedef VECTOR(struct entry) entry_list;

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    uint64_t a_chunk = map_key(a->run_rank, a->module * 4 + a->is_exact * 2 + a->is_address);
    uint64_t b_chunk = map_key(b->run_rank, b->module * 4 + b->is_exact * 2 + b->is_address);
    if (a_chunk != b_chunk)
        return COMPARE(a_chunk, b_chunk);
    return a->order != b->order ? COMPARE(a->order, b->order) : COMPARE(a->address, b->address);
}

static bool can_list_all_calls(const struct reach_module *module)
{
    vector_each (calls, &module->calls)
        if (calls->is_summed)
            return false;
    return module->calls.count > 1;
}

static void list_entries(const struct reach_module *module, uint32_t index, const uint32_t *ranks,
                         entry_list *out)
{
    vector_each (run, &module->sampled_runs)
        vector_push(out,
                    (struct entry){
                        .run_rank = ranks[*run], .module = index, .is_exact = false, .run = *run});
    const struct reach_module *listed = can_list_all_calls(module) ? module : NULL;
    for (size_t i = 0; i < module->exact_runs.count; i++)
        vector_push(out, (struct entry){.run_rank = ranks[module->exact_runs.items[i]],
                                        .module = index,
                                        .is_exact = true,
                                        .run = module->exact_runs.items[i],
                                        .listed_module = listed,
                                        .calls = &module->calls.items[i]});
    vector_each (point, &module->points) {
        if (point->sampled_run)
            vector_push(out, (struct entry){.run_rank = ranks[point->sampled_run],
                                            .module = index,
                                            .is_exact = false,
                                            .is_address = true,
                                            .order = 0,
                                            .address = point->address});
        if (point->called_run)
            vector_push(out, (struct entry){.run_rank = ranks[point->called_run],
                                            .module = index,
                                            .is_exact = true,
                                            .is_address = true,
                                            .order = point->position,
                                            .address = point->address,
                                            .callers = point->callers});
    }
}

static size_t open_chunk(struct buffer *out, enum reach_chunk type)
{
    buffer_put_uint(out, type, 4);
    buffer_put_uint(out, 0, 4);
    return out->count;
}

static void close_chunk(struct buffer *out, size_t start)
{
    uint32_t size = out->count - start;
    memcpy(out->items + start - sizeof size, &size, sizeof size);
}

static void put_string(struct buffer *out, const char *text)
{
    buffer_put(out, text, strlen(text) + 1);
}

static void put_module(struct buffer *out, const struct reach_identity *identity, const char *path)
{
    size_t start = open_chunk(out, REACH_CHUNK_MODULE);
    buffer_put_uleb(out, identity->machine);
    buffer_put_uleb(out, identity->kind);
    buffer_put_uleb(out, identity->id.size);
    buffer_put(out, identity->id.bytes, identity->id.size);
    put_string(out, path);
    close_chunk(out, start);
}

static void put_run(struct buffer *out, const struct coverage *coverage, run_number number)
{
    const struct reach_run *run = &coverage->runs.items[number - 1];
    size_t start = open_chunk(out, REACH_CHUNK_RUN);
    buffer_put_uint(out, run->id, 8);
    buffer_put_uint(out, run->started_wall_ns, 8);
    buffer_put_uleb(out, run->source);
    buffer_put_uleb(out, run->pid);
    buffer_put_uleb(out, run->samples);
    buffer_put_uleb(out, run->unplaced);
    put_string(out, strings_get(&coverage->strings, run->name));
    close_chunk(out, start);
}

/* @p head is followed by @p count addresses. */
static void put_addresses(struct buffer *out, const struct entry *head, size_t count)
{
    size_t start = open_chunk(out, head->is_exact ? REACH_CHUNK_CALLED : REACH_CHUNK_SAMPLED);
    buffer_put_uleb(out, head->module);
    buffer_put_uleb(out, count);
    for (size_t i = 1; i <= count; i++) {
        buffer_put_uleb(out, head[i].address - (head->is_exact ? 0 : head[i - 1].address));
        if (head->is_exact)
            buffer_put_uleb(out, head[i].callers);
    }
    close_chunk(out, start);
}

/* Without these, a later merge could not tell which calls it has counted already. */
static void put_other_calls(struct buffer *out, const struct entry *head)
{
    const struct reach_point *points = head->listed_module->points.items;
    OWNED_VECTOR VECTOR(uint64_t) addresses = {0};
    for (size_t i = 0; i < head->listed_module->points.count; i++)
        if (run_calls_has(head->calls, i) && points[i].called_run != head->run)
            vector_push(&addresses, points[i].address);
    sort_by_leading_key(addresses.items, addresses.count, sizeof *addresses.items);
    size_t start = open_chunk(out, REACH_CHUNK_ALSO_CALLED);
    buffer_put_uleb(out, head->module);
    buffer_put_uleb(out, addresses.count);
    for (size_t i = 0; i < addresses.count; i++)
        buffer_put_uleb(out, addresses.items[i] - (i ? addresses.items[i - 1] : 0));
    close_chunk(out, start);
}

void dump_write(const struct coverage *coverage, const bool *wanted, struct buffer *out)
{
    buffer_put(out, REACH_MAGIC, REACH_MAGIC_SIZE);
    buffer_put_uint(out, REACH_VERSION, 4);
    OWNED_MEMORY uint32_t *ranks = coverage_rank_runs(coverage);
    OWNED_VECTOR entry_list entries = {0};
    uint32_t written = 0;
    vector_each (module, &coverage->modules) {
        if (wanted && !wanted[module - coverage->modules.items])
            continue;
        put_module(out, &module->identity, reach_module_path(coverage, module));
        list_entries(module, written++, ranks, &entries);
    }
    vector_sort(&entries, compare_entries);
    run_number run = 0;
    for (size_t at = 0, count; at < entries.count; at += 1 + count) {
        const struct entry *head = &entries.items[at];
        for (count = 0; at + 1 + count < entries.count && head[1 + count].is_address;)
            count++;
        if (head->run != run)
            put_run(out, coverage, head->run);
        run = head->run;
        put_addresses(out, head, count);
        if (head->listed_module)
            put_other_calls(out, head);
    }
    buffer_put_uint(out, reach_hash(REACH_HASH_SEED, out->items, out->count), 8);
}
