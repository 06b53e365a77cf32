#include "engine/stack_probes.h"

#include "os/time_namespace.h"

/* Between two batches the rings are drained. */
enum { THREADS_PER_BATCH = 64 };
enum { SHORT_PROBES_PER_PERIOD = 8 };

void stack_probes_init(struct stack_probes *probes, const struct stack_probes_settings *settings)
{
    *probes = (struct stack_probes){
        .settings = *settings,
        .reader = stack_reader_create(settings->clock, settings->stack_bytes)};
}

void stack_probes_deinit(struct stack_probes *probes)
{
    stack_reader_destroy(probes->reader);
    vector_free(&probes->presumed);
    vector_free(&probes->without_stack);
}

static struct sleeper *find_sleeper(const struct stack_probes *probes, int32_t tid)
{
    return map_get_pointer(probes->settings.sleepers, tid);
}

void stack_probes_add(struct stack_probes *probes, struct sleeper *sleeper)
{
    if (sleeper->state == PRESUMED_BLOCKED) {
        vector_push(&probes->presumed, sleeper->tid);
    } else if (!sleeper->is_listed && probes->settings.stack_bytes) {
        sleeper->is_listed = true;
        vector_push(&probes->without_stack, sleeper->tid);
    }
}

static bool lacks_stack(const struct sleeper *sleeper)
{
    return sleeper->state == BLOCKED && !sleeper_has_stack(sleeper, UINT64_MAX);
}

static void request(struct stack_probes *probes, struct sleeper *sleeper)
{
    if (sleeper->is_being_read || !probes->settings.stack_bytes)
        return;
    sleeper->is_being_read = true;
    stack_reader_request(probes->reader, sleeper->pid, sleeper->tid);
}

static void check_presumed(struct stack_probes *probes)
{
    id_list *tids = &probes->presumed;
    for (size_t checked = 0; tids->count && checked < THREADS_PER_BATCH; checked++) {
        struct sleeper *sleeper = find_sleeper(probes, tids->items[--tids->count]);
        if (!sleeper || sleeper->state != PRESUMED_BLOCKED)
            continue;
        sleeper->state = strchr("RZX", sleeper_read_state(sleeper)) ? AWAKE : BLOCKED;
        if (sleeper->state == BLOCKED)
            request(probes, sleeper);
    }
}

/* A thread with short waits is probed whatever its last known state, which is over by then. */
static void request_listed(struct stack_probes *probes, uint64_t blocked_before_ns)
{
    OWNED_VECTOR id_list listed = probes->without_stack;
    probes->without_stack = (id_list){0};
    size_t short_probes = probes->settings.probes_short_waits ? SHORT_PROBES_PER_PERIOD : 0;
    size_t first = listed.count ? rand_r(&probes->seed) % listed.count : 0;
    for (size_t i = 0; i < listed.count; i++) {
        struct sleeper *sleeper = find_sleeper(probes, listed.items[(first + i) % listed.count]);
        if (!sleeper)
            continue;
        sleeper->is_listed = false;
        if (sleeper->state == EXITING || sleeper_has_stack(sleeper, UINT64_MAX))
            continue;
        if (lacks_stack(sleeper) && sleeper->start_ns <= blocked_before_ns) {
            request(probes, sleeper);
        } else if (short_probes) {
            short_probes--;
            request(probes, sleeper);
        } else if (lacks_stack(sleeper)) {
            stack_probes_add(probes, sleeper);
        }
    }
}

bool stack_probes_request(struct stack_probes *probes, bool is_last)
{
    uint64_t now = perf_clock_ns(probes->settings.clock), period_ns = probes->settings.period_ns;
    check_presumed(probes);
    if (is_last || now >= probes->due_ns) {
        probes->due_ns = now + period_ns;
        request_listed(probes, is_last ? now : now - period_ns);
    }
    stack_reader_dispatch(probes->reader);
    return probes->presumed.count;
}

static void take_read(void *context, const struct stack_read *read)
{
    struct stack_probes *probes = context;
    struct sleeper *sleeper = find_sleeper(probes, read->tid);
    if (!sleeper)
        return;
    sleeper->is_being_read = false;
    if (sleeper->state == EXITING || sleeper_has_stack(sleeper, UINT64_MAX))
        return;
    if (read->pid == sleeper->pid && read->stack.count)
        sleeper_keep_read(sleeper, read);
    if (lacks_stack(sleeper) && (read->pid != sleeper->pid || read->start_ns < sleeper->start_ns))
        stack_probes_add(probes, sleeper);
}

bool stack_probes_collect(struct stack_probes *probes)
{
    stack_reader_dispatch(probes->reader);
    return stack_reader_collect(probes->reader, take_read, probes);
}
