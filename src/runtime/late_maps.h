/*
 * Perf maps that appear after their recording has ended, as a JVM's does when it exits. For code
 * that is still unnamed, the recorder leaves a hint, which a reader on that machine can follow.
 */
#pragma once

#include "profile/profile.h"
#include "runtime/jit_table.h"

struct late_map_hint {
    int32_t pid;
    uint32_t user;
    uint64_t start_wall_ns; /* of the process */
    uint64_t address;
};

/** Zero is empty. Set `profile` to follow hints: it gets a note for each map that gave names. */
struct late_maps {
    struct profile *profile;
    char *boot_id;
    struct map by_process;
    VECTOR(struct jit_table) tables;
};

/** The caller frees it. */
char *late_maps_format_hint(struct late_maps *maps, const struct late_map_hint *hint);
/** The name that the text of a hint leads to, or NULL. @p context is a struct late_maps. */
const char *late_maps_follow_hint(void *context, const char *text);
void late_maps_deinit(struct late_maps *maps);
