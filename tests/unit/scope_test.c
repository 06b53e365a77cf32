#include "unit.h"

#include "os/cpus.h"
#include "process/scope.h"

#define WORDS(text) ((struct span){(const uint8_t *)(text), sizeof(text)})

static enum scope_verdict judge(const struct scope *scope, int32_t pid, struct span cmdline)
{
    return scope_judge(scope, &(struct scope_subject){.pid = pid, .cmdline = cmdline});
}

static bool matches(const char *pattern, struct span cmdline)
{
    return judge(&(struct scope){.cmdlines = {.items = &pattern, .count = 1}}, 1, cmdline) ==
           SCOPE_IN;
}

TEST(patterns_see_the_first_word_alone)
{
    assert_true(matches("top", WORDS("/bin/top\0-b")));
    assert_false(matches("bin/top", WORDS("/bin/top")));
    assert_true(matches("/bin/top", WORDS("/bin/top")));
    assert_false(matches("/bin/top", WORDS("top")));
    assert_true(matches("/*op", WORDS("/usr/bin/top")));
    assert_true(matches("com.*.[a-c]p?*", WORDS("com.example.app:remote")));
    assert_false(matches("*script*", WORDS("sh\0script")));
    assert_true(matches("a\\b", WORDS("a\\b")));
    assert_false(matches("*", (struct span){0}));

    char longest[600];
    memset(longest, 'x', sizeof longest);
    longest[510] = 'y';
    assert_true(matches("x*y", WORDS(longest)));
}

TEST(the_first_rule_that_applies_wins)
{
    SCOPED(scope) struct scope scope = {0};
    assert_false(scope_is_set(&scope));
    vector_push(&scope.excluded_cmdlines, "bad");
    vector_push(&scope.excluded_pids, 7);
    assert_true(scope_is_set(&scope));
    assert_int_equal(judge(&scope, 1, WORDS("any")), SCOPE_IN);

    vector_push(&scope.cmdlines, "good");
    vector_push(&scope.pids, 8);
    assert_int_equal(judge(&scope, 1, WORDS("any")), SCOPE_OUT);
    assert_int_equal(judge(&scope, 8, WORDS("any")), SCOPE_IN);
    assert_int_equal(judge(&scope, 8, WORDS("bad")), SCOPE_OUT);
    assert_int_equal(judge(&scope, 7, WORDS("good")), SCOPE_OUT);

    scope.additional_cmdlines = 1;
    assert_int_equal(judge(&scope, 1, WORDS("any")), SCOPE_IN_IF_ROOM);
    scope.shard_count = 4;
    scope.shard_chosen = 3;
    assert_int_equal(judge(&scope, 1, WORDS("any")), SCOPE_OUT);
    assert_int_equal(judge(&scope, 1, WORDS("good")), SCOPE_IN);
    assert_int_equal(judge(&scope, 11, WORDS("any")), SCOPE_IN);
    assert_int_equal(judge(&scope, 7, WORDS("any")), SCOPE_OUT);
}

TEST(kernel_threads_need_kernel_frames_and_have_no_command_line)
{
    SCOPED(scope) struct scope scope = {.additional_cmdlines = 1};
    vector_push(&scope.cmdlines, "*");
    struct scope_subject thread = {.pid = 2,
                                   .cmdline = WORDS("kthreadd"),
                                   .is_kernel_thread = true,
                                   .has_kernel_frames = true};
    assert_int_equal(scope_judge(&scope, &thread), SCOPE_OUT);
    vector_push(&scope.pids, 2);
    assert_int_equal(scope_judge(&scope, &thread), SCOPE_IN);
    thread.has_kernel_frames = false;
    assert_int_equal(scope_judge(&scope, &thread), SCOPE_OUT);
}

TEST(additional_command_lines_count_with_their_arguments)
{
    struct scope scope = {.additional_cmdlines = 2};
    SCOPED(map) struct map seen = {0};
    assert_true(
        scope_admits(&scope, &(struct scope_subject){.pid = 1, .cmdline = WORDS("cc\0x")}, &seen));
    assert_true(
        scope_admits(&scope, &(struct scope_subject){.pid = 2, .cmdline = WORDS("cc\0y")}, &seen));
    assert_false(
        scope_admits(&scope, &(struct scope_subject){.pid = 3, .cmdline = WORDS("cc\0z")}, &seen));
    assert_true(
        scope_admits(&scope, &(struct scope_subject){.pid = 4, .cmdline = WORDS("cc\0x")}, &seen));
}

TEST(the_shard_is_drawn_evenly_and_once)
{
    int drawn[3] = {0};
    for (int run = 0; run < 30000; run++) {
        struct scope scope = {.shard_count = ARRAY_COUNT(drawn)};
        scope_draw_shard(&scope);
        uint64_t first = scope.shard_chosen;
        scope_draw_shard(&scope);
        assert_int_equal(scope.shard_chosen, first);
        drawn[first]++;
    }
    /* Twelve standard deviations. */
    for (size_t shard = 0; shard < ARRAY_COUNT(drawn); shard++)
        assert_in_range(drawn[shard], 9000, 11000);
}

TEST(cpu_lists_may_be_sparse)
{
    struct cpus cpus;
    assert_ok(cpus_parse("0,2-3,63-64,8191,3", &cpus));
    int expected[] = {0, 2, 3, 63, 64, 8191, -1};
    for (size_t i = 0; i < ARRAY_COUNT(expected); i++)
        assert_int_equal(cpus_next(&cpus, i ? expected[i - 1] : -1), expected[i]);
    assert_int_equal(cpus_count(&cpus), 6);
    assert_false(cpus_has(&cpus, 1) || cpus_has(&cpus, -1) || cpus_has(&cpus, MAX_CPUS));

    const char *bad[] = {"", "1,", "-1", "2-1", "1-2-3", "one"};
    for (size_t i = 0; i < ARRAY_COUNT(bad); i++)
        assert_fails_with(cpus_parse(bad[i], &cpus), "not a list of CPUs");
    assert_fails_with(cpus_parse("0-99999999999", &cpus), "limit");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_see_the_first_word_alone),
        cmocka_unit_test(the_first_rule_that_applies_wins),
        cmocka_unit_test(kernel_threads_need_kernel_frames_and_have_no_command_line),
        cmocka_unit_test(additional_command_lines_count_with_their_arguments),
        cmocka_unit_test(the_shard_is_drawn_evenly_and_once),
        cmocka_unit_test(cpu_lists_may_be_sparse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
