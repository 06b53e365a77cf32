#include "session/usage_meter.h"

#include "base/clock.h"

#define MIN_PAUSE_NS (50 * NS_PER_MS)

/* A look takes at most this part of the time until the next, however many threads there are. */
enum { MIN_PAUSE_PER_COST = 200 };

static uint64_t less(uint64_t a, uint64_t b)
{
    return a - MIN(a, b);
}

static void add_time(struct cpu_time *sum, struct cpu_time time)
{
    sum->user_ns += time.user_ns;
    sum->system_ns += time.system_ns;
}

static struct cpu_time time_since(struct cpu_time now, struct cpu_time before)
{
    return (struct cpu_time){.user_ns = less(now.user_ns, before.user_ns),
                             .system_ns = less(now.system_ns, before.system_ns)};
}

static uint64_t whole_ns(struct cpu_time time)
{
    return time.user_ns + time.system_ns;
}

/* The processes that are targets, and then their descendants. */
static id_list list_tree(const struct usage_meter *meter)
{
    id_list tree = {0};
    vector_each (pid, &meter->pids)
        vector_push(&tree, *pid);
    task_usage_add_descendants(&tree);
    return tree;
}

/* True if any thread runs or waits for a CPU. */
static bool look_at_threads(struct usage_meter *meter, const id_list *tree)
{
    bool is_runnable = false;
    vector_each (pid, tree) {
        OWNED_VECTOR id_list tids = {0};
        proc_list_threads(*pid, &tids);
        vector_each (tid, &tids)
            is_runnable |= schedule_totals_add(&meter->schedule, *pid, *tid);
    }
    vector_each (tid, &meter->targets->tids)
        is_runnable |= schedule_totals_add(&meter->schedule, *tid, *tid);
    return is_runnable;
}

static bool is_in_target_process(const struct usage_meter *meter, int32_t tid)
{
    int32_t owner = meter->pids.count ? proc_process_of(tid) : 0;
    vector_each (pid, &meter->pids)
        if (*pid == owner)
            return true;
    return false;
}

/* False if a target is gone, or /proc does not answer. */
static bool read_tree_times(const struct usage_meter *meter, const id_list *tree,
                            struct tree_times *out)
{
    OWNED_VECTOR task_times_list tasks = {0};
    vector_each (tid, &meter->targets->tids)
        if (!is_in_target_process(meter, *tid))
            vector_push(&tasks, (struct task_times){.id = *tid, .is_thread = true});
    size_t target_count = tasks.count + meter->pids.count;
    vector_each (pid, tree)
        vector_push(&tasks, (struct task_times){.id = *pid});
    if (!task_usage_read_times(&tasks))
        return false;
    struct tree_times times = {0};
    for (size_t i = 0; i < tasks.count; i++) {
        const struct task_times *task = &tasks.items[i];
        if (i < target_count && !task->was_read)
            return false;
        if (i < target_count)
            add_time(&times.own, task->own);
        add_time(&times.all, task->own);
        add_time(&times.all, task->reaped);
    }
    *out = times;
    return true;
}

static bool look_at_attached(struct usage_meter *meter, const id_list *tree)
{
    uint64_t now = monotonic_ns();
    if (!read_tree_times(meter, tree, &meter->last))
        return false;
    meter->last_ns = now;
    return true;
}

static void start_attached(struct usage_meter *meter)
{
    SCOPED(map) struct map known = {0};
    vector_each (id, &meter->targets->pids) {
        int32_t pid = proc_process_of(*id);
        if (pid && !map_get(&known, pid))
            vector_push(&meter->pids, pid);
        map_set(&known, pid, true);
    }
    OWNED_VECTOR id_list tree = list_tree(meter);
    meter->total.earlier_children.count = 0;
    for (size_t i = meter->pids.count; i < tree.count && !meter->targets->with_descendants; i++)
        vector_push(&meter->total.earlier_children, tree.items[i]);
    look_at_threads(meter, &tree);
    meter->schedule.run_ns = meter->schedule.runnable_ns = 0;
    if (!look_at_attached(meter, &tree))
        meter->targets = NULL;
    meter->first = meter->last;
}

void usage_meter_start(struct usage_meter *meter, const struct targets *targets,
                       int32_t command_pid)
{
    if (targets_are_cpus(targets) || cpus_count(&targets->cpus))
        return;
    struct measured_usage total = meter->total;
    vector_free(&meter->pids);
    schedule_totals_deinit(&meter->schedule);
    *meter = (struct usage_meter){.total = total, .targets = targets};
    if (targets_are_tasks(targets)) {
        start_attached(meter);
    } else {
        meter->command_pid = command_pid;
        vector_push(&meter->pids, command_pid);
        meter->first.all = task_usage_of_reaped();
    }
    meter->start_ns = meter->last_ns = monotonic_ns();
    meter->due_ns = meter->start_ns + MIN_PAUSE_NS;
}

uint64_t usage_meter_due_ns(const struct usage_meter *meter)
{
    return meter->targets ? meter->due_ns : UINT64_MAX;
}

void usage_meter_step(struct usage_meter *meter)
{
    uint64_t now = monotonic_ns();
    if (now < usage_meter_due_ns(meter))
        return;
    uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    OWNED_VECTOR id_list tree = list_tree(meter);
    bool is_runnable = look_at_threads(meter, &tree);
    if (!meter->command_pid && !look_at_attached(meter, &tree)) {
        meter->due_ns = UINT64_MAX;
        return;
    }
    meter->was_seen_blocked |= !is_runnable;
    uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    uint64_t pause_ns = MAX((now - meter->start_ns) / 2, MIN_PAUSE_NS);
    meter->due_ns = now + MAX(pause_ns, cost_ns * MIN_PAUSE_PER_COST);
}

/* Time without a CPU is blocked time only as far as it was no wait for one. */
static uint64_t blocked_ns(const struct usage_meter *meter, uint64_t wall_ns, uint64_t cpu_ns)
{
    const struct schedule_totals *seen = &meter->schedule;
    if (!meter->was_seen_blocked)
        return 0;
    /* What ran unseen is taken to have waited as the rest did. */
    double scale = seen->run_ns && cpu_ns > seen->run_ns ? (double)cpu_ns / seen->run_ns : 1;
    double left_ns = (double)wall_ns - cpu_ns - scale * seen->runnable_ns;
    return left_ns > 0 ? left_ns : 0;
}

static bool look_at_command(struct usage_meter *meter, bool is_reaped)
{
    meter->last_ns = monotonic_ns();
    if (!is_reaped) {
        OWNED_VECTOR id_list tree = list_tree(meter);
        if (!read_tree_times(meter, &tree, &meter->last))
            return false;
    }
    add_time(&meter->last.all, task_usage_of_reaped());
    return true;
}

/* Once reaped, a command's own time is mixed with its children's. The looks tell its part. */
static struct cpu_time first_thread_part(const struct usage_meter *meter, struct cpu_time all)
{
    const struct schedule_totals *seen = &meter->schedule;
    uint64_t own_ns = map_get(&seen->run_by_tid, meter->command_pid);
    if (!own_ns || own_ns >= seen->run_ns)
        return all;
    double part = (double)own_ns / seen->run_ns;
    return (struct cpu_time){.user_ns = part * all.user_ns, .system_ns = part * all.system_ns};
}

static void add_run(struct usage_meter *meter)
{
    struct measured_usage *total = &meter->total;
    struct cpu_time all = time_since(meter->last.all, meter->first.all), followed = all;
    if (meter->command_pid && meter->targets->no_inherit)
        followed = first_thread_part(meter, all);
    else if (meter->targets->no_inherit || total->earlier_children.count)
        followed = time_since(meter->last.own, meter->first.own);
    uint64_t wall_ns = meter->last_ns - meter->start_ns;
    total->is_known |= wall_ns > 0;
    total->wall_ns += wall_ns;
    add_time(&total->cpu, followed);
    total->children_ns += less(whole_ns(all), whole_ns(followed));
    total->blocked_ns += blocked_ns(meter, wall_ns, whole_ns(all));
}

void usage_meter_stop(struct usage_meter *meter, bool is_command_reaped)
{
    if (!meter->targets)
        return;
    if (!meter->command_pid) {
        OWNED_VECTOR id_list tree = list_tree(meter);
        meter->total.is_partial |= meter->due_ns == UINT64_MAX || !look_at_attached(meter, &tree);
        add_run(meter);
    } else if (look_at_command(meter, is_command_reaped)) {
        add_run(meter);
    } else {
        meter->total.is_partial = true;
    }
    meter->targets = NULL;
}

void usage_meter_deinit(struct usage_meter *meter)
{
    vector_free(&meter->total.earlier_children);
    vector_free(&meter->pids);
    schedule_totals_deinit(&meter->schedule);
}
