/* How far to trust a profile: its samples counted by event, process and the end of their stacks. */
#pragma once

#include "profile/profile.h"

/** The stacks that ended for one reason in one module. */
struct cut {
    enum stop stop;
    const char *module;   /* of the outermost frame; "" if there is none. The summary owns it. */
    enum frame_kind kind; /* of that frame */
    uint64_t samples;
    bool has_symfs; /* as in the profile */
};

/** Zero is an empty summary. It outlives the profile's segments. */
struct summary {
    uint64_t samples, first_ns, last_ns;
    uint64_t stops[STOP_COUNT];
    VECTOR(uint64_t) samples_by_event;
    struct map pids; /* its count is the number of processes */
    struct map cuts;
    struct strings modules;
    VECTOR(enum frame_kind) kinds; /* of the frames of each of those */
    bool has_symfs;
};

typedef VECTOR(struct cut) cut_list;

void summary_add(struct summary *summary, const struct profile *profile,
                 const struct sample *sample);
uint64_t summary_event_samples(const struct summary *summary, event_id event);
/** The samples for which a stack was wanted. */
uint64_t summary_wanted_stacks(const struct summary *summary);
/** The causes of incomplete stacks, largest first. The caller frees the vector. */
cut_list summary_cuts(const struct summary *summary);
/** What a user can do about it, or NULL. */
const char *cut_remedy(const struct cut *cut);
void summary_deinit(struct summary *summary);
