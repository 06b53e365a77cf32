/* Call trees by name: what flame graphs, folded stacks and `report --tree` show. */
#pragma once

#include "profile/marker.h"
#include "profile/names.h"
#include "report/tally.h"

enum node_kind {
    NODE_ROUTINE,
    NODE_OWNER,  /* a thread or a process: `value` is a row of the tally's owners */
    NODE_MARKER, /* `value` is a marker_id */
    NODE_KIND_COUNT
};

struct node_key {
    uint32_t parent, kind, value;
};

struct node {
    struct weight self, total;
    uint32_t first_child, next_sibling; /* heaviest first; 0 for none */
    bool is_inlined, is_kernel;
};

struct tree_settings {
    bool inverted;         /* callers below their callees */
    bool shows_owners;     /* a first level for the tally's owners */
    bool omits_cut_marker; /* the reasons for cuts are not gathered under it */
    const char *focus;     /* if set, only what is below this function's outermost, or above its
                              innermost, frame */
    uint64_t max_depth;    /* from the leaves or the focus; 0 for any */
    uint64_t max_rows;     /* only so many of the heaviest nodes are linked; 0 for all */
};

/** Node 0 is the root, and holds all. A parent's id is below its children's. */
struct tree {
    VECTOR(struct node_key) keys;
    VECTOR(struct node) nodes;
};

void tree_init(struct tree *tree, const struct tally *tally, const struct measure *measure,
               struct names *names, const struct tree_settings *settings);
void tree_deinit(struct tree *tree);

/**
 * The node after @p node, depth first, or 0. Start with node 0 and depth 0. Trees can be too deep
 * for recursion.
 */
uint32_t tree_next(const struct tree *tree, uint32_t node, bool skips_children, size_t *depth);
/** Append what to call @p node, safe for a terminal. */
void tree_put_label(const struct tree *tree, uint32_t node, const struct tally *tally,
                    struct names *names, struct buffer *out);
