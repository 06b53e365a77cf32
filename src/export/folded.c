/* Folded stacks: "root;callee;leaf COUNT", one line for each distinct stack. */
#include "export/export.h"

#include "profile/folded_escape.h"
#include "report/tree.h"

struct folded {
    struct exporter exporter;
    const struct export_context *context;
    struct tally tally;
};

/* The label of a thread or a function without a name is left bare, and a namesake of it is not. */
static void escape_first_frame(const struct tally *tally, struct node_key key, struct buffer *line)
{
    if (key.kind != NODE_OWNER && key.kind != NODE_ROUTINE)
        return;
    const struct owner *owner = key.kind == NODE_OWNER ? &tally->owners.items[key.value] : NULL;
    OWNED_MEMORY char *label = string_copy(buffer_text(line));
    if (strcmp(label, FOLDED_NO_NAME) == 0 && !(owner && (owner->comm || owner->process_name)))
        return;
    line->count = 0;
    folded_put_escaped(line, (struct span){(const uint8_t *)label, strlen(label)});
}

/* Lines are built in place: a node's line begins with that of its parent. */
static void write_tree(struct folded *folded, const struct tree *tree, bool by_period, FILE *out)
{
    SCOPED(buffer) struct buffer line = {0};
    OWNED_VECTOR VECTOR(size_t) lengths = {0};
    size_t depth = 0;
    for (uint32_t node = 0; (node = tree_next(tree, node, false, &depth));) {
        size_t start = line.count = *vector_at(&lengths, depth - 1);
        tree_put_label(tree, node, &folded->tally, folded->context->names, &line);
        if (!start)
            escape_first_frame(&folded->tally, tree->keys.items[node], &line);
        for (uint8_t *at = line.items + start;
             (at = memchr(at, ';', line.items + line.count - at));)
            *at = ':';
        struct weight self = tree->nodes.items[node].self;
        if (self.samples) {
            fwrite(line.items, 1, line.count, out);
            /* Its last blank would pass for the one before the count. */
            if (!start && line.count && line.items[line.count - 1] == ' ')
                fputc(';', out);
            fprintf(out, " %llu\n", (unsigned long long)(by_period ? self.period : self.samples));
        }
        buffer_put_text(&line, ";");
        *vector_at(&lengths, depth) = line.count;
    }
}

static bool has_named_owner(const struct tally *tally)
{
    vector_each (owner, &tally->owners)
        if (owner->comm || owner->process_name || owner->pid > 0)
            return true;
    return false;
}

static struct error *write_folded(struct exporter *exporter, FILE *out)
{
    struct folded *folded = (struct folded *)exporter;
    const struct export_context *context = folded->context;
    SCOPED(measures) struct measures measures = tally_measures(&folded->tally, context->joins_time);
    if (!measures.count)
        return NULL;
    const struct measure *measure = &measures.items[0];
    if (measures.count > 1) {
        OWNED_MEMORY char *text = string_format(
            "this format holds one event, here %s; choose with --event", measure->name);
        profile_add_note(context->profile, "export", text);
    }
    SCOPED(tree) struct tree tree = {0};
    tree_init(&tree, &folded->tally, measure, context->names,
              &(struct tree_settings){.shows_owners = has_named_owner(&folded->tally)});
    write_tree(folded, &tree, export_goes_by_period(context, measure), out);
    return NULL;
}

static void destroy(struct exporter *exporter)
{
    tally_deinit(&((struct folded *)exporter)->tally);
    free(exporter);
}

struct exporter *folded_create(const struct export_context *context)
{
    struct folded *folded = NEW(struct folded);
    *folded = (struct folded){
        .exporter = {.sink = tally_sink(&folded->tally), .write = write_folded, .destroy = destroy},
        .context = context,
        .tally = {.profile = context->profile, .split = context->split}};
    return &folded->exporter;
}
