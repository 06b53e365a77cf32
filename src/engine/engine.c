#include "engine/engine.h"

struct error *engine_launch(struct engine *engine, const struct engine_context *context,
                            int32_t *pid)
{
    const struct record_settings *settings = context->settings;
    if (settings->command && !context->launch && !engine->launch)
        TRY(launch_create(&(struct launch_settings){.argv = settings->command,
                                                    .output_fd = settings->command_output_fd},
                          &engine->launch));
    const struct launch *launch = context->launch ? context->launch : engine->launch;
    *pid = launch ? launch_pid(launch) : 0;
    return NULL;
}

static bool is_name_taken(const struct profile *profile, size_t earlier, const char *name)
{
    for (event_id id = 1; id <= earlier; id++)
        if (strcmp(profile_text(profile, profile->events.items[id].name), name) == 0)
            return true;
    return false;
}

/* Readers add up events of one name, which would count the same time twice. */
void engine_tell_apart(const struct profile *profile, size_t earlier, struct event_spec *event)
{
    OWNED_MEMORY char *name = string_copy(event->name);
    for (int number = 2; !event->is_follower && is_name_taken(profile, earlier, event->name);
         number++) {
        free(event->name);
        event->name = string_format("%s#%d", name, number);
    }
}
