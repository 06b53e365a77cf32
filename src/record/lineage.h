/*
 * Who was seen to call whom, at which place on a thread's stack, and when. It is the evidence on
 * which a cut stack gets its outer frames.
 */
#pragma once

#include "base/map.h"
#include "profile/profile.h"

typedef VECTOR(frame_id) frame_list;

/** A frame where it stands. `frame` and `sp` are its place. */
struct level {
    frame_id frame;
    uint64_t sp;
    uint64_t mark; /* see unwind_mark(): it tells apart calls at one place. 0 if unknown. */
};

/** A stack as it was at some moment from `start_ns` to `end_ns`. */
struct sighting {
    int32_t tid;
    uint64_t start_ns, end_ns;
    uint64_t watched_ns; /* since when the thread has been watched without a break */
    bool is_live;        /* it was read from memory at a random moment, and is no sample */
    bool reaches_root;
    const struct level *levels; /* leaf first */
    size_t count;
};

struct lineage_table {
    struct map indexes;
    VECTOR(struct lineage_link) links;
};

/** Zero is empty. */
struct lineage {
    struct lineage_table by_place, by_mark;
};

/** Live sightings that make it unlikely that a frequent caller has gone unseen. */
enum { LINEAGE_ENOUGH_LOOKS = 12 };

void lineage_add(struct lineage *lineage, const struct sighting *sighting);
/**
 * Append the callers that @p level had at @p time_ns, up to the root. Each must be the only one
 * that fits, by the rules in docs/joining.md. Otherwise nothing changes.
 */
bool lineage_extend(const struct lineage *lineage, int32_t tid, struct level level,
                    uint64_t time_ns, frame_list *frames);
/** Whether it is time to start afresh, to bound memory. */
bool lineage_is_full(const struct lineage *lineage);
void lineage_deinit(struct lineage *lineage);
