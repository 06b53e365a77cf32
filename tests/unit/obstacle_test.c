/* The diagnoses for machines that no test can run on. */
#include "unit.h"

#include "perf/obstacle.h"

#include <errno.h>

/* From Android 11 on, SELinux decides and the level is -1. */
static const struct permissions shell_user = {.has_perf_events = true,
                                              .paranoid = -1,
                                              .is_android = true,
                                              .opens_own_event = true,
                                              .are_pmus_hidden = true};
static const struct perf_event_attr software = {.type = PERF_TYPE_SOFTWARE},
                                    tracepoint = {.type = PERF_TYPE_TRACEPOINT},
                                    cycles = {.type = PERF_TYPE_HARDWARE};

TEST(the_shell_user_is_sent_to_root)
{
    assert_fails_with(obstacle_find(&shell_user, EACCES, &software, OPEN_WHOLE_CPU),
                      "whole CPUs for root; run 'adb root'");
    assert_fails_with(obstacle_find(&shell_user, EACCES, &tracepoint, OPEN_OTHER_PROCESS),
                      "tracepoints for root; run 'adb root'");
    assert_fails_with(obstacle_find(&shell_user, EACCES, &software, OPEN_OWN_PROCESS),
                      "forbids it; run 'adb root'");
}

TEST(nobody_is_told_to_become_who_they_are)
{
    struct permissions app = shell_user, root = shell_user;
    app.opens_own_event = false;
    assert_fails_with(obstacle_find(&app, EACCES, &software, OPEN_OWN_PROCESS), "shell user");
    root.is_admin = root.is_privileged = true;
    assert_fails_with(obstacle_find(&root, EACCES, &software, OPEN_WHOLE_CPU), "kernel's log");
}

TEST(a_hidden_pmu_is_not_called_absent)
{
    assert_fails_with(obstacle_find(&shell_user, ENOENT, &cycles, OPEN_OWN_PROCESS),
                      "cannot be read");
    assert_fails_with(obstacle_find(&(struct permissions){0}, ENOENT, &cycles, OPEN_OWN_PROCESS),
                      "no PMU");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_shell_user_is_sent_to_root),
        cmocka_unit_test(nobody_is_told_to_become_who_they_are),
        cmocka_unit_test(a_hidden_pmu_is_not_called_absent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
