#include "engine/probe_watch.h"

#include "os/target_tasks.h"
#include "probe/trap_mender.h"
#include "process/proc_gate.h"

enum { PROC_TIMEOUT_MS = 100 };

struct probe_watch {
    const struct sampling *sampling;
    const struct event_set *others;
    struct targets targets;
    struct event_set *set;
    bool sees_others, sees_every_hit;
    struct map tids; /* of the targets, where it does */
    struct call_timer timer;
    struct trap_mender mender;
    struct buffer arguments;
    _Atomic uint64_t paused_ns; /* when the last pause began */
};

static void push(void *queue, const struct record *record)
{
    queue_push(queue, record);
}

struct error *probe_watch_create(const struct sampling *sampling, const struct event_set *others,
                                 struct queue *queue, struct probe_watch **out)
{
    OWNED(probe_watch) struct probe_watch *watch = NEW(struct probe_watch);
    struct event_set_settings settings = others->settings;
    watch->sampling = sampling;
    watch->others = others;
    watch->sees_every_hit = true;
    vector_each (event, &sampling->events)
        watch->sees_every_hit &= !event->is_probe || event->attr.sample_period == 1;
    watch->sees_others = !targets_are_cpus(settings.targets) && !settings.targets->no_inherit;
    watch->targets = watch->sees_others ? (struct targets){.all = true} : *settings.targets;
    watch->timer = (struct call_timer){
        .names = sampling->probes.span_names.items, .context = queue, .emit = push};
    settings.targets = &watch->targets;
    settings.takes_probes = true;
    settings.gap = NULL;
    TRY(event_set_create(&settings, &watch->set));
    *out = MOVE(watch);
    return NULL;
}

void probe_watch_destroy(struct probe_watch *watch)
{
    if (!watch)
        return;
    event_set_destroy(watch->set);
    map_deinit(&watch->tids);
    buffer_deinit(&watch->arguments);
    trap_mender_deinit(&watch->mender);
    call_timer_deinit(&watch->timer);
    free(watch);
}

struct event_set *probe_watch_set(const struct probe_watch *watch)
{
    return watch->set;
}

/* Some were born while the others were attached, and have only inherited the events. */
static void add_present_threads(struct probe_watch *watch)
{
    OWNED_VECTOR thread_list threads = {0};
    target_tasks_list(watch->others->tasks, true, &threads);
    vector_each (thread, &threads)
        map_set(&watch->tids, thread->tid, true);
}

/* A process that was probed before has its page for copies already, and no record will tell. */
static void find_earlier_pages(struct probe_watch *watch)
{
    SCOPED(proc_gate) struct proc_gate gate = {.timeout_ms = PROC_TIMEOUT_MS};
    OWNED_VECTOR id_list pids = {0};
    targets_list_processes(watch->others->settings.targets, &pids);
    vector_each (pid, &pids)
        proc_gate_maps(&gate, *pid, *pid, trap_mender_follow, &watch->mender);
}

void probe_watch_start(struct probe_watch *watch)
{
    if (!watch->others->settings.targets->all || watch->others->settings.targets->cgroup)
        find_earlier_pages(watch);
    if (watch->sees_others && targets_are_tasks(watch->others->settings.targets))
        add_present_threads(watch);
    event_set_enable(watch->set);
}

void probe_watch_pause(struct probe_watch *watch, bool is_paused, uint64_t now_ns)
{
    event_set_pause(watch->set, is_paused);
    if (is_paused)
        watch->paused_ns = now_ns;
}

/* Only the targets' own forks, execs and exits are reported. */
static void follow_targets(struct probe_watch *watch, const struct record *record)
{
    bool is_exec = record->kind == RECORD_COMM && record->comm.is_exec;
    if (watch->sees_others &&
        (is_exec || record->kind == RECORD_FORK || record->kind == RECORD_EXIT))
        map_set(&watch->tids, record->tid, record->kind != RECORD_EXIT);
    if (is_exec || (record->kind == RECORD_EXIT && record->pid == record->tid))
        call_timer_forget(&watch->timer, record->pid);
    /* The end of one call and the start of the next may be among the lost. */
    if (record->kind == RECORD_LOST)
        call_timer_forget(&watch->timer, -1);
}

bool probe_watch_take(struct probe_watch *watch, struct record *record, size_t index)
{
    const struct sampling *sampling = watch->sampling;
    if (record->kind != RECORD_SAMPLE) {
        follow_targets(watch, record);
        trap_mender_follow(&watch->mender, record);
        return true;
    }
    if (!sampling->events.items[index].is_probe) {
        trap_mender_mend(&watch->mender, record);
        return true;
    }
    if (watch->sees_others && !map_get(&watch->tids, record->tid))
        return false;
    if (watch->sees_every_hit)
        trap_mender_note_hit(&watch->mender, record);
    if (sampling->events.items[index].format) {
        usdt_arguments_read(&sampling->probes.arguments.items[index], record, &watch->arguments);
        record->parts[PART_RAW] = buffer_span(&watch->arguments);
    }
    if (sampling->roles.items[index] != ROLE_TIMING)
        return true;
    call_timer_take(&watch->timer, &sampling->probes.timing.items[index], record, watch->paused_ns);
    return false;
}

void probe_watch_finish(struct probe_watch *watch)
{
    call_timer_finish(&watch->timer);
}
