/* The processes that a profile's changes tell of, with their command lines over time. */
#pragma once

#include "profile/profile.h"

/** From its birth to its end: a pid that is used again gets another. Ids count from 1. */
struct tree_process {
    int32_t pid, parent_pid; /* the latter is 0 if it is unknown */
    uint32_t parent;         /* 0 unless its fork was seen */
    uint32_t last_title;
};

/** What a process was called from some time on. */
struct process_title {
    uint64_t time_ns;
    uint32_t process;
    uint32_t previous; /* of the same pid, or 0 */
    string_id text;    /* the command line, or else the program's path or name, or 0 */
};

/** Set `profile`, and leave the rest zero. */
struct process_tree {
    const struct profile *profile;
    VECTOR(struct tree_process) processes;
    VECTOR(struct process_title) titles;
    struct map last_title_by_pid;
};

void process_tree_add_change(struct process_tree *tree, const struct change *change);
/** The title of a sample's process at its time. Valid until the tree grows. */
const struct process_title *process_tree_title(struct process_tree *tree,
                                               const struct sample *sample);
/** The id of the parent of @p process, or 0. Only a damaged file has a circle of them. */
uint32_t process_tree_parent(const struct process_tree *tree, uint32_t process);
void process_tree_deinit(struct process_tree *tree);
