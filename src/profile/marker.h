/*
 * The frames that are no code, which trees and flame graphs put outside a stack so that its
 * outermost frame does not pass for a root: "[cut]", and within it the reason, as "[copy_ended]".
 */
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

/** An enum stop, or MARKER_CUT. */
typedef uint32_t marker_id;
enum { MARKER_CUT = STOP_COUNT, MARKER_COUNT };
enum { MAX_MARKERS = 2 };

struct markers {
    uint32_t count;
    marker_id items[MAX_MARKERS]; /* the outermost first */
};

/** A sample without a stack has one too, so that it has a place in a tree. */
static inline struct markers markers_of(stack_id stack, enum stop stop)
{
    if (stop_is_cut(stop))
        return (struct markers){.count = 2, .items = {MARKER_CUT, stop}};
    return (struct markers){.count = !stack || stop == STOP_JOINED, .items = {stop}};
}

/** Append its name, in brackets. */
void marker_put_label(marker_id marker, struct buffer *out);
/** What it stands for, in words. */
const char *marker_meaning(marker_id marker);
/** The marker of this label; MARKER_COUNT if there is none. */
marker_id marker_parse(struct span label);
