#include "unit.h"

#include "perf/event_set.h"
#include "pipeline/pipeline.h"

#include <errno.h>

/* As on hybrid CPUs, where each PMU has a group of its own. */
TEST(a_group_is_opened_on_the_cpus_of_its_leader)
{
    struct cpus online;
    assert_ok(cpus_read("online", &online));
    int first = cpus_next(&online, -1);
    SCOPED(event_list) struct event_list events = {0};
    assert_ok(event_list_parse(&events, "{cpu-clock,page-faults}:u,task-clock:u"));
    events.items[0].cpus = NEW(struct cpus);
    cpus_add(events.items[0].cpus, first);
    SCOPED(targets) struct targets targets = {.cpus = online};
    vector_push(&targets.tids, getpid());

    OWNED(event_set) struct event_set *set = NULL;
    assert_ok(event_set_create(&(struct event_set_settings){.events = &events, .targets = &targets},
                               &set));
    assert_int_equal(set->open.count, 2 + cpus_count(&online));
    vector_each (event, &set->open)
        assert_true(event->event == 2 || event->cpu == first);
    assert_false(event_set_has_ended(set));
}

struct seen {
    string_id cmdline;
    size_t mappings;
    enum stop stop;
};

static void see_change(void *context, const struct change *change)
{
    struct seen *seen = context;
    seen->mappings += change->kind == CHANGE_MAP;
    if (change->kind == CHANGE_EXEC)
        seen->cmdline = change->cmdline;
}

static void see_sample(void *seen, const struct sample *sample)
{
    ((struct seen *)seen)->stop = sample->stop;
}

static void push(struct pipeline *pipeline, enum record_kind kind, int32_t pid)
{
    struct record record = {.kind = kind, .time_ns = 1, .pid = pid, .tid = pid};
    if (kind == RECORD_FORK)
        record.fork.parent_pid = record.fork.parent_tid = getpid();
    if (kind == RECORD_COMM) {
        record.comm.is_exec = true;
        record.parts[PART_TEXT] = (struct span){(const uint8_t *)"other", sizeof "other"};
    }
    pipeline_push(pipeline, &record);
    pipeline_flush(pipeline);
}

TEST(the_verdict_is_taken_again_after_exec_and_for_a_reused_pid)
{
    const int32_t child = INT32_MAX; /* /proc knows no such process. */
    SCOPED(profile) struct profile profile;
    profile_init(&profile);
    SCOPED(code_registry) struct code_registry registry;
    code_registry_init(&registry, NULL);
    SCOPED(scope) struct scope scope = {0};
    vector_push(&scope.cmdlines, program_invocation_short_name);
    struct seen seen = {0};
    OWNED(pipeline)
    struct pipeline *pipeline = pipeline_create(&(struct pipeline_settings){
        .profile = &profile,
        .registry = &registry,
        .sink = {.context = &seen, .sample = see_sample, .change = see_change},
        .live = &(struct live_settings){.admission.scope = &scope}});

    pipeline_meet(pipeline, getpid(), true);
    push(pipeline, RECORD_FORK, child);
    assert_int_equal(seen.mappings, 0);
    push(pipeline, RECORD_SAMPLE, child);
    assert_int_not_equal(seen.stop, STOP_OUT_OF_SCOPE);
    assert_int_not_equal(seen.mappings, 0);
    assert_string_equal(profile_text(&profile, seen.cmdline), program_invocation_name);

    push(pipeline, RECORD_COMM, child);
    push(pipeline, RECORD_SAMPLE, child);
    assert_int_equal(seen.stop, STOP_OUT_OF_SCOPE);

    push(pipeline, RECORD_EXIT, child);
    push(pipeline, RECORD_FORK, child);
    push(pipeline, RECORD_SAMPLE, child);
    assert_int_not_equal(seen.stop, STOP_OUT_OF_SCOPE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_group_is_opened_on_the_cpus_of_its_leader),
        cmocka_unit_test(the_verdict_is_taken_again_after_exec_and_for_a_reused_pid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
