/*
 * Finds what an earlier recording has counted already: the same event of the same thread at the
 * same time, on the same boot of the same machine.
 */
#pragma once

#include "profile/profile.h"

/** An earlier recording, and what makes a time of the current one into one of its own. */
struct overlap_rival {
    uint32_t recording;
    uint64_t shift_ns;
};

struct overlap_key {
    uint32_t recording;
    string_id event;
    int32_t pid, tid; /* both -1 for all threads */
};

struct time_range {
    uint64_t first_ns, last_ns;
};

/** The range to which a thread's last sample was added. */
struct overlap_track {
    uint32_t recording; /* plus one */
    event_id event;
    uint32_t range;
};

/** Set `profile`, and leave the rest zero. */
struct overlap {
    const struct profile *profile;
    VECTOR(struct overlap_recording *) recordings; /* the last is being read */
    size_t known_properties, first_key;            /* the latter of the last recording */
    bool is_in_input;

    ROW_SET(struct overlap_key) keys;
    VECTOR(struct time_range) ranges; /* by key */
    VECTOR(struct overlap_track) by_thread;
    struct map boots_by_mapping, recordings_by_loss;

    VECTOR(struct overlap_rival) rivals;
    struct time_range rivals_hold; /* for samples of these times; empty if they are to be found */
};

/** Call before each input, whose properties must be the only ones in the profile. */
void overlap_begin_input(struct overlap *overlap);
void overlap_add_change(struct overlap *overlap, const struct change *change);
/** These take note of their argument, and say whether it is to be left out. */
bool overlap_repeats_sample(struct overlap *overlap, const struct sample *sample);
bool overlap_repeats_loss(struct overlap *overlap, const struct loss *loss);
void overlap_deinit(struct overlap *overlap);
