#include "engine/probe_watch.h"

#include "probe/probe_anchors.h"
#include "probe/trap_mender.h"
#include "process/proc_gate.h"

enum { PROC_TIMEOUT_MS = 100 };

struct probe_watch {
    const struct sampling *sampling;
    bool sees_every_hit;
    struct probe_anchors anchors;
    struct call_timer timer;
    struct trap_mender mender;
    struct buffer arguments;
    _Atomic uint64_t paused_ns; /* when the last pause began */
};

static void push(void *queue, const struct record *record)
{
    queue_push(queue, record);
}

struct probe_watch *probe_watch_create(const struct sampling *sampling, struct queue *queue)
{
    struct probe_watch *watch = NEW(struct probe_watch);
    watch->sampling = sampling;
    watch->sees_every_hit = true;
    vector_each (event, &sampling->events)
        watch->sees_every_hit &= !event->is_probe || event->attr.sample_period == 1;
    watch->timer = (struct call_timer){
        .names = sampling->probes.span_names.items, .context = queue, .emit = push};
    return watch;
}

void probe_watch_destroy(struct probe_watch *watch)
{
    if (!watch)
        return;
    probe_anchors_deinit(&watch->anchors);
    buffer_deinit(&watch->arguments);
    trap_mender_deinit(&watch->mender);
    call_timer_deinit(&watch->timer);
    free(watch);
}

/* A process that was probed before has its page for copies already, and no record will tell. */
void probe_watch_start(struct probe_watch *watch, const struct targets *targets)
{
    if (targets->all && !targets->cgroup)
        return;
    SCOPED(proc_gate) struct proc_gate gate = {.timeout_ms = PROC_TIMEOUT_MS};
    OWNED_VECTOR id_list pids = {0};
    targets_list_processes(targets, &pids);
    vector_each (pid, &pids)
        proc_gate_maps(&gate, *pid, *pid, trap_mender_follow, &watch->mender);
}

void probe_watch_pause(struct probe_watch *watch, uint64_t now_ns)
{
    watch->paused_ns = now_ns;
}

static void follow_targets(struct probe_watch *watch, const struct record *record)
{
    bool is_exec = record->kind == RECORD_COMM && record->comm.is_exec;
    if (watch->sampling->needs_anchors && record->pid == record->tid) {
        if (record->kind == RECORD_FORK)
            probe_anchors_add(&watch->anchors, &watch->sampling->events, record->pid);
        else if (record->kind == RECORD_EXIT)
            probe_anchors_remove(&watch->anchors, record->pid);
    }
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

void probe_watch_mend(struct probe_watch *watch, struct record *sample)
{
    if (watch)
        trap_mender_mend(&watch->mender, sample);
}

void probe_watch_finish(struct probe_watch *watch)
{
    call_timer_finish(&watch->timer);
}
