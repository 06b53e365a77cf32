/*
 * Which waits get a stack.
 *
 * A wait is chosen as it ends, when its length is known and its stack is still the same. That takes
 * a tracepoint in the thread that is back on its CPU, which Linux has since 6.16. Before, a wait is
 * chosen as it begins, by how long those at its site have been.
 */
#pragma once

#include "wait_state.bpf.h"

/* A CPU that has taken more samples than it can afford is in debt, which sets the quantum. */
enum { FREE_SAMPLES = 64, DEBT_PER_QUANTUM = 16 };
/* Long waits have a budget of their own. Beyond it they are sampled like the others. */
enum { FREE_LONG_WAITS = 1024 };
/* A site with little time has a smaller quantum, so that its total is as exact as the others'. */
enum { QUANTA_PER_SITE = 16, MAX_REFINEMENT = 16, FIRST_SAMPLES = 24, FIRST_REFINEMENT = 256 };
enum { MARK_STEPS = 256, LASTING_NS = 10 * 1000 * 1000 };

/* The time for which one sample of short waits stands. While it is 0, all waits are taken. */
static __always_inline __u64 find_quantum(const struct scene *scene, __u64 now)
{
    __u64 free_until_ns = now + FREE_SAMPLES * scene->settings->sample_cost_ns;
    __u64 paid_ns = scene->cpu->paid_until_ns;
    return paid_ns > free_until_ns ? (paid_ns - free_until_ns) / DEBT_PER_QUANTUM : 0;
}

static __always_inline __u64 refine_quantum(__u64 quantum_ns, const struct wait_site *site)
{
    __u64 wanted_ns = site->total_ns / QUANTA_PER_SITE;
    __u64 least_ns =
        quantum_ns / (site->samples < FIRST_SAMPLES ? FIRST_REFINEMENT : MAX_REFINEMENT);
    return wanted_ns > quantum_ns ? quantum_ns : wanted_ns < least_ns ? least_ns : wanted_ns;
}

static __always_inline bool is_long(const struct scene *scene, __u64 now, __u64 length_ns)
{
    return length_ns >= scene->settings->long_ns &&
           scene->cpu->long_paid_until_ns <= now + FREE_LONG_WAITS * scene->settings->long_cost_ns;
}

static __always_inline void charge(__u64 *paid_until_ns, __u64 now, __u64 cost_ns)
{
    *paid_until_ns = (*paid_until_ns > now ? *paid_until_ns : now) + cost_ns;
}

static __always_inline void pay(const struct scene *scene, __u64 now, __u64 length_ns)
{
    if (is_long(scene, now, length_ns))
        charge(&scene->cpu->long_paid_until_ns, now, scene->settings->long_cost_ns);
    else
        charge(&scene->cpu->paid_until_ns, now, scene->settings->sample_cost_ns);
}

/*
 * The time for which a wait of this length would stand, or 0 if it is passed over. A short one is
 * chosen if it carries what its site is owed past a mark, so in proportion to its length.
 */
static __always_inline __u64 weigh(const struct scene *scene, struct wait_site *site, __u64 now,
                                   __u64 length_ns)
{
    __u64 quantum_ns = find_quantum(scene, now), own_ns = refine_quantum(quantum_ns, site);
    if (is_long(scene, now, length_ns))
        return length_ns;
    if (length_ns >= own_ns / 2)
        return length_ns + (site->owed_ns >= 2 * own_ns ? site->owed_ns : 0);
    if (!scene->settings->can_choose_late)
        return 0;
    /* At random, so that no rhythm of the program meets it. One that moved would be unfair. */
    if (!site->mark_ns)
        site->mark_ns = own_ns / 2 + own_ns * (bpf_get_prandom_u32() % MARK_STEPS) / MARK_STEPS;
    __u64 owed_ns = site->owed_ns + length_ns;
    return length_ns >= site->mark_ns ? length_ns : owed_ns - owed_ns % site->mark_ns;
}

static __always_inline struct wait_site *site_of(struct wait_thread *thread)
{
    return &thread->sites[thread->site % WAIT_SITES];
}

/* The site that has been unused for longest makes room, and leaves what it is owed to the new one.
 */
static __always_inline __u8 replace_site(struct wait_thread *thread, __u32 sp)
{
    /* The verifier would follow each outcome of a comparison, so the oldest is found without one.
     */
    __s64 oldest = 0;
    for (int index = 1; index < WAIT_SITES; index++) {
        __s64 gain =
            (__s64)(thread->waits - thread->sites[index].last_wait) * WAIT_SITES + index - oldest;
        __s64 sign = gain >> 63;
        __asm__ volatile("" : "+r"(sign));
        oldest += gain & ~sign;
    }
    __u64 index = (__u64)oldest % WAIT_SITES;
    thread->stack_pointers[index] = sp;
    thread->sites[index].total_ns = thread->sites[index].usual_ns = thread->sites[index].samples =
        0;
    return index;
}

static __always_inline __u8 find_site(struct wait_thread *thread, __u32 sp)
{
    for (int index = 1; index < WAIT_SITES; index++)
        if (thread->stack_pointers[index] == sp)
            return index;
    return replace_site(thread, sp);
}

static __always_inline bool wants_stack_early(const struct scene *scene, struct wait_thread *thread)
{
    const struct wait_site *site = site_of(thread);
    __u64 quantum_ns = find_quantum(scene, thread->left_ns), usual_ns = site->usual_ns;
    bool is_lasting = usual_ns >= LASTING_NS && is_long(scene, thread->left_ns, usual_ns);
    /* The slices of a wait that goes on need its stack before it ends. */
    if (scene->settings->can_choose_late)
        return thread->site && (is_lasting || (!site->total_ns && !quantum_ns));
    quantum_ns = refine_quantum(quantum_ns, site);
    return is_lasting || !quantum_ns || bpf_get_prandom_u32() % quantum_ns < usual_ns;
}
