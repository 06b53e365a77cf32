/* A source of live records. It launches the command, if any, and fills a queue from its own thread.
 */
#pragma once

#include "engine/queue.h"
#include "engine/settings.h"
#include "os/launch.h"
#include "perf/event.h"
#include "profile/profile.h"

#include <stdatomic.h>

/** All of it outlives the engine. */
struct engine_context {
    const struct record_settings *settings;
    struct queue *queue; /* records go here in time order, stamped by the settings' clock */
    struct profile
        *profile; /* for events, properties and notes; only while it is opened or stopped */
    const struct launch *launch; /* the command, if another engine has launched it */
};

/** The first member of each engine's own struct. */
struct engine {
    struct launch *launch; /* not yet released, or NULL; the engine destroys it */
    /** Stop sampling, then push and publish all that is left. Called at most once. */
    void (*stop)(struct engine *engine);
    /** Stops first if need be. */
    void (*destroy)(struct engine *engine);
    /** Start sampling, just before the command is released. May be NULL. */
    struct error *(*start)(struct engine *engine);
    /** Spare the targets the cost of samples that would be dropped. May be NULL, and precede
     * `start`. */
    void (*pause)(struct engine *engine, bool is_paused);
    bool allows_watchpoints;        /* perf events can be opened on its targets */
    bool holds_records;             /* for a while, so that it heeds the next */
    atomic_bool must_catch_up;      /* it clears that once all before is in the queue */
    atomic_bool have_targets_ended; /* a record in the queue follows the change */
};

/** Each engine's file defines one, which has a line in the table of engine_choice.c. */
struct engine_type {
    bool (*is_requested)(const struct record_settings *settings);
    /** On failure nothing has run, and the profile is unchanged. The error has the kernel's errno.
     */
    struct error *(*open)(const struct engine_context *context, struct engine **out);
};

extern const struct engine_type perf_engine_type, poll_engine_type, signal_engine_type;

/** For an engine that is being opened: launch the command if that is left to it. 0 for no pid. */
MUST_CHECK struct error *engine_launch(struct engine *engine, const struct engine_context *context,
                                       int32_t *pid);

static inline void engine_destroy(struct engine *engine)
{
    if (engine)
        engine->destroy(engine);
}
DEFINE_OWNED(engine)

/** Number an event whose name one of the profile's first @p earlier events has, as in "cycles#2".
 */
void engine_tell_apart(const struct profile *profile, size_t earlier, struct event_spec *event);
