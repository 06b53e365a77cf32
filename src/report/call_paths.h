/* A call tree by name that tells at which node each stack ends. A stack is named once. */
#pragma once

#include "profile/marker.h"
#include "profile/names.h"

/* The page knows these values: see web/model.js. */
enum step_kind {
    STEP_USER,
    STEP_KERNEL,
    STEP_MARKER, /* `value` is a marker_id */
    STEP_ELIDED, /* it stands for frames that a view leaves out */
};

struct path_step {
    uint32_t kind;
    uint32_t value; /* the routine, for user and kernel code */
    uint32_t is_inlined;
    uint32_t line; /* among the paths' `lines`, plus one; 0 if it is unknown or not wanted */
};

struct path_line {
    string_id file;
    uint32_t number;
};

struct path_node {
    uint32_t parent, step;
};

/** Node 0 is the root, whose step means nothing. A parent's id is below its children's. */
struct call_paths {
    const struct profile *profile;
    struct names *names;
    bool by_line; /* set it before the first use: a function then has a step for each line */
    ROW_SET(struct path_line) lines;
    ROW_SET(struct path_step) steps;
    ROW_SET(struct path_node) nodes;
    VECTOR(uint32_t) node_by_stack[STOP_COUNT]; /* those without a marker are under STOP_ROOT */
    VECTOR(stack_id) unnamed;
};

void call_paths_init(struct call_paths *paths, const struct profile *profile, struct names *names);
void call_paths_deinit(struct call_paths *paths);
/** The node of a sample's innermost frame. It is never the root. */
uint32_t call_paths_leaf(struct call_paths *paths, stack_id stack, enum stop stop);
/** The child of @p parent by @p step, which is added if it is new. */
uint32_t call_paths_child(struct call_paths *paths, uint32_t parent, struct path_step step);
/** Append what to call @p step, safe for a terminal. */
void call_paths_put_label(const struct call_paths *paths, struct path_step step,
                          struct buffer *out);
/** The path of the module of @p step, or 0. */
string_id call_paths_module(const struct call_paths *paths, struct path_step step);
/** Of a managed function; otherwise NULL. */
const struct origin *call_paths_managed_origin(const struct call_paths *paths,
                                               struct path_step step);
