#include "stat/stat_metric.h"
#include "unit.h"

#include <math.h>

static const struct stat_key key = {.event = 0, .cpu = -1, .tid = -1};

static struct stat_row row_of(const struct stat_table *table)
{
    OWNED_VECTOR stat_rows rows = stat_table_rows(table);
    assert_int_equal(rows.count, 1);
    return rows.items[0];
}

static struct stat_row one_round(const struct stat_reading *readings, size_t count)
{
    SCOPED(stat_table) struct stat_table table = {0};
    for (size_t i = 0; i < count; i++)
        stat_counter_add(stat_table_counter(&table, key), readings[i]);
    stat_table_end_round(&table, (struct stat_times){0});
    return row_of(&table);
}

TEST(each_descriptor_is_scaled_by_its_own_share)
{
    struct stat_row row =
        one_round((struct stat_reading[]){{.value = 100, .enabled_ns = 1000, .running_ns = 250},
                                          {.value = 7, .enabled_ns = 1000, .running_ns = 1000}},
                  2);
    assert_true(row.is_counted && row.value == 407 && row.raw == 107);
    assert_true(row.enabled_ns == 2000 && row.running_ns == 1250);
}

TEST(a_descriptor_that_never_ran_takes_the_rate_of_the_others)
{
    assert_true(
        one_round((struct stat_reading[]){{.value = 100, .enabled_ns = 1000, .running_ns = 500},
                                          {.value = 0, .enabled_ns = 500, .running_ns = 0}},
                  2)
            .value == 300);
}

TEST(starved_is_not_counted_but_idle_is_zero)
{
    assert_false(
        one_round(&(struct stat_reading){.value = 0, .enabled_ns = 1000, .running_ns = 0}, 1)
            .is_counted);
    struct stat_row idle = one_round(&(struct stat_reading){0}, 1);
    assert_true(idle.is_counted && idle.value == 0);
}

TEST(a_day_of_cycles_does_not_overflow)
{
    struct stat_reading day = {
        .value = 300000000000000, .enabled_ns = 86400000000000, .running_ns = 21600000000000};
    assert_true(one_round(&day, 1).value == 1200000000000000.0);
}

TEST(runs_give_a_mean_and_its_standard_error)
{
    SCOPED(stat_table) struct stat_table table = {0};
    for (uint64_t value = 90; value <= 110; value += 10) {
        stat_counter_add(stat_table_counter(&table, key),
                         (struct stat_reading){.value = value, .enabled_ns = 1, .running_ns = 1});
        stat_table_end_round(&table, (struct stat_times){0});
    }
    assert_true(row_of(&table).value == 100);
    assert_true(fabs(row_of(&table).spread - 0.1 / sqrt(3)) < 1e-12);

    stat_table_forget(&table);
    stat_counter_add(stat_table_counter(&table, key),
                     (struct stat_reading){.value = 5, .enabled_ns = 1, .running_ns = 1});
    stat_table_end_round(&table, (struct stat_times){0});
    assert_true(row_of(&table).value == 5 && row_of(&table).spread == 0);
}

TEST(rates_pair_events_of_equal_modifiers)
{
    static const struct {
        const char *event;
        double count, metric;
        const char *unit;
    } cases[] = {
        {"task-clock", 1e9, 0.5, "CPUs utilized"},
        {"cycles:k", 1e9, 1, "GHz"},
        {"cycles:u", 2e9, 2, "GHz"},
        {"instructions:u", 3e9, 1.5, "insn per cycle"},
        {"instructions", 4e9, 4, "G/sec"},
        {"branches", 8e6, 8, "M/sec"},
        {"branch-misses", 2e6, 25, "of all branches"},
        {"LLC-loads", 400, 400, "/sec"},
        {"LLC-load-misses", 200, 50, "of all accesses"},
    };
    SCOPED(event_list) struct event_list events = {0};
    OWNED_VECTOR stat_rows rows = {0};
    for (uint32_t i = 0; i < ARRAY_COUNT(cases); i++) {
        assert_ok(event_list_parse_from(&events, cases[i].event,
                                        &(struct event_sources){.pmus = "/dev/null"}));
        vector_push(&rows, (struct stat_row){.key = {.event = i, .cpu = -1, .tid = -1},
                                             .is_counted = true,
                                             .value = cases[i].count,
                                             .enabled_ns = 1e9});
    }
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct stat_metric metric = stat_metric_of(&rows.items[i], &rows, &events, 2e9);
        assert_string_equal(metric.unit, cases[i].unit);
        assert_true(fabs(metric.value - cases[i].metric) < 1e-9);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_descriptor_is_scaled_by_its_own_share),
        cmocka_unit_test(a_descriptor_that_never_ran_takes_the_rate_of_the_others),
        cmocka_unit_test(starved_is_not_counted_but_idle_is_zero),
        cmocka_unit_test(a_day_of_cycles_does_not_overflow),
        cmocka_unit_test(runs_give_a_mean_and_its_standard_error),
        cmocka_unit_test(rates_pair_events_of_equal_modifiers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
