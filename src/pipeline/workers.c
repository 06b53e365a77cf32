#include "pipeline/workers.h"

#include "base/clock.h"

#include <sched.h>

/* Threads are added when the owner spends more than this part of a period on unwinding. */
#define LOAD_PERIOD_NS (100 * NS_PER_MS)
enum { MAX_OWNER_PERCENT = 15 };

struct workers {
    struct unwind_stage stage;

    /* The owner's. */
    VECTOR(pthread_t) threads;
    size_t max_threads;
    uint64_t period_start_ns, owner_ns;
    uint64_t collected;

    pthread_mutex_t lock;
    pthread_cond_t has_work, has_result;
    struct {
        struct raw_batch *batch;
        bool is_done;
    } window[WORKERS_WINDOW];
    uint64_t submitted, started;
    bool is_ending;
};

/* With the lock held, which it lets go of meanwhile. */
static void unwind_next(struct workers *workers)
{
    size_t at = workers->started++ % WORKERS_WINDOW;
    struct raw_batch *batch = workers->window[at].batch;
    pthread_mutex_unlock(&workers->lock);
    unwind_stage_run(&workers->stage, batch);
    pthread_mutex_lock(&workers->lock);
    workers->window[at].is_done = true;
}

static void *keep_unwinding(void *context)
{
    struct workers *workers = context;
    pthread_mutex_lock(&workers->lock);
    while (!workers->is_ending) {
        if (workers->started == workers->submitted) {
            pthread_cond_wait(&workers->has_work, &workers->lock);
        } else {
            unwind_next(workers);
            pthread_cond_signal(&workers->has_result);
        }
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

/* Where no more can be started, the same work is done by fewer. */
static void start_threads(struct workers *workers, size_t wanted)
{
    while (workers->threads.count < MIN(wanted, workers->max_threads)) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, keep_unwinding, workers) != 0) {
            workers->max_threads = workers->threads.count;
            return;
        }
        pthread_setname_np(thread, "sonde-unwind");
        vector_push(&workers->threads, thread);
    }
}

static size_t usable_cpus(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : CPU_SETSIZE;
}

struct workers *workers_create(struct unwind_stage stage, size_t jobs)
{
    struct workers *workers = NEW(struct workers);
    workers->stage = stage;
    size_t wanted = jobs ? jobs : usable_cpus();
    workers->max_threads = MIN(wanted, WORKERS_WINDOW) - 1;
    workers->period_start_ns = monotonic_ns();
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->has_work, NULL);
    pthread_cond_init(&workers->has_result, NULL);
    start_threads(workers, jobs);
    return workers;
}

void workers_destroy(struct workers *workers)
{
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->is_ending = true;
    pthread_cond_broadcast(&workers->has_work);
    pthread_mutex_unlock(&workers->lock);
    vector_each (thread, &workers->threads)
        pthread_join(*thread, NULL);
    vector_free(&workers->threads);
    pthread_cond_destroy(&workers->has_work);
    pthread_cond_destroy(&workers->has_result);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}

size_t workers_pending(const struct workers *workers)
{
    return workers->submitted - workers->collected;
}

/* With the lock held. */
static void unwind_as_owner(struct workers *workers)
{
    if (workers->threads.count == workers->max_threads) {
        unwind_next(workers);
        return;
    }
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    unwind_next(workers);
    workers->owner_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    uint64_t now_ns = monotonic_ns(), period_ns = now_ns - workers->period_start_ns;
    if (period_ns < LOAD_PERIOD_NS)
        return;
    if (workers->owner_ns > period_ns / 100 * MAX_OWNER_PERCENT)
        start_threads(workers, 2 * workers->threads.count + 1);
    workers->period_start_ns = now_ns;
    workers->owner_ns = 0;
}

void workers_submit(struct workers *workers, struct raw_batch *batch)
{
    pthread_mutex_lock(&workers->lock);
    size_t at = workers->submitted++ % WORKERS_WINDOW;
    workers->window[at].batch = batch;
    workers->window[at].is_done = false;
    if (!workers->threads.count)
        unwind_as_owner(workers);
    pthread_mutex_unlock(&workers->lock);
    /* One that is not full is about to be collected, which is no slower than a wakeup. */
    if (workers->threads.count && raw_batch_is_full(batch))
        pthread_cond_signal(&workers->has_work);
}

struct raw_batch *workers_collect(struct workers *workers)
{
    size_t at = workers->collected++ % WORKERS_WINDOW;
    pthread_mutex_lock(&workers->lock);
    while (!workers->window[at].is_done) {
        if (workers->started < workers->submitted)
            unwind_as_owner(workers);
        else
            pthread_cond_wait(&workers->has_result, &workers->lock);
    }
    pthread_mutex_unlock(&workers->lock);
    return workers->window[at].batch;
}
