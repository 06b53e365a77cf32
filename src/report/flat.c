#include "report/flat.h"

#include "profile/wait.h"

struct row_key {
    routine_id routine;
    string_id module, file;
    uint32_t line, owner;
};

struct builder {
    const struct tally *tally;
    struct names *names;
    bool by_symbol, by_module, by_line;
    bool by_frame; /* any of them */
    ROW_SET(struct row_key) keys;
    VECTOR(size_t) last_counted; /* by row: the last entry of the tally in its total, plus one */
    flat_rows rows;
};

bool flat_has_key(const struct flat_settings *settings, enum flat_key key)
{
    for (size_t i = 0; i < settings->key_count; i++)
        if (settings->keys[i] == key)
            return true;
    return false;
}

unsigned flat_split(const struct flat_settings *settings)
{
    return (flat_has_key(settings, KEY_THREAD) ? SPLIT_PID | SPLIT_TID | SPLIT_COMM : 0) |
           (flat_has_key(settings, KEY_PROCESS) ? SPLIT_PID | SPLIT_PROCESS_NAME : 0) |
           (flat_has_key(settings, KEY_COMM) ? SPLIT_COMM : 0) |
           (flat_has_key(settings, KEY_CMDLINE) ? SPLIT_CMDLINE : 0) |
           (flat_has_key(settings, KEY_FIELD) ? SPLIT_FIELDS : 0);
}

static void count(struct builder *builder, size_t entry, struct row_key key, bool is_leaf)
{
    routine_id routine = key.routine;
    /* A template's instances share its lines. Code without lines goes by its function. */
    if (key.line && !builder->by_symbol)
        key.routine = 0;
    uint32_t id = row_set_intern(&builder->keys, key);
    if (id == builder->rows.count)
        vector_push(&builder->rows,
                    (struct flat_row){.routine = routine,
                                      .module = key.module,
                                      .file = key.file,
                                      .line = key.line,
                                      .owner = builder->tally->owners.items[key.owner]});
    if (builder->rows.items[id].routine != routine)
        builder->rows.items[id].routine = 0;
    size_t *last_counted = vector_at(&builder->last_counted, id);
    if (is_leaf)
        weight_add(&builder->rows.items[id].self, builder->tally->weights.items[entry]);
    if (*last_counted != entry + 1)
        weight_add(&builder->rows.items[id].total, builder->tally->weights.items[entry]);
    *last_counted = entry + 1;
}

static void count_frame(struct builder *builder, size_t entry, frame_id frame, bool is_leaf)
{
    struct row_key key = {.owner = builder->tally->keys.items[entry].owner};
    if (builder->by_frame)
        key.module = profile_module(builder->tally->profile, frame)->path;
    if (!builder->by_symbol && !builder->by_line) {
        count(builder, entry, key, is_leaf);
        return;
    }
    const struct locations *locations = names_of(builder->names, frame);
    for (size_t i = 0; i < locations->count; i++) {
        key.routine = locations->items[i].routine;
        key.line = builder->by_line ? locations->items[i].line : 0;
        key.file = key.line ? locations->items[i].file : 0;
        count(builder, entry, key, is_leaf && !i);
    }
}

static int compare_ties(const struct flat_row *a, const struct flat_row *b)
{
    int order = strcmp(a->label, b->label);
    if (!order)
        order = COMPARE(a->module, b->module) ?: COMPARE(a->file, b->file) ?: COMPARE(a->line, b->line);
    if (!order)
        order = COMPARE(a->owner.tid + (int64_t)a->owner.pid, b->owner.tid + (int64_t)b->owner.pid);
    return order ?: memcmp(&a->owner, &b->owner, sizeof a->owner);
}

static int compare_by_total(const void *left, const void *right)
{
    const struct flat_row *a = left, *b = right;
    int order = weight_compare(a->total, b->total);
    return order ? order : compare_ties(a, b);
}

static int compare_by_self(const void *left, const void *right)
{
    int order = weight_compare(((const struct flat_row *)left)->self,
                               ((const struct flat_row *)right)->self);
    return order ? order : compare_by_total(left, right);
}

static void limit(flat_rows *rows, const struct measure *measure,
                  const struct flat_settings *settings)
{
    if (settings->max_rows)
        rows->count = MIN(rows->count, settings->max_rows);
    while (rows->count) {
        const struct flat_row *last = &rows->items[rows->count - 1];
        if (weight_percent(settings->by_total ? last->total : last->self, measure->total) >=
            settings->min_percent)
            break;
        rows->count--;
    }
}

flat_rows flat_build(const struct tally *tally, const struct measure *measure, struct names *names,
                     const struct flat_settings *settings)
{
    struct builder builder = {.tally = tally,
                              .names = names,
                              .by_symbol = flat_has_key(settings, KEY_SYMBOL),
                              .by_module = flat_has_key(settings, KEY_MODULE),
                              .by_line = flat_has_key(settings, KEY_LINE)};
    builder.by_frame = builder.by_symbol || builder.by_module || builder.by_line;
    const struct stack *stacks = tally->profile->stacks.items;
    for (size_t entry = 0; entry < tally->keys.count; entry++) {
        const struct tally_key *key = &tally->keys.items[entry];
        if (!measure_has(measure, key->event))
            continue;
        stack_id leaf = tally->profile->events.items[key->event].flags & EVENT_OFF_CPU
                            ? wait_skip_scheduler(tally->profile, key->stack)
                            : key->stack;
        count_frame(&builder, entry, stacks[leaf].frame, true);
        for (stack_id id = stacks[leaf].caller; id && builder.by_frame; id = stacks[id].caller)
            count_frame(&builder, entry, stacks[id].frame, false);
    }
    vector_each (row, &builder.rows)
        row->label = row->routine ? names_label(names, row->routine) : "";
    vector_sort(&builder.rows, settings->by_total ? compare_by_total : compare_by_self);
    limit(&builder.rows, measure, settings);
    row_set_free(&builder.keys);
    vector_free(&builder.last_counted);
    return builder.rows;
}
