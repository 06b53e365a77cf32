#include "perf/event_set.h"

#include "base/clock.h"
#include "os/target_tasks.h"
#include "perf/app_follower.h"
#include "perf/hotplug.h"

#include <sys/ioctl.h>
#include <sys/timerfd.h>

/* Polling works everywhere. The kernel's announcements of CPUs reach no container and no app. */
enum { REFRESH_PERIOD_MS = 25 };

static struct error *start_timer(struct event_set *set)
{
    set->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (set->timer_fd < 0)
        return error_errno("cannot make a timer");
    uint64_t ms =
        set->settings.refresh_period_ms ? set->settings.refresh_period_ms : REFRESH_PERIOD_MS;
    struct timespec period = {.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * NS_PER_MS};
    if (!targets_are_command(set->settings.targets) || hotplug_needs_watching(set))
        timerfd_settime(set->timer_fd, 0,
                        &(struct itimerspec){.it_interval = period, .it_value = period}, NULL);
    return NULL;
}

struct error *event_set_create(const struct event_set_settings *settings, struct event_set **out)
{
    OWNED(event_set) struct event_set *set = NEW(struct event_set);
    *set = (struct event_set){.settings = *settings,
                              .cgroup_fd = -1,
                              .timer_fd = -1,
                              .is_paused = settings->starts_paused,
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    const struct targets *targets = settings->targets;
    if (!targets_are_cpus(targets))
        TRY(target_tasks_create(targets, settings->command_pid, &set->tasks));
    else if (targets->cgroup)
        TRY(targets_open_cgroup(targets->cgroup, &set->cgroup_fd));
    set->app_follower = set->tasks ? app_follower_create(targets) : NULL;
    TRY(hotplug_open(set));
    TRY(event_fds_commit(set, 0));
    TRY(start_timer(set));
    if (!settings->starts_later)
        event_set_enable(set);
    *out = MOVE(set);
    return NULL;
}

void event_set_enable(struct event_set *set)
{
    set->is_enabled = true;
    if (!targets_are_command(set->settings.targets))
        event_fds_enable(set, 0);
}

void event_set_enable_early(struct event_set *set, uint32_t event)
{
    vector_each (open, &set->open)
        if (open->event == event && !targets_are_command(set->settings.targets))
            ioctl(open->fd, PERF_EVENT_IOC_ENABLE, 0);
}

int event_set_fd(const struct event_set *set)
{
    return set->timer_fd;
}

struct error *event_set_refresh(struct event_set *set)
{
    uint64_t ticks;
    bool is_due = read(set->timer_fd, &ticks, sizeof ticks) > 0;
    pthread_mutex_lock(&set->lock);
    struct error *error = is_due && set->is_enabled ? hotplug_refresh(set) : NULL;
    if (!error && is_due && set->is_enabled && set->app_follower)
        error = app_follower_refresh(set->app_follower, set);
    pthread_mutex_unlock(&set->lock);
    return error;
}

void event_set_switch(struct event_set *set, uint32_t event, bool is_on)
{
    pthread_mutex_lock(&set->lock);
    is_on &= !(set->is_paused && set->settings.events->items[event].is_pausable);
    /* Twice, as in event_fds_enable(). */
    for (int pass = 0; pass < 2; pass++)
        vector_each (open, &set->open)
            if (open->event == event)
                ioctl(open->fd, is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    pthread_mutex_unlock(&set->lock);
}

void event_set_close(struct event_set *set, uint32_t event)
{
    pthread_mutex_lock(&set->lock);
    size_t kept = 0;
    vector_each (open, &set->open) {
        if (open->event != event) {
            set->open.items[kept++] = *open;
            continue;
        }
        if (set->settings.closing)
            set->settings.closing(set->settings.context, open);
        close(open->fd);
    }
    set->open.count = kept;
    pthread_mutex_unlock(&set->lock);
}

void event_set_pause(struct event_set *set, bool is_paused)
{
    pthread_mutex_lock(&set->lock);
    set->is_paused = is_paused;
    if (set->is_enabled && !is_paused)
        event_fds_enable(set, 0);
    vector_each (event, &set->open)
        if (is_paused && set->settings.events->items[event->event].is_pausable &&
            !set->settings.events->items[event->event].is_follower)
            ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0);
    pthread_mutex_unlock(&set->lock);
}

bool event_set_has_ended(struct event_set *set)
{
    if (set->cgroup_fd >= 0)
        return faccessat(set->cgroup_fd, "cgroup.procs", F_OK, 0) < 0;
    return set->tasks && target_tasks_has_ended(set->tasks);
}

void event_set_disable(struct event_set *set)
{
    vector_each (event, &set->open)
        ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0);
    if (set->is_enabled)
        hotplug_end_gaps(set);
    set->is_enabled = false;
}

void event_set_destroy(struct event_set *set)
{
    if (!set)
        return;
    event_fds_close(set, 0);
    vector_free(&set->open);
    target_tasks_destroy(set->tasks);
    hotplug_destroy(set->hotplug);
    app_follower_destroy(set->app_follower);
    fd_cleanup(&set->cgroup_fd);
    fd_cleanup(&set->timer_fd);
    free(set);
}
