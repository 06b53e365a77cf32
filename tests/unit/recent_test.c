#include "report/recent.h"
#include "unit.h"

#include <math.h>

/* One update from a profile of its own. Each letter of a stack is a function, the root first. */
static void add_ending(struct recent *recent, const char *prefix, const char *letters,
                       uint64_t samples, enum stop stop)
{
    SCOPED(profile) struct profile profile;
    profile_init(&profile);
    event_id event =
        row_set_intern(&profile.events, (struct event){.name = profile_intern(&profile, "e")});
    stack_id stack = 0;
    for (const char *letter = letters; *letter; letter++) {
        OWNED_MEMORY char *name = string_format("%s%c", prefix, *letter);
        function_id function = row_set_intern(
            &profile.functions, (struct function){.symbol = profile_intern(&profile, name)});
        frame_id frame = row_set_intern(&profile.frames, (struct frame){.function = function});
        stack = profile_intern_stack(&profile, (struct stack){.caller = stack, .frame = frame});
    }
    SCOPED(tally) struct tally tally = {.profile = &profile};
    tally_add(&tally, &(struct sample){.period = samples,
                                       .event = event,
                                       .stack = stack,
                                       .stop = stop,
                                       .repeats = samples - 1});
    SCOPED(measures) struct measures measures = tally_measures(&tally, false);
    OWNED(names) struct names *names = names_create(&profile, &(struct name_settings){0});
    recent_add(recent, &tally, &measures.items[0], names);
}

static void add(struct recent *recent, const char *prefix, const char *letters, uint64_t samples)
{
    add_ending(recent, prefix, letters, samples, STOP_ROOT);
}

static void assert_row(struct recent_row row, const char *label, double self, double total)
{
    assert_string_equal(row.label, label);
    assert_true(fabs(row.self_percent - self) < 1e-9 && fabs(row.total_percent - total) < 1e-9);
}

TEST(old_samples_count_less_and_recursion_once)
{
    SCOPED(recent) struct recent recent = {0};
    add(&recent, "", "marr", 200);
    recent_fade(&recent, 0.5);
    add(&recent, "", "mbr", 100);
    add(&recent, "", "mb", 200);

    OWNED_VECTOR recent_rows functions = recent_functions(&recent, false);
    assert_int_equal(functions.count, 4);
    assert_row(functions.items[0], "b", 50, 75);
    assert_row(functions.items[1], "r", 50, 50);
    assert_row(functions.items[2], "m", 0, 100);
    OWNED_VECTOR recent_rows callers = recent_callers(&recent, "r", "");
    assert_int_equal(callers.count, 3);
    assert_row(callers.items[0], "a", 0, 50);
    assert_row(callers.items[1], "b", 50, 50);
    assert_row(callers.items[2], "r", 50, 50);
}

TEST(the_caller_of_a_cut_stack_is_its_marker)
{
    SCOPED(recent) struct recent recent = {0};
    add(&recent, "", "ma", 300);
    add_ending(&recent, "", "a", 100, STOP_COPY_ENDED);
    OWNED_VECTOR recent_rows callers = recent_callers(&recent, "a", "");
    assert_int_equal(callers.count, 2);
    assert_row(callers.items[1], "[copy_ended]", 25, 25);
    OWNED_VECTOR recent_rows outer = recent_callers(&recent, "[copy_ended]", "");
    assert_int_equal(outer.count, 1);
    assert_row(outer.items[0], "[cut]", 0, 100);
}

TEST(ten_hours_of_ever_new_names_take_bounded_memory)
{
    SCOPED(recent) struct recent recent = {0};
    for (int update = 0; update < 3600; update++) {
        OWNED_MEMORY char *prefix = string_format("%d", update);
        recent_fade(&recent, exp2(-10 / 3.0));
        add(&recent, prefix, "abc", 10000);
        assert_in_range(recent.keys.count, 5, 40);
        assert_in_range(strings_count(&recent.strings), 4, 40);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(old_samples_count_less_and_recursion_once),
        cmocka_unit_test(the_caller_of_a_cut_stack_is_its_marker),
        cmocka_unit_test(ten_hours_of_ever_new_names_take_bounded_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
