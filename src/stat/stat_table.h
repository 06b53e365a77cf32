/* The arithmetic of `stat`: scaling under multiplexing, and means over runs. No system calls. */
#pragma once

#include "base/row_set.h"

enum { STAT_COMM_SIZE = 16 };

/** As the kernel gives it, or the difference of two such. */
struct stat_reading {
    uint64_t value, enabled_ns, running_ns;
};

struct stat_key {
    uint32_t event;
    int32_t cpu, tid; /* -1 where counts are not split by it */
};

/** A mean and its variance, kept by Welford's method. Zero has no values. */
struct stat_mean {
    uint64_t count;
    double mean, squares;
};

/** Readings of one key in the current round, and what the rounds before it gave. */
struct stat_counter {
    char comm[STAT_COMM_SIZE];
    struct stat_reading sum;
    double scaled;
    uint64_t scaled_ns; /* the enabled time that `scaled` stands for */
    struct stat_mean value, raw, enabled_ns, running_ns;
};

/** A round is one run, or one interval. Zero is an empty table. */
struct stat_table {
    ROW_SET(struct stat_key) keys;
    VECTOR(struct stat_counter) counters; /* by the key's id */
    struct stat_mean elapsed_ns, user_ns, system_ns;
};

struct stat_times {
    uint64_t elapsed_ns, user_ns, system_ns;
};

struct stat_row {
    struct stat_key key;
    const char *comm;
    bool is_counted; /* false if it was enabled and never got a counter */
    double value, raw, enabled_ns, running_ns;
    double spread; /* the standard error of `value`, as a share of it */
};

typedef VECTOR(struct stat_row) stat_rows;

void stat_mean_add(struct stat_mean *mean, double value);
double stat_mean_standard_error(const struct stat_mean *mean);

/** Made if it is new. Valid until the next call. */
struct stat_counter *stat_table_counter(struct stat_table *table, struct stat_key key);
/** Add what one descriptor counted. Each is scaled by its own running share. */
void stat_counter_add(struct stat_counter *counter, struct stat_reading reading);
void stat_table_end_round(struct stat_table *table, struct stat_times times);
/** Forget the rounds that have ended. */
void stat_table_forget(struct stat_table *table);
/** The means of those rounds, by event, thread and CPU. The rows point into the table. */
stat_rows stat_table_rows(const struct stat_table *table);
const struct stat_row *stat_rows_find(const stat_rows *rows, struct stat_key key);
void stat_table_deinit(struct stat_table *table);
