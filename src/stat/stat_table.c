#include "stat/stat_table.h"

#include <math.h>

void stat_mean_add(struct stat_mean *mean, double value)
{
    double step = value - mean->mean;
    mean->count++;
    mean->mean += step / mean->count;
    mean->squares += step * (value - mean->mean);
}

double stat_mean_standard_error(const struct stat_mean *mean)
{
    return mean->count > 1 ? sqrt(mean->squares / (mean->count - 1) / mean->count) : 0;
}

struct stat_counter *stat_table_counter(struct stat_table *table, struct stat_key key)
{
    size_t id = row_set_intern(&table->keys, key);
    return vector_at(&table->counters, id);
}

void stat_counter_add(struct stat_counter *counter, struct stat_reading reading)
{
    counter->sum.value += reading.value;
    counter->sum.enabled_ns += reading.enabled_ns;
    counter->sum.running_ns += reading.running_ns;
    if (!reading.running_ns && reading.enabled_ns)
        return;
    double factor = reading.running_ns ? (double)reading.enabled_ns / reading.running_ns : 1;
    counter->scaled += reading.value * factor;
    counter->scaled_ns += reading.enabled_ns;
}

static void end_round(struct stat_counter *counter)
{
    const struct stat_reading *sum = &counter->sum;
    /* Descriptors that never got a counter are taken to have the rate of those that did. */
    if (counter->scaled_ns)
        stat_mean_add(&counter->value,
                      counter->scaled * ((double)sum->enabled_ns / counter->scaled_ns));
    else if (!sum->enabled_ns)
        stat_mean_add(&counter->value, counter->scaled);
    stat_mean_add(&counter->raw, sum->value);
    stat_mean_add(&counter->enabled_ns, sum->enabled_ns);
    stat_mean_add(&counter->running_ns, sum->running_ns);
    counter->sum = (struct stat_reading){0};
    counter->scaled = 0;
    counter->scaled_ns = 0;
}

void stat_table_end_round(struct stat_table *table, struct stat_times times)
{
    vector_each (counter, &table->counters)
        end_round(counter);
    stat_mean_add(&table->elapsed_ns, times.elapsed_ns);
    stat_mean_add(&table->user_ns, times.user_ns);
    stat_mean_add(&table->system_ns, times.system_ns);
}

void stat_table_forget(struct stat_table *table)
{
    const struct stat_mean none = {0};
    vector_each (counter, &table->counters)
        counter->value = counter->raw = counter->enabled_ns = counter->running_ns = none;
    table->elapsed_ns = table->user_ns = table->system_ns = none;
}

static int compare_rows(const void *left, const void *right)
{
    const struct stat_key *a = left, *b = right;
    return a->event != b->event ? COMPARE(a->event, b->event)
           : a->tid != b->tid   ? COMPARE(a->tid, b->tid)
                                : COMPARE(a->cpu, b->cpu);
}

stat_rows stat_table_rows(const struct stat_table *table)
{
    stat_rows rows = {0};
    for (size_t id = 0; id < table->counters.count; id++) {
        const struct stat_counter *counter = &table->counters.items[id];
        double value = counter->value.mean;
        vector_push(&rows,
                    (struct stat_row){
                        .key = table->keys.items[id],
                        .comm = counter->comm,
                        .is_counted = counter->value.count > 0,
                        .value = value,
                        .raw = counter->raw.mean,
                        .enabled_ns = counter->enabled_ns.mean,
                        .running_ns = counter->running_ns.mean,
                        .spread = value ? stat_mean_standard_error(&counter->value) / value : 0,
                    });
    }
    vector_sort(&rows, compare_rows);
    return rows;
}

const struct stat_row *stat_rows_find(const stat_rows *rows, struct stat_key key)
{
    return rows->count ? bsearch(&key, rows->items, rows->count, sizeof *rows->items, compare_rows)
                       : NULL;
}

void stat_table_deinit(struct stat_table *table)
{
    row_set_free(&table->keys);
    vector_free(&table->counters);
}
