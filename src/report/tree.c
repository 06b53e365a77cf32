#include "report/tree.h"

#include "base/sort.h"
#include "base/text.h"
#include "profile/fields.h"
#include "report/filter.h"

struct step {
    uint32_t kind, value;
    bool is_inlined, is_kernel;
};

/* Where a stack led when it was last followed down from `top`. */
struct known_path {
    uint32_t top, end;
};

struct builder {
    struct tree *tree;
    const struct tally *tally;
    struct names *names;
    const struct tree_settings *settings;
    VECTOR(struct step) steps;
    VECTOR(uint8_t) focus_verdicts; /* by routine: 0 until known, then 1 more than the answer */
    VECTOR(struct known_path) by_stack;
    VECTOR(stack_id) pending;
    struct map branches[NODE_KIND_COUNT];
};

static bool is_focus(struct builder *builder, const struct step *step)
{
    if (step->kind != NODE_ROUTINE)
        return false;
    uint8_t *verdict = vector_at(&builder->focus_verdicts, step->value);
    if (!*verdict)
        *verdict =
            1 + pattern_matches_routine(builder->settings->focus, builder->names, step->value);
    return *verdict - 1;
}

static void add_steps_of_frame(struct builder *builder, frame_id frame)
{
    const struct locations *locations = names_of(builder->names, frame);
    bool is_kernel = profile_frame_kind(builder->tally->profile, frame) == FRAME_KERNEL;
    for (const struct location *at = locations->items; at < locations->items + locations->count;
         at++)
        vector_push(&builder->steps, (struct step){.kind = NODE_ROUTINE,
                                                   .value = at->routine,
                                                   .is_inlined = at->is_inlined,
                                                   .is_kernel = is_kernel});
}

/* Like a frame's, they are added from the inside out. */
static void add_steps_of_markers(struct builder *builder, const struct tally_key *key)
{
    struct markers markers = markers_of(key->stack, key->stop);
    while (markers.count--) {
        marker_id marker = markers.items[markers.count];
        if (marker != MARKER_CUT || !builder->settings->omits_cut_marker)
            vector_push(&builder->steps, (struct step){.kind = NODE_MARKER, .value = marker});
    }
}

static uint32_t add_node(struct tree *tree, struct node_key key, struct step step)
{
    vector_push(&tree->keys, key);
    vector_push(&tree->nodes,
                (struct node){.is_inlined = step.is_inlined, .is_kernel = step.is_kernel});
    return tree->nodes.count - 1;
}

/* As profile_intern_stack(): a node that was added right after its parent is found there. */
static uint32_t descend(struct builder *builder, uint32_t parent, struct step step)
{
    struct tree *tree = builder->tree;
    struct node_key key = {.parent = parent, .kind = step.kind, .value = step.value};
    if (parent + 1 == tree->keys.count)
        return add_node(tree, key, step);
    if (memcmp(&tree->keys.items[parent + 1], &key, sizeof key) == 0)
        return parent + 1;
    struct map *branches = &builder->branches[step.kind];
    uint32_t node = map_get(branches, map_key(parent, step.value));
    if (!node)
        map_set(branches, map_key(parent, step.value), node = add_node(tree, key, step));
    return node;
}

static uint32_t node_of_owner(struct builder *builder, const struct tally_key *key)
{
    return builder->settings->shows_owners
               ? descend(builder, 0, (struct step){.kind = NODE_OWNER, .value = key->owner})
               : 0;
}

/* Stacks share their outer frames, so only the part that is new is followed. */
static uint32_t follow_from_root(struct builder *builder, const struct tally_key *key)
{
    const struct stack *stacks = builder->tally->profile->stacks.items;
    struct known_path *known = builder->by_stack.items;
    uint32_t top = node_of_owner(builder, key);
    add_steps_of_markers(builder, key);
    while (builder->steps.count)
        top = descend(builder, top, builder->steps.items[--builder->steps.count]);
    stack_id id = key->stack;
    for (; id && (!known[id].end || known[id].top != top); id = stacks[id].caller)
        vector_push(&builder->pending, id);
    uint32_t node = id ? known[id].end : top;
    while (builder->pending.count) {
        id = builder->pending.items[--builder->pending.count];
        add_steps_of_frame(builder, stacks[id].frame);
        while (builder->steps.count)
            node = descend(builder, node, builder->steps.items[--builder->steps.count]);
        known[id] = (struct known_path){.top = top, .end = node};
    }
    return node;
}

/* From the leaf or from the focus. 0 for a stack that lacks the focus. */
static uint32_t follow_from_within(struct builder *builder, const struct tally_key *key)
{
    const struct tree_settings *settings = builder->settings;
    const struct stack *stacks = builder->tally->profile->stacks.items;
    builder->steps.count = 0;
    for (stack_id id = key->stack; id; id = stacks[id].caller)
        add_steps_of_frame(builder, stacks[id].frame);
    add_steps_of_markers(builder, key);
    uint32_t node = 0;
    uint64_t room = settings->max_depth ?: UINT64_MAX;
    for (size_t i = 0, count = builder->steps.count; i < count && room; i++) {
        const struct step *step = &builder->steps.items[settings->inverted ? i : count - 1 - i];
        if (!node && settings->focus && !is_focus(builder, step))
            continue;
        node = descend(builder, node ? node : node_of_owner(builder, key), *step);
        room--;
    }
    return node;
}

static void add_entry(struct builder *builder, const struct tally_key *key, struct weight weight)
{
    bool is_from_root = !builder->settings->inverted && !builder->settings->focus;
    uint32_t node =
        is_from_root ? follow_from_root(builder, key) : follow_from_within(builder, key);
    if (node)
        weight_add(&builder->tree->nodes.items[node].self, weight);
}

static void link_first(struct tree *tree, uint32_t id)
{
    struct node *parent = &tree->nodes.items[tree->keys.items[id].parent];
    tree->nodes.items[id].next_sibling = parent->first_child;
    parent->first_child = id;
}

static void total_and_link(struct tree *tree)
{
    struct node *nodes = tree->nodes.items;
    struct ranked {
        uint64_t weight, id;
    };
    OWNED_VECTOR VECTOR(struct ranked) siblings = {0};
    OWNED_MEMORY bool *has_children = memory_new(tree->nodes.count, sizeof *has_children);
    for (size_t id = tree->nodes.count - 1; id > 0; id--) {
        uint32_t parent = tree->keys.items[id].parent;
        weight_add(&nodes[id].total, nodes[id].self);
        weight_add(&nodes[parent].total, nodes[id].total);
        /* Most nodes are only children, and need no sorting. */
        if (parent == id - 1 && !has_children[parent])
            link_first(tree, id);
        else
            vector_push(&siblings, (struct ranked){.weight = nodes[id].total.period, .id = id});
        has_children[parent] = true;
    }
    /* Lightest first, as each goes to the front of its siblings. */
    sort_by_leading_key(siblings.items, siblings.count, sizeof *siblings.items);
    vector_each (sibling, &siblings)
        link_first(tree, sibling->id);
}

struct ranked_node {
    struct weight total;
    uint32_t id;
};

/* A parent weighs no less than its child and has the lower id, so it comes first. */
static int compare_nodes(const void *left, const void *right)
{
    const struct ranked_node *a = left, *b = right;
    return weight_compare(a->total, b->total) ?: COMPARE(a->id, b->id);
}

static void keep_heaviest(struct tree *tree, size_t count)
{
    OWNED_VECTOR VECTOR(struct ranked_node) ranked = {0};
    for (uint32_t id = 1; id < tree->nodes.count; id++)
        vector_push(&ranked, (struct ranked_node){.total = tree->nodes.items[id].total, .id = id});
    vector_sort(&ranked, compare_nodes);
    vector_each (node, &tree->nodes)
        node->first_child = 0;
    while (count--)
        link_first(tree, ranked.items[count].id);
}

void tree_init(struct tree *tree, const struct tally *tally, const struct measure *measure,
               struct names *names, const struct tree_settings *settings)
{
    *tree = (struct tree){0};
    /* Room that is not used costs nothing, and growing would copy the largest tables of a run. */
    size_t likely_count = tally->profile->stacks.count + tally->profile->stacks.count / 2;
    vector_reserve(&tree->keys, likely_count);
    vector_reserve(&tree->nodes, likely_count);
    vector_push(&tree->keys, (struct node_key){.parent = UINT32_MAX});
    vector_push(&tree->nodes, (struct node){0});
    struct builder builder = {.tree = tree, .tally = tally, .names = names, .settings = settings};
    (void)vector_at(&builder.by_stack, tally->profile->stacks.count);
    for (size_t i = 0; i < tally->keys.count; i++)
        if (measure_has(measure, tally->keys.items[i].event))
            add_entry(&builder, &tally->keys.items[i], tally->weights.items[i]);
    total_and_link(tree);
    if (settings->max_rows && settings->max_rows < tree->nodes.count - 1)
        keep_heaviest(tree, settings->max_rows);
    vector_free(&builder.steps);
    vector_free(&builder.focus_verdicts);
    vector_free(&builder.by_stack);
    vector_free(&builder.pending);
    for (size_t kind = 0; kind < NODE_KIND_COUNT; kind++)
        map_deinit(&builder.branches[kind]);
}

void tree_deinit(struct tree *tree)
{
    vector_free(&tree->keys);
    vector_free(&tree->nodes);
}

uint32_t tree_next(const struct tree *tree, uint32_t node, bool skips_children, size_t *depth)
{
    if (!skips_children && tree->nodes.items[node].first_child) {
        ++*depth;
        return tree->nodes.items[node].first_child;
    }
    for (; node && !tree->nodes.items[node].next_sibling; --*depth)
        node = tree->keys.items[node].parent;
    return tree->nodes.items[node].next_sibling;
}

static void put_owner(const struct tally *tally, const struct owner *owner, struct buffer *out)
{
    SCOPED(buffer) struct buffer name = {0};
    buffer_put_text(&name, profile_text(tally->profile, owner->cmdline ?: owner->comm ?: owner->process_name));
    for (size_t i = 0; i < MAX_SPLIT_FIELDS; i++) {
        if (!owner->fields[i])
            continue;
        buffer_put_format(&name, "%s%s=", name.count ? " " : "", tally->field_names[i]);
        field_put_value(tally->profile, tally_field(tally, owner, i), &name);
    }
    text_put_clean(out, name.count ? buffer_text(&name) : "[unknown]", TEXT_FOR_TERMINAL);
    if (!(tally->split & SPLIT_PID))
        return;
    OWNED_MEMORY char *ids = tally->split & SPLIT_TID
                                 ? string_format("-%d/%d", owner->pid, owner->tid)
                                 : string_format("-%d", owner->pid);
    buffer_put_text(out, ids);
}

void tree_put_label(const struct tree *tree, uint32_t node, const struct tally *tally,
                    struct names *names, struct buffer *out)
{
    const struct node_key *key = &tree->keys.items[node];
    if (key->kind == NODE_ROUTINE) {
        buffer_put_text(out, names_label(names, key->value));
    } else if (key->kind == NODE_OWNER) {
        put_owner(tally, &tally->owners.items[key->value], out);
    } else {
        marker_put_label(key->value, out);
    }
}
