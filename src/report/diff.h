/* What changed between two sets of runs, by function and by call path. */
#pragma once

#include "profile/names.h"
#include "report/diff_noise.h"
#include "report/sample_log.h"

struct diff_run {
    enum diff_side side;
    const struct profile *profile;
    struct names *names;
    const struct sample_log *log;
    const struct measure *measure; /* it has samples */
};

struct diff_settings {
    bool is_absolute;   /* compare costs, not shares */
    bool by_total;      /* the order of the rows, and what diff_row_change() gives */
    double noise;       /* the least run-to-run noise to allow for, as a part of 1 */
    double confidence;  /* that all intervals of a kind hold at once, as a part of 1 */
    double least_width; /* of the paths to list; 0 lists none */
};

struct diff_row {
    const char *name, *module; /* the module is that of one function of this name, or "" */
    struct change_estimate self, total;
};

struct diff_path {
    const char *name;
    size_t depth;
    double width; /* the mean of its shares on both sides */
    struct change_estimate total;
};

struct diff {
    struct diff_settings settings;
    const char *event;
    bool counts_time;
    struct {
        uint64_t runs, samples;
        double cost; /* of the mean run */
    } sides[DIFF_SIDES];
    double noise;                   /* that was allowed for: the setting, or the scatter if more */
    bool has_times;                 /* in every run */
    VECTOR(struct diff_row) rows;   /* beyond noise first, then the largest change first */
    VECTOR(struct diff_path) paths; /* depth first, from the root */
    struct strings texts;
};

/** A change as people read it, with its units. */
struct diff_texts {
    char before[32], after[32], change[32], low[32], high[32];
};

/** Each side needs a run. The diff holds no pointer into them. */
void diff_init(struct diff *diff, const struct diff_run *runs, size_t run_count,
               const struct diff_settings *settings);
void diff_deinit(struct diff *diff);

const struct change_estimate *diff_row_change(const struct diff *diff, const struct diff_row *row);
/** Whether it is beyond noise, and grew by more than @p points percent of the whole before. */
bool diff_row_grew(const struct diff *diff, const struct diff_row *row, double points);
struct diff_texts diff_texts_of(const struct diff *diff, const struct change_estimate *change);
