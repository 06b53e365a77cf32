/*
 * Changes the events while the targets switch so often that each switch must cost next to nothing.
 *
 * The kernel's tick takes over from the threads' own clocks, whose timer has to be set at each
 * switch: in a virtual machine that alone can cost a server a third of its throughput. With eBPF,
 * its log takes over from perf's records of switches. Without, an event that samples fewer of the
 * switches takes over.
 */
#pragma once

#include "engine/bpf_waits.h"
#include "engine/sampling.h"
#include "perf/event_set.h"

struct switch_flood_settings {
    const struct sampling *sampling;
    struct event_set *set;
    struct bpf_waits *bpf; /* or NULL */
    uint64_t calm_rate;    /* switches a second, for each CPU that the targets keep busy */
    int clock;
    size_t clock_index; /* of the event for which one of ROLE_TICK stands in, if there is one */
};

/** An event of the plan that is on at some levels alone. */
struct flood_event {
    size_t index, first_level, last_level;
};

struct switch_flood {
    struct switch_flood_settings settings;
    struct flood_event events[BLOCKING_EVENTS + 2];
    size_t event_count, level, level_count;
    bool can_log, knows_targets, has_stray_event;
    bool logs_for_good; /* perf's records of switches are closed */
    uint64_t changed_ns;
    uint64_t switches, running_ns, window_ns; /* since the window began */
    uint64_t rate, busy_ns;                   /* the latter is when the level was last needed */
};

void switch_flood_init(struct switch_flood *flood, const struct switch_flood_settings *settings);
/** False for a record of the event at @p index that should be off, as another has taken over. */
bool switch_flood_admits(struct switch_flood *flood, size_t index, uint64_t time_ns);
/** Call it after each drain, with `switches` and `running_ns` up to date. */
void switch_flood_update(struct switch_flood *flood);
/** Keep to the first level, as the programs do not know all targets. */
void switch_flood_forbid(struct switch_flood *flood);
/** After the set is disabled. */
void switch_flood_stop(struct switch_flood *flood);
