#include "report/recent.h"

#include "base/text.h"
#include "profile/marker.h"

#define FORGOTTEN_SAMPLES 0.05

void recent_deinit(struct recent *recent)
{
    strings_deinit(&recent->strings);
    row_set_free(&recent->keys);
    vector_free(&recent->weights);
    *recent = (struct recent){0};
}

static struct recent_function copy_function(struct recent *to, const struct recent *from,
                                            struct recent_function function)
{
    return (struct recent_function){
        .label = strings_intern(&to->strings, strings_get(&from->strings, function.label)),
        .module = strings_intern(&to->strings, strings_get(&from->strings, function.module))};
}

void recent_fade(struct recent *recent, double factor)
{
    struct recent kept = {.whole = recent->whole * factor};
    for (size_t id = 0; id < recent->keys.count; id++) {
        struct recent_weight weight = recent->weights.items[id];
        if (weight.samples * factor < FORGOTTEN_SAMPLES)
            continue;
        struct recent_key key = recent->keys.items[id];
        key.function = copy_function(&kept, recent, key.function);
        key.callee = copy_function(&kept, recent, key.callee);
        (void)row_set_intern(&kept.keys, key);
        vector_push(&kept.weights, (struct recent_weight){.self = weight.self * factor,
                                                          .total = weight.total * factor,
                                                          .samples = weight.samples * factor});
    }
    recent_deinit(recent);
    *recent = kept;
}

struct adder {
    struct recent *recent;
    const struct profile *profile;
    struct names *names;
    VECTOR(struct recent_function) by_routine;
};

static struct recent_function function_of(struct adder *adder, routine_id routine)
{
    struct recent_function *function = vector_at(&adder->by_routine, routine);
    if (function->label)
        return *function;
    const char *path = profile_text(adder->profile, names_routine(adder->names, routine)->module);
    OWNED_MEMORY char *module = text_clean(text_file_name(path), TEXT_FOR_TERMINAL);
    function->label = strings_intern(&adder->recent->strings, names_label(adder->names, routine));
    function->module = strings_intern(&adder->recent->strings, module);
    return *function;
}

static double amount_of(struct weight weight)
{
    return weight.period ? weight.period : weight.samples;
}

static void count(struct recent *recent, struct recent_key key, struct weight more, bool is_leaf)
{
    size_t id = row_set_intern(&recent->keys, key);
    struct recent_weight *weight = vector_at(&recent->weights, id);
    if (weight->last_stack == recent->stacks)
        return;
    weight->last_stack = recent->stacks;
    weight->self += is_leaf ? amount_of(more) : 0;
    weight->total += amount_of(more);
    weight->samples += more.samples;
}

/* They are the callers of @p outermost. */
static void add_markers(struct recent *recent, struct markers markers,
                        struct recent_function outermost, struct weight weight, bool is_leaf)
{
    for (struct recent_function callee = outermost; markers.count--; is_leaf = false) {
        SCOPED(buffer) struct buffer label = {0};
        marker_put_label(markers.items[markers.count], &label);
        struct recent_function marker = {.label =
                                             strings_intern(&recent->strings, buffer_text(&label))};
        count(recent, (struct recent_key){.function = marker}, weight, false);
        count(recent, (struct recent_key){.function = marker, .callee = callee}, weight, is_leaf);
        callee = marker;
    }
}

static void add_stack(struct adder *adder, const struct tally_key *key, struct weight weight)
{
    stack_id stack = key->stack;
    struct recent *recent = adder->recent;
    recent->stacks++;
    recent->whole += amount_of(weight);
    struct recent_function callee = {0};
    size_t depth = 0;
    /* A sample without a stack has the frame 0, which is named as unknown. */
    do {
        struct stack node = adder->profile->stacks.items[stack];
        const struct locations *locations = names_of(adder->names, node.frame);
        for (size_t i = 0; i < locations->count; i++, depth++) {
            struct recent_function function = function_of(adder, locations->items[i].routine);
            count(recent, (struct recent_key){.function = function}, weight, depth == 0);
            if (depth)
                count(recent, (struct recent_key){.function = function, .callee = callee}, weight,
                      depth == 1);
            callee = function;
        }
        stack = node.caller;
    } while (stack);
    if (key->stack)
        add_markers(recent, markers_of(key->stack, key->stop), callee, weight, depth == 1);
}

void recent_add(struct recent *recent, const struct tally *tally, const struct measure *measure,
                struct names *names)
{
    struct adder adder = {.recent = recent, .profile = tally->profile, .names = names};
    for (size_t entry = 0; entry < tally->keys.count; entry++) {
        if (measure_has(measure, tally->keys.items[entry].event))
            add_stack(&adder, &tally->keys.items[entry], tally->weights.items[entry]);
    }
    vector_free(&adder.by_routine);
}

static int compare_by_total(const void *left, const void *right)
{
    const struct recent_row *a = left, *b = right;
    return COMPARE(b->total_percent, a->total_percent) ?: strcmp(a->label, b->label);
}

static int compare_by_self(const void *left, const void *right)
{
    const struct recent_row *a = left, *b = right;
    return COMPARE(b->self_percent, a->self_percent) ?: compare_by_total(a, b);
}

static struct recent_row row_of(const struct recent *recent, size_t id, double whole)
{
    struct recent_function function = recent->keys.items[id].function;
    struct recent_weight weight = recent->weights.items[id];
    return (struct recent_row){.label = strings_get(&recent->strings, function.label),
                               .module = strings_get(&recent->strings, function.module),
                               .self_percent = 100 * weight.self / whole,
                               .total_percent = 100 * weight.total / whole};
}

recent_rows recent_functions(const struct recent *recent, bool by_total)
{
    recent_rows rows = {0};
    for (size_t id = 0; id < recent->keys.count; id++) {
        if (!recent->keys.items[id].callee.label)
            vector_push(&rows, row_of(recent, id, recent->whole));
    }
    vector_sort(&rows, by_total ? compare_by_total : compare_by_self);
    return rows;
}

static bool is_named(const struct recent *recent, struct recent_function function,
                     const char *label, const char *module)
{
    return strcmp(strings_get(&recent->strings, function.label), label) == 0 &&
           strcmp(strings_get(&recent->strings, function.module), module) == 0;
}

recent_rows recent_callers(const struct recent *recent, const char *label, const char *module)
{
    const struct recent_key *keys = recent->keys.items;
    double whole = 0;
    for (size_t id = 0; id < recent->keys.count && !whole; id++) {
        if (!keys[id].callee.label && is_named(recent, keys[id].function, label, module))
            whole = recent->weights.items[id].total;
    }
    recent_rows rows = {0};
    for (size_t id = 0; id < recent->keys.count; id++) {
        if (is_named(recent, keys[id].callee, label, module))
            vector_push(&rows, row_of(recent, id, whole));
    }
    vector_sort(&rows, compare_by_total);
    return rows;
}
