#include "pipeline/pipeline.h"

#include "pipeline/order.h"
#include "pipeline/resolve.h"
#include "pipeline/watched_stacks.h"
#include "pipeline/workers.h"

struct pipeline {
    struct order order;
    struct workers *workers;
    struct resolver resolver;
    struct watched_stacks *watched;   /* or NULL */
    VECTOR(struct raw_batch *) spare; /* the last one is still in the cache */
};

struct pipeline *pipeline_create(const struct pipeline_settings *settings)
{
    struct pipeline *pipeline = NEW(struct pipeline);
    order_init(&pipeline->order, settings->profile, settings->registry, settings->live,
               settings->kernel_machine);
    pipeline->order.batch = NEW(struct raw_batch);
    pipeline->workers =
        workers_create((struct unwind_stage){.sites = &settings->registry->sites,
                                             .kernel_machine = settings->kernel_machine},
                       settings->jobs);
    pipeline->resolver.sink = settings->sink;
    pipeline->resolver.symbolizer = (struct symbolizer){.profile = settings->profile,
                                                        .registry = settings->registry,
                                                        .late_names = settings->late_names};
    if (settings->live && settings->live->uses_watchpoints)
        pipeline->watched = watched_stacks_create(settings->live->clock);
    return pipeline;
}

void pipeline_destroy(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    workers_destroy(pipeline->workers);
    vector_push(&pipeline->spare, pipeline->order.batch);
    vector_each (batch, &pipeline->spare) {
        raw_batch_deinit(*batch);
        free(*batch);
    }
    vector_free(&pipeline->spare);
    order_deinit(&pipeline->order);
    resolver_deinit(&pipeline->resolver);
    watched_stacks_destroy(pipeline->watched);
    free(pipeline);
}

static void resolve_oldest(struct pipeline *pipeline)
{
    struct raw_batch *batch = workers_collect(pipeline->workers);
    resolver_run(&pipeline->resolver, batch);
    if (pipeline->watched)
        watched_stacks_collect(pipeline->watched, batch);
    raw_batch_clear(batch);
    vector_push(&pipeline->spare, batch);
}

/*
 * Submit the batch, and resolve until only @p kept are pending. That none is resolved just because
 * it is ready makes the profile, ids and all, the same for any number of threads.
 */
static void advance(struct pipeline *pipeline, size_t kept)
{
    if (pipeline->watched)
        watched_stacks_prepare(pipeline->watched, pipeline->order.batch);
    workers_submit(pipeline->workers, pipeline->order.batch);
    while (workers_pending(pipeline->workers) > kept)
        resolve_oldest(pipeline);
    pipeline->order.batch = pipeline->spare.count ? pipeline->spare.items[--pipeline->spare.count]
                                                  : NEW(struct raw_batch);
}

void pipeline_flush(struct pipeline *pipeline)
{
    advance(pipeline, 0);
    if (pipeline->watched)
        watched_stacks_update(pipeline->watched);
}

void pipeline_push(struct pipeline *pipeline, const struct record *record)
{
    /* The kernel's mappings have no snapshots. */
    if (record->kind == RECORD_KSYMBOL || (record->kind == RECORD_MAP && record->in_kernel))
        pipeline_flush(pipeline);
    if (record->kind == RECORD_KSYMBOL)
        symbolizer_forget_kernel_range(&pipeline->resolver.symbolizer, record->ksymbol.start,
                                       record->ksymbol.size);
    order_add(&pipeline->order, record);
    if (raw_batch_is_full(pipeline->order.batch))
        advance(pipeline, WORKERS_WINDOW - 1);
}

void pipeline_meet(struct pipeline *pipeline, int32_t pid, bool is_sure_to_be_sampled)
{
    order_meet(&pipeline->order, pid, is_sure_to_be_sampled);
    pipeline_flush(pipeline);
}

void pipeline_describe_again(struct pipeline *pipeline, bool with_cmdlines)
{
    resolver_deinit(&pipeline->resolver);
    order_describe_again(&pipeline->order, with_cmdlines);
    pipeline_flush(pipeline);
}

void pipeline_drop_binaries(struct pipeline *pipeline)
{
    resolver_deinit(&pipeline->resolver);
    order_drop_binaries(&pipeline->order);
}
