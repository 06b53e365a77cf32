#include "pipeline/wakers.h"

#include "base/text.h"
#include "profile/wait.h"

enum { MAX_TRACER_FRAMES = 6, MAX_SITES = 1 << 18 };

/* A sample that a program on a tracepoint asks for begins in that program. */
static stack_id skip_tracer(const struct profile *profile, stack_id stack)
{
    const struct stack *stacks = profile->stacks.items;
    stack_id id = stack;
    for (size_t depth = 0; id && depth < MAX_TRACER_FRAMES; depth++, id = stacks[id].caller) {
        if (profile_frame_kind(profile, stacks[id].frame) != FRAME_KERNEL)
            break;
        const char *name =
            profile_text(profile, profile_function(profile, stacks[id].frame)->symbol);
        if (text_starts_with(name, "bpf_trace_run") || text_starts_with(name, "__bpf_trace_") ||
            text_starts_with(name, "__traceiter_") || strcmp(name, "__schedule") == 0)
            stack = stacks[id].caller ?: stack;
    }
    return stack;
}

/* The last sample that stood for earlier waits at a site stands for the later ones too. */
static void share_stack(struct wakers *wakers, int32_t tid, struct raw_sample *raw)
{
    struct sample *sample = &raw->sample;
    uint64_t key = map_key(tid, raw->wait.site), held = map_get(&wakers->by_site, key);
    if (raw->wait.is_debt && held) {
        sample->stack = (stack_id)held;
        sample->stop = held >> 32;
    } else if (sample->stack && (!held || sample->period > raw->wait.length_ns)) {
        if (wakers->by_site.count >= MAX_SITES)
            map_deinit(&wakers->by_site);
        map_set(&wakers->by_site, key, map_key(sample->stop, sample->stack));
    }
}

bool wakers_finish_sample(struct wakers *wakers, struct profile *profile, struct raw_sample *raw)
{
    const struct wait_record *record = &raw->wait;
    struct sample *sample = &raw->sample;
    sample->stack = skip_tracer(profile, sample->stack);
    if (record->woken_tid) {
        map_set(&wakers->by_woken_tid, record->woken_tid, map_key(sample->time_ns, sample->stack));
        return false;
    }
    struct wait wait = {.length_ns = record->length_ns,
                        .runnable_ns = record->runnable_ns,
                        .waker = {.pid = record->waker_pid, .tid = record->waker_tid}};
    int32_t tid = profile->threads.items[sample->thread].tid;
    if (record->site)
        share_stack(wakers, tid, raw);
    if (record->waker_tid) {
        uint64_t held = map_get(&wakers->by_woken_tid, tid);
        map_set(&wakers->by_woken_tid, tid, 0);
        wait.waker.comm = profile_intern(profile, record->waker_comm);
        /* The waker's sample may have been dropped, and that of an earlier wait be left. */
        if (record->waker_sample_ns && held >> 32 == (uint32_t)record->waker_sample_ns)
            wait.waker.stack = (stack_id)held;
    }
    sample->field_count = wait_to_fields(profile, &wait, sample->period, raw->fields);
    sample->fields = raw->fields;
    return true;
}

void wakers_deinit(struct wakers *wakers)
{
    map_deinit(&wakers->by_woken_tid);
    map_deinit(&wakers->by_site);
}
