/* Who gets a stack, by the rules of Perfetto's Scope. */
#pragma once

#include "base/cursor.h"
#include "base/map.h"
#include "base/vector.h"

/** Zero takes all. The patterns are borrowed. */
struct scope {
    VECTOR(int32_t) pids, excluded_pids;
    VECTOR(const char *) cmdlines, excluded_cmdlines;
    uint64_t additional_cmdlines;
    uint64_t shard_count, shard_chosen; /* the former is 0 without shards */
    bool is_shard_chosen;
};

struct scope_subject {
    int32_t pid;
    struct span cmdline; /* words that each end in NUL; empty where unknown */
    bool is_kernel_thread, has_kernel_frames;
};

enum scope_verdict { SCOPE_UNJUDGED, SCOPE_IN, SCOPE_OUT, SCOPE_IN_IF_ROOM };

void scope_deinit(struct scope *scope);
/** Whether there is any rule at all. */
bool scope_is_set(const struct scope *scope);
bool scope_needs_cmdlines(const struct scope *scope);
/** Draw the shard, unless one is chosen. Call it once for all sources of a run. */
void scope_draw_shard(struct scope *scope);

/** A pure function. SCOPE_IN_IF_ROOM leaves it to the count of additional command lines. */
enum scope_verdict scope_judge(const struct scope *scope, const struct scope_subject *subject);
/** The final verdict. @p additional starts empty, and keeps the command lines that found room. */
bool scope_admits(const struct scope *scope, const struct scope_subject *subject,
                  struct map *additional);
