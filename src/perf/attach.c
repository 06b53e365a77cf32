#include "perf/attach.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "os/proc.h"
#include "os/target_tasks.h"
#include "perf/inheritance.h"
#include "perf/obstacle.h"

#include <errno.h>

#define PATIENCE_NS (10 * NS_PER_SECOND)

enum {
    PAUSE_US = 200,
    /* A listing can pass over a thread while another ends, so one proves nothing. */
    CALM_LISTINGS = 3,
    /* More CPU time than clone() takes from inheriting events to showing the thread in /proc. */
    CLONE_NS = 1000 * 1000,
};

struct opened_thread {
    struct thread_ref thread;
    uint64_t run_ns;
};

struct attach {
    struct event_set *set;
    struct attach_settings settings;
    size_t first; /* of the set's descriptors */
    uint64_t deadline_ns;
    thread_list threads;
    struct map opened;                          /* by tid; also those that ended first */
    VECTOR(struct opened_thread) maybe_cloning; /* they may have been in clone() when opened */
    struct inheritance *inheritance;            /* NULL until threads are seen to come */
};

static void attach_deinit(struct attach *attach)
{
    vector_free(&attach->threads);
    map_deinit(&attach->opened);
    vector_free(&attach->maybe_cloning);
    inheritance_destroy(MOVE(attach->inheritance));
}

static void list_threads(struct attach *attach)
{
    target_tasks_list(attach->settings.tasks, attach->settings.with_descendants, &attach->threads);
}

static void close_thread(struct attach *attach, int32_t tid)
{
    event_fds_close_some(attach->set, attach->first, tid, -1);
    if (attach->inheritance)
        inheritance_unmark(attach->inheritance, tid);
}

static struct error *open_on_cpus(struct attach *attach, struct thread_ref thread)
{
    const struct cpus *cpus = attach->settings.cpus;
    struct event_target target = {.pid = thread.pid,
                                  .tid = thread.tid,
                                  .cpu = -1,
                                  .waits_for_exec = attach->settings.waits_for_exec};
    if (!cpus)
        return event_fds_open(attach->set, target);
    while ((target.cpu = cpus_next(cpus, target.cpu)) >= 0)
        TRY(event_fds_open(attach->set, target));
    return NULL;
}

static struct error *open_between_markers(struct attach *attach, struct thread_ref thread)
{
    TRY(inheritance_open_marker(attach->inheritance, thread.tid, MARKER_BEFORE));
    TRY(open_on_cpus(attach, thread));
    TRY(inheritance_open_marker(attach->inheritance, thread.tid, MARKER_AFTER));
    struct opened_thread opened = {.thread = thread};
    if (proc_read_run_time(thread.pid, thread.tid, &opened.run_ns))
        vector_push(&attach->maybe_cloning, opened);
    inheritance_listen(attach->inheritance);
    return NULL;
}

static struct error *lack_of_descriptors(const struct attach *attach)
{
    size_t cpus = attach->settings.cpus ? cpus_count(attach->settings.cpus) : 1;
    size_t each = cpus * attach->set->settings.events->count;
    if (attach->inheritance)
        each += 2 * sysconf(_SC_NPROCESSORS_ONLN);
    const struct targets *targets = attach->set->settings.targets;
    size_t named = targets->pids.count + targets->tids.count;
    return error_wrap(obstacle_descriptors(attach->threads.count * each + named + 4 * cpus + 32),
                      "cannot attach to %zu thread%s", attach->threads.count,
                      text_plural(attach->threads.count));
}

static struct error *open_thread(struct attach *attach, struct thread_ref thread)
{
    if (map_get(&attach->opened, thread.tid))
        return NULL;
    map_set(&attach->opened, thread.tid, true);
    OWNED(error)
    struct error *error =
        attach->inheritance ? open_between_markers(attach, thread) : open_on_cpus(attach, thread);
    if (!error || error->code != ESRCH)
        return error && error->code == EMFILE ? lack_of_descriptors(attach) : MOVE(error);
    close_thread(attach, thread.tid);
    return NULL;
}

static struct error *open_all(struct attach *attach)
{
    list_threads(attach);
    vector_each (thread, &attach->threads)
        TRY(open_thread(attach, *thread));
    return NULL;
}

static bool has_no_new_threads(struct attach *attach)
{
    for (int listing = 0; listing < CALM_LISTINGS; listing++) {
        usleep(PAUSE_US);
        list_threads(attach);
        vector_each (thread, &attach->threads)
            if (!map_get(&attach->opened, thread->tid))
                return false;
    }
    return true;
}

static struct error *start_again_with_markers(struct attach *attach)
{
    event_fds_close(attach->set, attach->first);
    attach_deinit(attach);
    TRY(inheritance_create(&attach->inheritance));
    return open_all(attach);
}

/* Until it has run, it has shown no marker, and made no thread. */
static void wait_for_first_run(struct attach *attach, struct thread_ref thread)
{
    uint64_t run_ns;
    while (proc_read_run_time(thread.pid, thread.tid, &run_ns) && !run_ns &&
           monotonic_ns() < attach->deadline_ns) {
        inheritance_listen(attach->inheritance);
        usleep(PAUSE_US);
    }
    inheritance_listen(attach->inheritance);
}

static enum inheritance_share find_share(struct attach *attach, struct thread_ref thread,
                                         int32_t *origin)
{
    if (map_get(&attach->opened, thread.tid) ||
        inheritance_of(attach->inheritance, thread.tid, origin) == INHERITED_ALL)
        return INHERITED_ALL;
    wait_for_first_run(attach, thread);
    return inheritance_of(attach->inheritance, thread.tid, origin);
}

/* @p is_calm is set if every thread in a new listing had its events already. */
static struct error *cover_newborns(struct attach *attach, bool *is_calm)
{
    *is_calm = true;
    list_threads(attach);
    vector_each (thread, &attach->threads) {
        int32_t origin;
        enum inheritance_share share = find_share(attach, *thread, &origin);
        if (share == INHERITED_ALL)
            continue;
        *is_calm = false;
        if (share == INHERITED_UNKNOWN)
            return start_again_with_markers(attach);
        /* The part can only be taken away at its origin, which the next listing opens again. */
        if (share == INHERITED_PART) {
            close_thread(attach, origin);
            map_set(&attach->opened, origin, false);
        }
        TRY(open_thread(attach, *thread));
    }
    return NULL;
}

/* A thread that was opened in the middle of clone() has a child that no listing shows yet. */
static bool may_be_cloning(struct attach *attach)
{
    for (; attach->maybe_cloning.count; attach->maybe_cloning.count--) {
        const struct opened_thread *opened =
            &attach->maybe_cloning.items[attach->maybe_cloning.count - 1];
        struct proc_status status;
        uint64_t run_ns;
        if (proc_read_status(opened->thread.pid, opened->thread.tid, &status) &&
            status.state == 'R' &&
            proc_read_run_time(opened->thread.pid, opened->thread.tid, &run_ns) &&
            run_ns < opened->run_ns + CLONE_NS)
            return true;
        inheritance_listen(attach->inheritance);
    }
    return false;
}

static struct error *attach_under_churn(struct attach *attach)
{
    attach->deadline_ns = monotonic_ns() + PATIENCE_NS;
    TRY(start_again_with_markers(attach));
    for (int calm_listings = 0; calm_listings < CALM_LISTINGS;) {
        bool is_early = may_be_cloning(attach), is_calm;
        TRY(cover_newborns(attach, &is_calm));
        calm_listings = is_calm && !is_early ? calm_listings + 1 : 0;
        if (monotonic_ns() >= attach->deadline_ns) {
            attach->set->is_inexact = true;
            /* Events that were just closed at an origin must not stay so. */
            return is_calm ? NULL : start_again_with_markers(attach);
        }
        if (is_calm)
            usleep(PAUSE_US);
    }
    return NULL;
}

struct error *attach_threads(struct event_set *set, const struct attach_settings *settings)
{
    SCOPED(attach)
    struct attach attach = {.set = set, .settings = *settings, .first = set->open.count};
    TRY(open_all(&attach));
    if (settings->waits_for_exec || set->settings.targets->no_inherit ||
        has_no_new_threads(&attach))
        return NULL;
    return attach_under_churn(&attach);
}
