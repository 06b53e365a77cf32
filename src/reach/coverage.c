#include "reach/coverage.h"

run_number coverage_add_run(struct coverage *coverage, struct reach_run run)
{
    /* A recording's id is a hash of its first bytes, which differs in a copy made as it grew. */
    bool has_start = run.source == REACH_FROM_RECORDING && run.started_wall_ns;
    run_number number = map_get(&coverage->runs_by_id, run.id);
    if (!number && has_start)
        number = map_get(&coverage->recordings_by_start, run.started_wall_ns);
    if (!number) {
        vector_push(&coverage->runs, run);
        number = coverage->runs.count;
    }
    map_set(&coverage->runs_by_id, run.id, number);
    if (has_start)
        map_set(&coverage->recordings_by_start, run.started_wall_ns, number);
    struct reach_run *known = &coverage->runs.items[number - 1];
    if (run.samples > known->samples)
        *known = run; /* A later dump of the same process. */
    return number;
}

uint32_t coverage_add_module(struct coverage *coverage, const struct reach_identity *identity,
                             const char *path)
{
    uint32_t index = row_set_intern(&coverage->identities, *identity);
    if (index == coverage->modules.count)
        vector_push(&coverage->modules,
                    (struct reach_module){.identity = *identity,
                                          .path = strings_intern(&coverage->strings, path)});
    return index;
}

struct visit coverage_visit(struct coverage *coverage, run_number run, uint32_t module,
                            bool is_exact)
{
    uint64_t key = map_key(run, module * 2 + is_exact);
    struct reach_module *visited = &coverage->modules.items[module];
    uint64_t number = map_get(&coverage->visits, key);
    bool is_repeat = number;
    if (!is_repeat) {
        vector_push(is_exact ? &visited->exact_runs : &visited->sampled_runs, run);
        if (is_exact)
            vector_push(&visited->calls, (struct run_calls){0});
        number = is_exact ? visited->calls.count : 1;
        map_set(&coverage->visits, key, number);
    }
    return (struct visit){.coverage = coverage,
                          .module = visited,
                          .run = run,
                          .calls = number - 1,
                          .is_repeat = is_repeat};
}

static const struct reach_module *find_module(const struct coverage *coverage,
                                              const struct reach_identity *identity)
{
    vector_each (module, &coverage->modules)
        if (memcmp(&module->identity, identity, sizeof *identity) == 0)
            return module;
    return NULL;
}

bool coverage_includes(const struct coverage *whole, const struct coverage *part)
{
    vector_each (run, &part->runs)
        if (!map_get(&whole->runs_by_id, run->id) &&
            !(run->source == REACH_FROM_RECORDING &&
              map_get(&whole->recordings_by_start, run->started_wall_ns)))
            return false;
    vector_each (module, &part->modules) {
        const struct reach_module *same = find_module(whole, &module->identity);
        vector_each (point, &module->points)
            if (!same || !map_get(&same->points_by_address, point->address))
                return false;
    }
    return true;
}

static struct reach_point *point_at(struct reach_module *module, uint64_t address)
{
    size_t number = map_get(&module->points_by_address, address);
    if (!number) {
        vector_push(&module->points, (struct reach_point){.address = address});
        number = module->points.count;
        map_set(&module->points_by_address, address, number);
    }
    return &module->points.items[number - 1];
}

static int compare_runs(const struct reach_run *a, const struct reach_run *b)
{
    int by_time = COMPARE(a->started_wall_ns, b->started_wall_ns);
    return by_time ? by_time : COMPARE(a->id, b->id);
}

run_number coverage_earlier_run(const struct coverage *coverage, run_number a, run_number b)
{
    if (!a || !b)
        return a ? a : b;
    return compare_runs(&coverage->runs.items[a - 1], &coverage->runs.items[b - 1]) <= 0 ? a : b;
}

void visit_add_sampled(struct visit *visit, uint64_t address)
{
    struct reach_point *point = point_at(visit->module, address);
    point->sampled_run = coverage_earlier_run(visit->coverage, point->sampled_run, visit->run);
}

static struct reach_point *place_call(struct visit *visit, uint64_t address)
{
    struct reach_point *point = point_at(visit->module, address);
    if (coverage_earlier_run(visit->coverage, point->called_run, visit->run) != point->called_run) {
        point->called_run = visit->run;
        point->position = visit->position;
    }
    visit->position++;
    return point;
}

void visit_add_first_call(struct visit *visit, uint64_t address)
{
    place_call(visit, address);
}

void visit_add_called(struct visit *visit, uint64_t address)
{
    struct reach_point *point = place_call(visit, address);
    struct run_calls *calls = &visit->module->calls.items[visit->calls];
    size_t index = point - visit->module->points.items;
    if (run_calls_has(calls, index))
        return;
    *vector_at(&calls->bits, index / 8) |= 1 << index % 8;
    point->known_callers++;
    /* A sum may have this call already. */
    if (!calls->is_summed && point->callers < UINT32_MAX)
        point->callers++;
    point->callers = MAX(point->callers, point->known_callers);
}

void reach_module_add_sums(struct reach_module *module, const call_sum_list *sums,
                           const calls_index_list *repeated)
{
    vector_each (sum, sums) {
        struct reach_point *point = point_at(module, sum->address);
        uint32_t shared = 0; /* the callers that both numbers may have */
        vector_each (index, repeated)
            shared += module->calls.items[*index].is_summed ||
                      run_calls_has(&module->calls.items[*index], point - module->points.items);
        shared = MIN(shared, MIN(point->callers, sum->callers));
        point->callers =
            MIN((uint64_t)point->callers + sum->callers - shared, module->exact_runs.count);
    }
}

static int compare_run_pointers(const void *a, const void *b)
{
    return compare_runs(*(const struct reach_run *const *)a, *(const struct reach_run *const *)b);
}

uint32_t *coverage_rank_runs(const struct coverage *coverage)
{
    OWNED_VECTOR VECTOR(const struct reach_run *) sorted = {0};
    vector_each (run, &coverage->runs)
        vector_push(&sorted, run);
    vector_sort(&sorted, compare_run_pointers);
    uint32_t *ranks = memory_new(sorted.count + 1, sizeof *ranks);
    for (size_t i = 0; i < sorted.count; i++)
        ranks[sorted.items[i] - coverage->runs.items + 1] = i + 1;
    return ranks;
}

void coverage_deinit(struct coverage *coverage)
{
    vector_each (module, &coverage->modules) {
        vector_free(&module->points);
        vector_free(&module->sampled_runs);
        vector_free(&module->exact_runs);
        vector_each (calls, &module->calls)
            buffer_deinit(&calls->bits);
        vector_free(&module->calls);
        map_deinit(&module->points_by_address);
    }
    vector_free(&coverage->modules);
    vector_free(&coverage->runs);
    strings_deinit(&coverage->strings);
    map_deinit(&coverage->runs_by_id);
    map_deinit(&coverage->recordings_by_start);
    map_deinit(&coverage->visits);
    row_set_free(&coverage->identities);
}
