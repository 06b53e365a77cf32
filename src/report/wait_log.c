#include "report/wait_log.h"

#include "base/sort.h"
#include "profile/time_windows.h"

/** One of the waker's samples, on the way from its root to its leaf. */
struct vote {
    uint64_t ns;
    size_t first, left; /* in the list of all votes' stacks, leaf first */
};

typedef VECTOR(struct vote) vote_list;
typedef VECTOR(stack_id) stack_list;

static struct thread_log *thread_log_of(struct wait_log *log, int32_t tid)
{
    if (!map_get(&log->threads_by_tid, (uint32_t)tid))
        map_set(&log->threads_by_tid, (uint32_t)tid, log->threads.count + 1);
    return vector_at(&log->threads, map_get(&log->threads_by_tid, (uint32_t)tid) - 1);
}

static void add_wait(struct wait_log *log, struct thread_log *thread, const struct sample *sample,
                     struct time_window window)
{
    struct wait wait = wait_of(log->profile, sample);
    if (!wait.length_ns)
        return;
    struct logged_wait next = {.start_ns = window.end_ns - MIN(window.end_ns, wait.length_ns),
                               .end_ns = window.end_ns,
                               .runnable_ns = wait.runnable_ns,
                               .waker = wait.waker,
                               .thread = sample->thread,
                               .stack = sample->stack,
                               .stop = sample->stop};
    log->has_wakeup |= wait.runnable_ns || wait.waker.tid;
    struct logged_wait *last = thread->last_wait ? &log->waits.items[thread->last_wait - 1] : NULL;
    /* A thread runs between any two waits, so these are slices of one. */
    if (!last || last->end_ns != next.start_ns || last->runnable_ns) {
        log->has_ended_wait |= last != NULL;
        vector_push(&log->waits, next);
        thread->last_wait = log->waits.count;
        return;
    }
    next.start_ns = last->start_ns;
    if (!next.stack) {
        next.stack = last->stack;
        next.stop = last->stop;
    }
    *last = next;
}

void wait_log_add(struct wait_log *log, const struct sample *sample)
{
    const struct event *event = &log->profile->events.items[sample->event];
    if (event_unit(event) != UNIT_NANOSECONDS || !sample_has_time(sample->time_ns) ||
        !profile_has_waits(log->profile))
        return;
    struct thread_log *thread = thread_log_of(log, log->profile->threads.items[sample->thread].tid);
    struct time_window window = window_of(log->profile, sample);
    bool is_blocked = event_is_blocked_time(event);
    if (is_blocked)
        add_wait(log, thread, sample, window);
    else
        log->has_ended_wait |= thread->last_wait != 0;
    if (sample->stack)
        vector_push(&thread->activities, (struct activity){.end_ns = window.end_ns,
                                                           .start_ns = window.start_ns,
                                                           .period = sample->period,
                                                           .stack = sample->stack,
                                                           .is_blocked = is_blocked});
}

static void add_sample(void *log, const struct sample *sample)
{
    wait_log_add(log, sample);
}

struct sink wait_log_sink(struct wait_log *log)
{
    return (struct sink){.context = log, .sample = add_sample, .needs_one_clock = true};
}

static int compare_longer_first(const void *left, const void *right)
{
    const struct logged_wait *a = left, *b = right;
    return COMPARE(b->end_ns - b->start_ns, a->end_ns - a->start_ns)
               ?: COMPARE(a->start_ns, b->start_ns)
                      ?: COMPARE(a->thread, b->thread);
}

void wait_log_finish(struct wait_log *log)
{
    vector_sort(&log->waits, compare_longer_first);
    vector_each (thread, &log->threads)
        if (thread->activities.count)
            sort_by_leading_key(thread->activities.items, thread->activities.count,
                                sizeof(struct activity));
}

static routine_id routine_at(const struct wait_log *log, struct names *names, stack_id stack)
{
    const struct locations *locations = names_of(names, log->profile->stacks.items[stack].frame);
    return locations->items[locations->count - 1].routine;
}

/* The instruction at which it entered the kernel. */
static frame_id user_leaf(const struct profile *profile, stack_id stack)
{
    while (stack && profile_frame_kind(profile, profile->stacks.items[stack].frame) == FRAME_KERNEL)
        stack = profile->stacks.items[stack].caller;
    return profile->stacks.items[stack].frame;
}

/* Returns the time that they are to explain. What the waker spent in the same queue is left out. */
static uint64_t gather_votes(const struct wait_log *log, const activity_list *activities,
                             const struct logged_wait *wait, vote_list *votes, stack_list *stacks)
{
    const struct profile *profile = log->profile;
    uint64_t start_ns = wait->start_ns;
    uint64_t woken_ns = wait->end_ns - MIN(wait->runnable_ns, wait->end_ns - start_ns);
    for (size_t rank = vector_rank(activities, end_ns, woken_ns); rank; rank--) {
        const struct activity *activity = &activities->items[rank - 1];
        if (activity->end_ns <= start_ns)
            break;
        if (activity->is_blocked &&
            user_leaf(profile, activity->stack) == user_leaf(profile, wait->stack))
            return woken_ns - activity->end_ns;
        struct vote vote = {.ns = activity->start_ns == activity->end_ns
                                      ? activity->period
                                      : activity->end_ns - MAX(activity->start_ns, start_ns),
                            .first = stacks->count};
        for (stack_id id = activity->stack; id; id = profile->stacks.items[id].caller, vote.left++)
            vector_push(stacks, id);
        vector_push(votes, vote);
    }
    return woken_ns - start_ns;
}

static stack_id next_of(const struct vote *vote, const stack_list *stacks)
{
    return stacks->items[vote->first + vote->left - 1];
}

/* Step to the callee that most are in, and drop the others. 0 if it has less than @p needed_ns. */
static stack_id follow_majority(const struct wait_log *log, struct names *names, vote_list *votes,
                                const stack_list *stacks, uint64_t needed_ns)
{
    SCOPED(map) struct map ns_by_routine = {0};
    stack_id best = 0;
    uint64_t best_ns = 0;
    vector_each (vote, votes) {
        routine_id routine = routine_at(log, names, next_of(vote, stacks));
        uint64_t ns = add_saturating(map_get(&ns_by_routine, routine), vote->ns);
        map_set(&ns_by_routine, routine, ns);
        if (ns > best_ns) {
            best_ns = ns;
            best = next_of(vote, stacks);
        }
    }
    if (!best || best_ns < needed_ns)
        return 0;
    size_t kept = 0;
    vector_each (vote, votes)
        if (routine_at(log, names, next_of(vote, stacks)) == routine_at(log, names, best) &&
            --vote->left)
            votes->items[kept++] = *vote;
    votes->count = kept;
    return best;
}

stack_id wait_log_meanwhile(const struct wait_log *log, struct names *names,
                            const struct logged_wait *wait)
{
    uint64_t index = wait->waker.tid ? map_get(&log->threads_by_tid, (uint32_t)wait->waker.tid) : 0;
    if (!index)
        return 0;
    OWNED_VECTOR vote_list votes = {0};
    OWNED_VECTOR stack_list stacks = {0};
    uint64_t ns =
        gather_votes(log, &log->threads.items[index - 1].activities, wait, &votes, &stacks);
    /* Time that was stolen or filtered out has no samples. Too little of it proves nothing. */
    uint64_t sampled_ns = 0;
    vector_each (vote, &votes)
        sampled_ns = add_saturating(sampled_ns, vote->ns);
    uint64_t needed_ns = MAX(MIN(sampled_ns, ns) / 2, ns / 4);
    stack_id deepest = 0;
    for (stack_id next; (next = follow_majority(log, names, &votes, &stacks, needed_ns));)
        deepest = next;
    return deepest;
}

void wait_log_deinit(struct wait_log *log)
{
    vector_each (thread, &log->threads)
        vector_free(&thread->activities);
    vector_free(&log->threads);
    vector_free(&log->waits);
    map_deinit(&log->threads_by_tid);
}
