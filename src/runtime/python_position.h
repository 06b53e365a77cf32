/*
 * Where the innermost frame of an eval loop stands, by the sample alone. The loop keeps pointers to
 * its next instruction and to its frame, in places that each build chooses, and stale ones lie
 * about. So the places are learnt, from the values that agree with what the process has shown.
 */
#pragma once

#include "runtime/python_callers.h"

/** Zero has learnt nothing. A place is as in struct python_values. */
struct python_places {
    struct map votes_by_site; /* for the place of the instruction */
    struct map last_pointers; /* by site and place */
    uint64_t frame_votes[UINT8_MAX + 1];
    uint64_t frame_marks[UINT8_MAX + 1]; /* of what each place last had a vote for */
    uint64_t search_count;
    uint8_t frame_place;
};

struct python_position {
    const struct python_code *code; /* NULL where the sample leaves a doubt */
    uint32_t line;                  /* or 0 */
    uint64_t frame;                 /* or 0 */
    bool is_inexact;
    bool is_entry; /* the sample proves that the loop runs no other frame */
};

struct python_position python_position_find(struct python_places *places,
                                            struct python_codes *codes,
                                            const struct python_callers *callers,
                                            const struct mixed_walk *mixed,
                                            const struct python_activation *activation);
void python_places_deinit(struct python_places *places);
