#include "session/run_facts.h"

#include "base/clock.h"
#include "os/time_namespace.h"
#include "perf/permissions.h"

#include <sys/utsname.h>

static bool is_stamped_by_target(const struct profile *profile)
{
    /* The signal engine's target stamps its own samples, in the namespace that it got from Sonde.
     */
    return strcmp(profile_property(profile, "engine") ?: "", "signal") == 0;
}

uint64_t run_facts_now(const struct profile *profile, int clock)
{
    return is_stamped_by_target(profile) ? clock_ns(clock) : perf_clock_ns(clock);
}

void run_facts_set_start(struct profile *profile, int clock)
{
    profile_set_number(profile, "start_ns", run_facts_now(profile, clock));
    profile_set_number(profile, "start_wall_ns", clock_ns(CLOCK_REALTIME));
}

void run_facts_note_engines(struct profile *profile, int clock)
{
    if (is_stamped_by_target(profile))
        run_facts_set_start(profile, clock);
}

void run_facts_set_end(struct profile *profile, int clock)
{
    profile_set_number(profile, "end_ns", run_facts_now(profile, clock));
}

void run_facts_forget_times(struct profile *profile)
{
    size_t kept = 0;
    vector_each (property, &profile->properties) {
        const char *key = profile_text(profile, property->key);
        if (strcmp(key, "start_ns") != 0 && strcmp(key, "start_wall_ns") != 0 &&
            strcmp(key, "end_ns") != 0)
            profile->properties.items[kept++] = *property;
    }
    profile->properties.count = kept;
}

/* So that a remedy can name the option that is to blame, and no other. */
static void describe_options(struct profile *profile, const struct record_settings *settings)
{
    if (settings->no_join)
        profile_set_number(profile, "no_join", true);
    if (settings->no_runtimes)
        profile_set_number(profile, "no_runtimes", true);
    if (settings->targets.no_inherit)
        profile_set_number(profile, "no_inherit", true);
    if (settings->call_graph != CALL_GRAPH_COPY)
        profile_set_number(profile, "stack_bytes", 0);
    else if (settings->stack_bytes && settings->stack_bytes < LARGEST_STACK_COPY)
        profile_set_number(profile, "stack_bytes", settings->stack_bytes);
}

void run_facts_describe(struct profile *profile, const struct record_settings *sources,
                        size_t count)
{
    struct utsname system;
    uname(&system);
    profile_set_property(profile, "producer", "sonde " SONDE_VERSION);
    profile_set_property(profile, "host", system.nodename);
    profile_set_property(profile, "kernel", system.release);
    profile_set_property(profile, "arch", system.machine);
    profile_set_number(profile, "cpus", sysconf(_SC_NPROCESSORS_ONLN));
    profile_set_number(profile, "clock", sources->clock);
    profile_set_number(profile, "privileged", permissions_are_privileged());
    profile_set_number(profile, "kernel_allowed", permissions_allow_kernel());
    run_facts_set_start(profile, sources->clock);
    for (size_t i = 0; i < count; i++) {
        describe_options(profile, &sources[i]);
        if (!sources[i].scope.shard_count)
            continue;
        profile_set_number(profile, "shard_count", sources[i].scope.shard_count);
        profile_set_number(profile, "shard_chosen", sources[i].scope.shard_chosen);
    }
    SCOPED(buffer) struct buffer command = {0};
    for (char *const *word = sources->command; word && *word; word++) {
        buffer_put_text(&command, word == sources->command ? "" : " ");
        buffer_put_text(&command, *word);
    }
    if (!command.count)
        return;
    profile_set_property(profile, "command", buffer_text(&command));
    profile_set_property(profile, "program", sources->command[0]);
}
