/* What a diff finds. */
#pragma once

#include "profile/target_usage.h"
#include "report/diff_runs.h"

struct diff_settings {
    bool is_absolute; /* the work is the same whatever the inputs say; show costs in their unit */
    bool by_total;    /* rows have a function's callees too */
    bool is_noise_given; /* by the user, so it holds however steady the runs are */
    double noise;        /* from run to run, as a part of 1 */
    double confidence;   /* that all intervals of a kind hold at once, as a part of 1 */
    double min_width;    /* of the paths to list; 0 lists none */
};

/** A change of cost, in the unit of the diff's scale. */
struct growth {
    struct change_estimate estimate;
    double certain;  /* how much it grew beyond noise, or 0 */
    double possible; /* the same, by the least favourable reading that the data allows */
};

/** Of the CPU time that has no samples. A point is 1% of all CPU time before, sampled or not. */
struct unsampled_growth {
    double points;         /* how much it grew beyond noise, or 0 */
    double whole_points;   /* the same, with the change of the sampled time */
    enum hidden_time kind; /* that grew the most */
    bool is_filtered;      /* it may belong to what the filters left out */
};

struct diff_row {
    const char *name, *module;       /* the module is that of one function of this name, or "" */
    size_t symbol_length;            /* the rest of the name is a qualifier, as in " (a.c)" */
    struct change_estimate measured; /* of its share, or if absolute of its cost */
    struct growth growth;            /* less what moved all functions together */
};

struct diff_path {
    const char *name;
    size_t depth;
    double width; /* the mean of its shares on both sides */
    struct growth growth;
};

struct diff {
    struct diff_settings settings;
    const char *event;
    enum unit unit;
    struct {
        uint64_t runs, samples; /* without the outliers */
        uint64_t outliers;
        double cost; /* of the mean run */
    } sides[DIFF_SIDES];
    enum diff_scale scale;
    bool is_saturated, has_one_event; /* as in struct diff_runs */
    uint64_t heap_interval;           /* the same */
    const char *problem;              /* the same */
    bool has_times;                   /* in every run */
    double noise;                     /* the setting, or the scatter if more */
    struct {
        size_t count;  /* of the functions that are taken to be unchanged */
        double factor; /* by which they moved */
        bool is_confirmed;
    } reference;
    struct unsampled_growth unsampled;
    struct growth whole;            /* with SCALE_COUNT, only `before` means anything */
    VECTOR(struct diff_row) rows;   /* beyond noise first, then the largest change first */
    VECTOR(struct diff_path) paths; /* depth first, from the root */
    struct strings texts;
};
