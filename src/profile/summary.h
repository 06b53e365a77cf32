/* How far to trust a profile: its samples counted by event, process and the end of their stacks. */
#pragma once

#include "profile/profile.h"

/** The stacks that ended for one reason in one module. */
struct cut {
    enum stop stop;
    const char *module; /* of the outermost frame; "" if there is none. The summary owns it. */
    bool is_generated;  /* that module is code made at run time */
    uint64_t samples;
    bool has_symfs; /* as in the profile */
};

struct event_total {
    uint64_t samples, period;
};

struct frame_samples {
    uint64_t leaf;    /* those on a CPU whose innermost frame it is */
    uint64_t called;  /* those of `leaf` that have a managed frame */
    uint64_t managed; /* those on a CPU whose innermost managed frame it is */
    uint64_t cut;     /* those whose stacks end in it for want of unwind information */
    thread_id thread; /* of the last of any */
};

/** Zero is an empty summary. What goes by no id outlives the profile's segments. */
struct summary {
    uint64_t samples, first_ns, last_ns;
    uint64_t stops[STOP_COUNT];
    uint64_t blocked_ns, uncaught_ns; /* the latter is its part whose stacks were not caught */
    VECTOR(struct event_total) by_event;
    VECTOR(struct frame_samples) by_frame;
    thread_id last_thread;
    module_id known_modules;
    bool has_managed_code; /* among those */
    struct map pids;       /* its count is the number of processes */
    struct map cuts;
    struct strings modules;
    VECTOR(bool) are_generated; /* for each of those */
    bool has_symfs;
    bool has_cpu_time; /* then only such samples are counted as being on a CPU */
};

typedef VECTOR(struct cut) cut_list;

void summary_add(struct summary *summary, const struct profile *profile,
                 const struct sample *sample);
uint64_t summary_event_samples(const struct summary *summary, event_id event);
/** The samples for which a stack was wanted, or 0 if none of them says how it ended. */
uint64_t summary_wanted_stacks(const struct summary *summary);
/** The causes of incomplete stacks, largest first. The caller frees the vector. */
cut_list summary_cuts(const struct summary *summary);
/** Forget what goes by the ids of the profile's segment, as it ends. */
void summary_end_segment(struct summary *summary);
void summary_deinit(struct summary *summary);
