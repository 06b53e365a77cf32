#include "record/joiner.h"

#include "base/clock.h"

/* Longer than records stay in a ring. It adds to what a killed recorder loses. */
#define WAIT_NS (150 * NS_PER_MS)
#define LOOK_PERIOD_NS (5 * NS_PER_MS)
#define FRUGAL_LOOK_PERIOD_NS (25 * NS_PER_MS)

struct joiner_item {
    enum { ITEM_SAMPLE, ITEM_CUT_SAMPLE, ITEM_CHANGE, ITEM_LOSS } kind;
    union {
        struct sample sample;
        struct change change;
        struct loss loss;
    };
    /* Of a cut sample. */
    uint64_t due_ns;
    int32_t tid;
    struct level seam;
    frame_list frames;
};

void joiner_init(struct joiner *joiner, struct stacker *stacker, const struct processes *processes,
                 struct sink sink, int clock, bool is_frugal)
{
    *joiner = (struct joiner){stacker, sink, .look_ns = UINT64_MAX};
    joiner->watch = (struct deep_watch){&stacker->framer, processes, clock,
                                        is_frugal ? FRUGAL_LOOK_PERIOD_NS : LOOK_PERIOD_NS};
}

void joiner_deinit(struct joiner *joiner)
{
    vector_each (item, &joiner->waiting)
        vector_free(&item->frames);
    vector_free(&joiner->waiting);
    deep_watch_deinit(&joiner->watch);
}

static void finish_stack(struct joiner *joiner, struct joiner_item *item)
{
    if (deep_watch_extend(&joiner->watch, item->tid, item->seam, item->sample.time_ns,
                          &item->frames))
        item->sample.stop = STOP_JOINED;
    item->sample.stack =
        stacker_intern(joiner->stacker, item->tid, item->frames.items, item->frames.count);
    vector_free(&item->frames);
}

static void pass_on(struct joiner *joiner, struct joiner_item *item)
{
    const struct sink *sink = &joiner->sink;
    if (item->kind == ITEM_CUT_SAMPLE)
        finish_stack(joiner, item);
    if (item->kind == ITEM_CHANGE)
        sink->change(sink->context, &item->change);
    else if (item->kind == ITEM_LOSS)
        sink->loss(sink->context, &item->loss);
    else
        sink->sample(sink->context, &item->sample);
}

static void pass_on_until(struct joiner *joiner, uint64_t now)
{
    struct joiner_item *items = joiner->waiting.items;
    size_t done = 0;
    while (done < joiner->waiting.count && items[done].due_ns <= now)
        pass_on(joiner, &items[done++]);
    joiner->waiting.count -= done;
    if (done)
        memmove(items, items + done, joiner->waiting.count * sizeof *items);
}

static void take_item(struct joiner *joiner, struct joiner_item item)
{
    if (joiner->waiting.count)
        vector_push(&joiner->waiting, item);
    else
        pass_on(joiner, &item);
}

static void take_sample(void *joiner, const struct sample *sample)
{
    take_item(joiner, (struct joiner_item){ITEM_SAMPLE, .sample = *sample});
}

static void take_change(void *joiner, const struct change *change)
{
    take_item(joiner, (struct joiner_item){ITEM_CHANGE, .change = *change});
}

static void take_loss(void *joiner, const struct loss *loss)
{
    take_item(joiner, (struct joiner_item){ITEM_LOSS, .loss = *loss});
}

struct sink joiner_sink(struct joiner *joiner)
{
    return (struct sink){joiner, take_sample, take_change, take_loss};
}

bool joiner_take(struct joiner *joiner, const struct task *task, const struct record *record,
                 const struct sample *sample)
{
    const struct stacker *stacker = joiner->stacker;
    bool is_cut = sample->stop == STOP_COPY_ENDED;
    if (!stacker->input.arch || !(is_cut || deep_watch_has(&joiner->watch, task->tid)))
        return false;
    struct level seam = deep_watch_add(&joiner->watch, task, record, &stacker->input);
    if (!is_cut || !seam.frame)
        return false;
    size_t count = stacker->frames.count;
    frame_list frames = {memory_copy(stacker->frames.items, count * sizeof(frame_id)), count,
                         count};
    vector_push(&joiner->waiting,
                (struct joiner_item){ITEM_CUT_SAMPLE, .sample = *sample,
                                     .due_ns = monotonic_ns() + WAIT_NS, task->tid, seam, frames});
    return true;
}

void joiner_step(struct joiner *joiner)
{
    joiner->look_ns = deep_watch_step(&joiner->watch);
    if (joiner->waiting.count)
        pass_on_until(joiner, monotonic_ns());
    if (lineage_is_full(&joiner->watch.lineage)) {
        joiner_settle(joiner);
        joiner_deinit(joiner);
    }
}

uint64_t joiner_due_ns(const struct joiner *joiner)
{
    return MIN(joiner->look_ns, joiner->waiting.count ? joiner->waiting.items->due_ns : UINT64_MAX);
}

void joiner_settle(struct joiner *joiner)
{
    deep_watch_step(&joiner->watch); /* It may find that it has missed looks. */
    pass_on_until(joiner, UINT64_MAX);
}
