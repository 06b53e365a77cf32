/* One source of a session: an engine, the queue that it fills, and the pipeline that empties it. */
#pragma once

#include "engine/engine.h"
#include "pipeline/code_registry.h"

/** Zero is a closed one. */
struct source {
    const struct record_settings *settings;
    struct queue *queue;
    struct engine *engine;
    struct pipeline *pipeline;
};

/** What the sources of a session share. It outlives them. */
struct source_context {
    struct profile *profile;
    struct code_registry *registry;
    struct sink sink;
    atomic_size_t *queued_bytes;
    const struct launch *launch;   /* NULL for the source that is to launch the command */
    struct late_names *late_names; /* NULL where nothing is written */
};

/** Close it after a failure too. */
MUST_CHECK struct error *source_open(struct source *source, const struct record_settings *settings,
                                     const struct source_context *context);
/** Read the targets that run already, and start sampling. */
MUST_CHECK struct error *source_start(struct source *source);
/** Pass what is queued through the pipeline. */
void source_consume(struct source *source);
/** Drop what is queued, from a stopped engine. Returns how many samples that was. */
uint64_t source_discard(struct source *source);
void source_close(struct source *source);
