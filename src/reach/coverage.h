/* What any number of runs reached, kept apart by build. Zero is an empty coverage. */
#pragma once

#include "base/buffer.h"
#include "base/build_id.h"
#include "base/row_set.h"
#include "base/strings.h"
#include "inprocess/reach_format.h"

/** One process under the library, one command under breakpoints, or one recording. */
struct reach_run {
    uint64_t id, started_wall_ns;
    uint64_t samples, unplaced;
    uint32_t source; /* enum reach_source */
    uint32_t pid;
    string_id name;
};

/** Which build of which binary. */
struct reach_identity {
    uint32_t machine;
    uint32_t kind; /* enum reach_id_kind */
    struct build_id id;
};

/** A run's index plus one, or 0 for none. */
typedef uint32_t run_number;

struct reach_point {
    uint64_t address;       /* an ELF address */
    run_number sampled_run; /* the earliest that had a sample here */
    run_number called_run;  /* the earliest that called the function here */
    uint32_t position;      /* in that run's order of first calls */
    uint32_t callers;       /* how many runs called it, at least */
    uint32_t known_callers; /* how many of those have it in their struct run_calls */
};

/** The functions of one module that one run called. */
struct run_calls {
    struct buffer bits; /* by the index of the point */
    bool is_summed;     /* it came in a dump that gives only the sum of several runs' calls */
};

/** How many runs of such a dump called a function. */
struct call_sum {
    uint64_t address;
    uint32_t callers;
};

typedef VECTOR(struct call_sum) call_sum_list;
typedef VECTOR(uint32_t) calls_index_list;

struct reach_module {
    struct reach_identity identity;
    string_id path;
    VECTOR(struct reach_point) points;
    struct map points_by_address;
    VECTOR(run_number) sampled_runs, exact_runs;
    VECTOR(struct run_calls) calls; /* for each of `exact_runs` */
};

struct coverage {
    VECTOR(struct reach_run) runs;
    VECTOR(struct reach_module) modules;
    struct strings strings;
    struct map runs_by_id, recordings_by_start, visits;
    ROW_SET(struct reach_identity) identities;
};

/** The addresses that one run has for one module, while they are added. */
struct visit {
    const struct coverage *coverage;
    struct reach_module *module; /* valid until another module is added */
    run_number run;
    uint32_t position;
    uint32_t calls; /* the index of its struct run_calls, if it is exact */
    bool is_repeat; /* an earlier input had it too */
};

/** A run that is already there, by its id or as a recording by its start, does not count again. */
run_number coverage_add_run(struct coverage *coverage, struct reach_run run);
/** The index of the module, which is added if it is new. */
uint32_t coverage_add_module(struct coverage *coverage, const struct reach_identity *identity,
                             const char *path);
struct visit coverage_visit(struct coverage *coverage, run_number run, uint32_t module,
                            bool is_exact);
void visit_add_sampled(struct visit *visit, uint64_t address);
/** Add the next function in first-call order. */
void visit_add_called(struct visit *visit, uint64_t address);
/** The same where the caller is to be counted by reach_module_add_sums(). */
void visit_add_first_call(struct visit *visit, uint64_t address);
/** Add the @p sums of some runs, of which @p repeated were there before. None can count twice. */
void reach_module_add_sums(struct reach_module *module, const call_sum_list *sums,
                           const calls_index_list *repeated);
/** Whether @p whole has every run and every address of @p part. */
bool coverage_includes(const struct coverage *whole, const struct coverage *part);
/** The earlier of two runs, by their start. Either may be 0. */
run_number coverage_earlier_run(const struct coverage *coverage, run_number a, run_number b);
/** For each run number, its place in time from 1; 0 stays 0. The caller frees it. */
uint32_t *coverage_rank_runs(const struct coverage *coverage);
void coverage_deinit(struct coverage *coverage);

static inline bool run_calls_has(const struct run_calls *calls, size_t point)
{
    return point / 8 < calls->bits.count && (calls->bits.items[point / 8] >> point % 8 & 1);
}

static inline const char *reach_module_path(const struct coverage *coverage,
                                            const struct reach_module *module)
{
    return strings_get(&coverage->strings, module->path);
}
