#include "inprocess/sampler_timers.h"

#include "inprocess/sampler_event.h"
#include "inprocess/sampler_roster.h"
#include "inprocess/thread_timer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Not in thread-local storage, which can vanish with a thread that skips its destructors. */
struct timer_node {
    timer_t timer;
    void *_Atomic event; /* in its place, or an entry of the roster; NULL while it is paused */
    struct timer_node *next, **link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct timer_node *timers, first_node;
static uint64_t period_ns;
static bool uses_events;
static uint32_t roster_key;
static atomic_bool is_stopped;

/* Any other model may allocate on first use, which a handler must not. */
static __thread __attribute__((tls_model("initial-exec"))) struct timer_node *own;

static void *start_event(void)
{
    return roster_key ? (void *)sampler_roster_join(roster_key) : sampler_event_start(period_ns);
}

static void stop_event(void *event)
{
    if (roster_key)
        sampler_roster_leave(event);
    else
        sampler_event_stop(event);
}

static bool create_timer(struct timer_node *node)
{
    if (!uses_events)
        return sonde_thread_timer_start(current_tid(), DEFAULT_SAMPLING_SIGNAL, period_ns,
                                        &node->timer) == 0;
    void *event = start_event();
    node->event = event;
    return event;
}

static void delete_timer(struct timer_node *node)
{
    if (uses_events)
        stop_event(atomic_exchange(&node->event, NULL));
    else
        timer_delete(node->timer);
}

static bool start(struct timer_node *node)
{
    own = NULL;
    pthread_mutex_lock(&lock);
    if (node && !is_stopped && create_timer(node)) {
        node->next = timers;
        node->link = &timers;
        if (timers)
            timers->link = &node->next;
        timers = own = node;
    }
    pthread_mutex_unlock(&lock);
    return own;
}

bool sampler_timers_begin_process(const struct sampler_channel *channel)
{
    pthread_mutex_init(&lock, NULL);
    timers = NULL;
    period_ns = channel->interval_ns;
    uses_events = channel->is_beside_perf;
    roster_key = channel->roster_key;
    if (roster_key)
        sampler_roster_clear();
    return start(&first_node);
}

bool sampler_timers_begin_thread(void)
{
    struct timer_node *node = malloc(sizeof *node);
    if (start(node))
        return true;
    free(node);
    return is_stopped;
}

void sampler_timers_end_thread(void)
{
    struct timer_node *node = own;
    own = NULL;
    if (!node || is_stopped)
        return;
    pthread_mutex_lock(&lock);
    if (!is_stopped) {
        delete_timer(node);
        *node->link = node->next;
        if (node->next)
            node->next->link = node->link;
    }
    pthread_mutex_unlock(&lock);
    if (node != &first_node)
        free(node);
}

void sampler_timer_set_running(bool is_running)
{
    struct timespec period = timespec_from_ns(is_running ? period_ns : 0);
    if (!own || is_stopped)
        return;
    if (uses_events)
        stop_event(atomic_exchange(&own->event, is_running ? start_event() : NULL));
    else
        timer_settime(own->timer, 0,
                      &(struct itimerspec){.it_interval = period, .it_value = period}, NULL);
}

void sampler_timers_stop(void)
{
    pthread_mutex_lock(&lock);
    is_stopped = true;
    for (; timers; timers = timers->next)
        delete_timer(timers);
    pthread_mutex_unlock(&lock);
}

void sampler_timers_forget(void)
{
    is_stopped = true;
}
