/* Mappings and processes over time, and the queue under overload. */
#include "unit.h"

#include "base/clock.h"
#include "engine/queue.h"
#include "perf/lease.h"
#include "process/processes.h"

enum { ADDRESSES = 1000, SNAPSHOTS = 8 };

struct snapshot {
    struct maps maps;
    uint16_t owners[ADDRESSES]; /* the round that mapped each address */
};

static void check_snapshot(const struct snapshot *snapshot)
{
    for (uint64_t address = 0; address < ADDRESSES; address++) {
        const struct mapping *found = maps_find(&snapshot->maps, address);
        assert_int_equal(found ? found->bias : 0, snapshot->owners[address]);
    }
    size_t count = 0;
    maps_each (mapping, &snapshot->maps)
        count++;
    assert_int_equal(count, maps_count(&snapshot->maps));
}

TEST(mappings_and_their_copies_agree_with_arrays)
{
    static struct snapshot all[SNAPSHOTS];
    uint64_t seed = 5;
    size_t largest_count = 0;
    for (uint16_t round = 1; round < 8000; round++) {
        struct snapshot *changed = &all[next_random(&seed) % SNAPSHOTS];
        uint64_t start = next_random(&seed) % ADDRESSES;
        uint64_t size = next_random(&seed) % (round % 500 ? 4 : ADDRESSES);
        uint64_t end = MIN(start + size, ADDRESSES);
        maps_insert(&changed->maps, (struct mapping){.start = start, .end = end, .bias = round});
        for (uint64_t address = start; address < end; address++)
            changed->owners[address] = round;
        struct snapshot *other = &all[next_random(&seed) % SNAPSHOTS];
        check_snapshot(other);
        largest_count = MAX(largest_count, maps_count(&other->maps));
        if (round % 16 == 0) {
            maps_copy(&other->maps, &changed->maps);
            memmove(other->owners, changed->owners, sizeof other->owners);
        }
    }
    assert_in_range(largest_count, 200, ADDRESSES);
    for (size_t i = 0; i < SNAPSHOTS; i++)
        maps_deinit(&all[i].maps);
}

static void map_page(struct task *task, uint64_t start)
{
    maps_insert(&task->process->maps, (struct mapping){.start = start, .end = start + 4096});
}

static bool has_page(struct processes *processes, int32_t pid, uint64_t start)
{
    return maps_find(&processes_task(processes, pid, pid)->process->maps, start);
}

TEST(fork_copies_exec_clears_and_a_reused_pid_starts_afresh)
{
    SCOPED(processes) struct processes processes = {0};
    map_page(processes_exec(&processes, 10), 0x1000);
    map_page(processes_fork(&processes, 10, 11, 10, 10), 0x2000);
    map_page(processes_fork(&processes, 20, 20, 10, 11), 0x3000);
    assert_true(has_page(&processes, 20, 0x2000) && !has_page(&processes, 10, 0x3000));

    map_page(processes_exec(&processes, 20), 0x4000);
    assert_false(has_page(&processes, 20, 0x1000));
    task_rename(processes_task(&processes, 20, 20), "first owner");
    processes_exit(&processes, 20, NS_PER_SECOND);

    assert_string_equal(processes_fork(&processes, 20, 20, 10, 10)->comm, "");
    assert_true(has_page(&processes, 20, 0x1000) && !has_page(&processes, 20, 0x4000));
    /* The first owner's exit is cleared away later, and must not take the second with it. */
    processes_exit(&processes, 11, 9 * NS_PER_SECOND);
    assert_true(has_page(&processes, 20, 0x1000));
}

TEST(a_new_name_of_the_process_reaches_each_thread_once)
{
    SCOPED(processes) struct processes processes = {0};
    processes_fork(&processes, 10, 11, 10, 10);
    processes_task(&processes, 10, 11)->profile_thread = 1;
    task_rename(processes_task(&processes, 10, 10), "new");
    assert_int_equal(processes_task(&processes, 10, 11)->profile_thread, 0);
    processes_task(&processes, 10, 11)->profile_thread = 2;
    assert_int_equal(processes_task(&processes, 10, 11)->profile_thread, 2);
}

TEST(ended_processes_are_forgotten)
{
    SCOPED(processes) struct processes processes = {0};
    processes_exec(&processes, 1);
    for (int32_t pid = 2; pid < 10000; pid++) {
        processes_fork(&processes, pid, pid, 1, 1);
        processes_exit(&processes, pid, pid * 10 * NS_PER_MS);
    }
    assert_in_range(processes.by_pid.count, 2, 300);
}

struct received {
    uint64_t whole, shortened, lost, maps;
};

static void receive(void *context, const struct record *record)
{
    struct received *received = context;
    if (record->kind == RECORD_MAP) {
        received->maps++;
    } else if (record->kind == RECORD_LOST_IN_QUEUE) {
        received->lost += record->lost.count;
    } else if (record->sample.was_shortened) {
        received->shortened++;
    } else {
        assert_int_equal(lease_bytes(record->lease).bytes[59999], 7);
        received->whole++;
    }
    lease_return(record->lease);
}

TEST(overload_costs_depth_then_samples_and_never_mappings)
{
    static const uint8_t stack[60000] = {[59999] = 7};
    OWNED(queue) struct queue *queue = NULL;
    assert_ok(queue_create(2 << 20, &queue));
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 1000; i++) {
            queue_push(queue, &(struct record){.kind = RECORD_SAMPLE,
                                               .parts[PART_STACK] = {stack, sizeof stack}});
            queue_push(queue, &(struct record){.kind = RECORD_MAP});
        }
        queue_publish(queue, true);
        struct received received = {0};
        queue_consume(queue, receive, &received);
        assert_true(received.whole > 20 && received.shortened > received.whole && received.lost);
        assert_int_equal(received.whole + received.shortened + received.lost, 1000);
        assert_int_equal(received.maps, 1000);
    }
}

TEST(deep_stacks_leave_room_for_the_others)
{
    static const uint8_t stack[512 * 1024] = {[59999] = 7};
    OWNED(queue) struct queue *queue = NULL;
    assert_ok(queue_create(2 << 20, &queue));
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 15; i++)
            queue_push(queue, &(struct record){
                                  .kind = RECORD_SAMPLE,
                                  .parts[PART_STACK] = {stack, i < 10 ? sizeof stack : 60000}});
        queue_publish(queue, true);
        struct received received = {0};
        queue_consume(queue, receive, &received);
        assert_int_equal(received.whole, 4 + 5);
        assert_int_equal(received.shortened, 6);
    }
}

static void count_kind(void *counts, const struct record *record)
{
    uint64_t *by_kind = counts;
    by_kind[record->kind] += record->kind == RECORD_LOST_TRACKING ? record->lost.count : 1;
    assert_true(record->kind != RECORD_SAMPLE || by_kind[RECORD_LOST_TRACKING]);
}

TEST(a_flood_of_mappings_is_bounded_and_its_loss_comes_before_the_next_sample)
{
    static const uint8_t path[4000];
    OWNED(queue) struct queue *queue = NULL;
    assert_ok(queue_create(1 << 20, &queue));
    for (int i = 0; i < 10000; i++)
        queue_push(queue,
                   &(struct record){.kind = RECORD_MAP, .parts[PART_TEXT] = {path, sizeof path}});
    uint64_t counts[RECORD_THROTTLE + 1] = {0};
    queue_consume(queue, count_kind, counts);
    queue_push(queue, &(struct record){.kind = RECORD_SAMPLE});
    queue_publish(queue, true);
    queue_consume(queue, count_kind, counts);
    assert_in_range(counts[RECORD_MAP], 4000, 4500);
    assert_int_equal(counts[RECORD_MAP] + counts[RECORD_LOST_TRACKING], 10000);
    assert_int_equal(counts[RECORD_SAMPLE], 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_of_mappings_is_bounded_and_its_loss_comes_before_the_next_sample),
        cmocka_unit_test(mappings_and_their_copies_agree_with_arrays),
        cmocka_unit_test(fork_copies_exec_clears_and_a_reused_pid_starts_afresh),
        cmocka_unit_test(a_new_name_of_the_process_reaches_each_thread_once),
        cmocka_unit_test(ended_processes_are_forgotten),
        cmocka_unit_test(overload_costs_depth_then_samples_and_never_mappings),
        cmocka_unit_test(deep_stacks_leave_room_for_the_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
