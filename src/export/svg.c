#include "export/svg.h"

#include "base/text.h"
#include "export/command_line.h"
#include "export/flame.h"
#include "report/tree.h"
#include "runtime/runtimes.h"

#include <inttypes.h>
#include <math.h>

enum { NEUTRAL = 0xdde2ea, KERNEL = 0xf6b26b, OTHER_MODULE = 0xc3cad6, WHITE = 0xffffff };

/* For the modules with most self cost. Orange is the kernel's alone. */
static const uint32_t module_colours[] = {0x8fbcf5, 0x7fd6c0, 0xc0aef5, 0xb5db86};

struct svg {
    struct exporter exporter;
    const struct export_context *context;
    struct tally tally;
};

struct drawing {
    const struct svg *svg;
    struct flame flame;
    struct tree tree;
    string_id coloured[ARRAY_COUNT(module_colours)];
};

static string_id module_of(const struct drawing *drawing, uint32_t node)
{
    const struct node_key *key = &drawing->tree.keys.items[node];
    return key->kind == NODE_ROUTINE
               ? names_routine(drawing->svg->context->names, key->value)->module
               : 0;
}

/* What a box shares its colour with: its runtime, or else its module. */
static string_id family_of(const struct drawing *drawing, uint32_t node)
{
    const struct export_context *context = drawing->svg->context;
    const struct node_key *key = &drawing->tree.keys.items[node];
    enum runtime_id runtime =
        key->kind == NODE_ROUTINE ? names_runtime(context->names, key->value) : 0;
    return runtime ? profile_intern(context->profile, runtime_get(runtime)->title)
                   : module_of(drawing, node);
}

static void choose_colours(struct drawing *drawing)
{
    OWNED_VECTOR VECTOR(double) costs = {0};
    (void)vector_at(&costs, 0);
    for (uint32_t node = 1; node < drawing->tree.nodes.count; node++) {
        const struct node *at = &drawing->tree.nodes.items[node];
        if (!at->is_kernel && family_of(drawing, node))
            *vector_at(&costs, family_of(drawing, node)) +=
                weight_percent(at->self, drawing->tree.nodes.items[0].total);
    }
    for (size_t rank = 0; rank < ARRAY_COUNT(module_colours); rank++) {
        string_id best = 0;
        for (string_id path = 1; path < costs.count; path++)
            if (costs.items[path] > costs.items[best])
                best = path;
        if (!best)
            break;
        costs.items[best] = 0;
        drawing->coloured[rank] = best;
        flame_add_key(&drawing->flame,
                      text_file_name(profile_text(drawing->svg->context->profile, best)),
                      (struct flame_paint){.colour = module_colours[rank]});
    }
    if (drawing->coloured[0])
        flame_add_key(&drawing->flame, "other", (struct flame_paint){.colour = OTHER_MODULE});
    flame_add_key(&drawing->flame, "kernel", (struct flame_paint){.colour = KERNEL});
    flame_add_key(&drawing->flame, "inlined",
                  (struct flame_paint){.colour = module_colours[0], .style = FLAME_INLINED});
    flame_add_key(&drawing->flame, "cut stack", (struct flame_paint){.style = FLAME_CUT});
}

static struct flame_paint paint_of(const struct drawing *drawing, uint32_t node)
{
    const struct node_key *key = &drawing->tree.keys.items[node];
    const struct node *at = &drawing->tree.nodes.items[node];
    if (!node || key->kind != NODE_ROUTINE)
        return (struct flame_paint){.colour = NEUTRAL,
                                    .style = key->kind == NODE_MARKER ? FLAME_CUT : FLAME_PLAIN};
    uint32_t colour = at->is_kernel ? KERNEL : OTHER_MODULE;
    /* Folded stacks have no modules. */
    if (!at->is_kernel && !drawing->coloured[0])
        colour = module_colours[hash_mix(key->value) / 8 % ARRAY_COUNT(module_colours)];
    for (size_t rank = 0; rank < ARRAY_COUNT(module_colours); rank++)
        if (drawing->coloured[rank] && drawing->coloured[rank] == family_of(drawing, node))
            colour = module_colours[rank];
    /* Neighbours differ a little, so that the eye can follow one function. */
    return (struct flame_paint){.colour =
                                    flame_blend(colour, WHITE, hash_mix(key->value) % 8 * 0.035),
                                .style = at->is_inlined ? FLAME_INLINED : FLAME_PLAIN};
}

static void add_box(struct drawing *drawing, uint32_t node, size_t depth, double percent)
{
    const struct export_context *context = drawing->svg->context;
    const struct node *at = &drawing->tree.nodes.items[node];
    const struct node_key *key = &drawing->tree.keys.items[node];
    SCOPED(buffer) struct buffer name = {0}, detail = {0};
    if (node)
        tree_put_label(&drawing->tree, node, &drawing->svg->tally, context->names, &name);
    else
        buffer_put_text(&name, "all");
    buffer_put_format(&detail, "%.2f%%, %" PRIu64 " sample%s", percent, at->total.samples,
                      text_plural(at->total.samples));
    if (node && module_of(drawing, node))
        buffer_put_format(&detail, ", %s %s", at->is_inlined ? "inlined in" : "in",
                          text_file_name(profile_text(context->profile, module_of(drawing, node))));
    if (key->kind == NODE_MARKER)
        buffer_put_format(&detail, ": %s", marker_meaning(key->value));
    flame_add(&drawing->flame, depth, percent / 100, buffer_text(&name), buffer_text(&detail),
              paint_of(drawing, node));
}

static void add_boxes(struct drawing *drawing)
{
    struct weight whole = drawing->tree.nodes.items[0].total;
    if (drawing->svg->context->weight == WEIGHT_SAMPLES)
        whole.period = 0;
    size_t depth = 0;
    uint32_t node = 0;
    do {
        double percent = weight_percent(drawing->tree.nodes.items[node].total, whole);
        bool is_too_thin = percent / 100 < FLAME_MIN_WIDTH;
        if (!is_too_thin)
            add_box(drawing, node, depth, percent);
        node = tree_next(&drawing->tree, node, is_too_thin, &depth);
    } while (node);
}

static char *describe(const struct svg *svg, const struct measure *measure)
{
    uint64_t cut = 0, lost = profile_lost_samples(svg->context->profile);
    for (size_t i = 0; i < svg->tally.keys.count; i++)
        if (measure_has(measure, svg->tally.keys.items[i].event) &&
            stop_is_cut(svg->tally.keys.items[i].stop))
            cut += svg->tally.weights.items[i].samples;
    struct buffer text = {0};
    buffer_put_format(&text, "%" PRIu64 " sample%s of %s", measure->total.samples,
                      text_plural(measure->total.samples), measure->name);
    if (measure->unit != UNIT_COUNT)
        buffer_put_format(&text, ", %s", unit_format(measure->unit, measure->total.period).text);
    if (*svg->context->filters)
        buffer_put_format(&text, "; filtered from %" PRIu64 " with %s",
                          *svg->context->input_samples, svg->context->filters);
    if (cut)
        buffer_put_format(&text, "; %.1f%% of stacks are cut",
                          ceil(1000.0 * cut / measure->total.samples) / 10);
    if (lost)
        buffer_put_format(&text, "; %" PRIu64 " %s lost", lost,
                          lost == 1 ? "sample was" : "samples were");
    if (svg->context->profile->interrupted)
        buffer_put_text(&text, "; the recording was interrupted");
    return buffer_text(&text);
}

static void drawing_deinit(struct drawing *drawing)
{
    flame_deinit(&drawing->flame);
    tree_deinit(&drawing->tree);
}

static struct error *write_svg(struct exporter *exporter, FILE *out)
{
    const struct svg *svg = (struct svg *)exporter;
    const struct export_context *context = svg->context;
    const char *command = export_command_line(context);
    const char *title = command ? command : "Flame graph";
    SCOPED(measures) struct measures measures = tally_measures(&svg->tally, context->joins_time);
    SCOPED(drawing) struct drawing drawing = {.svg = svg};
    if (!measures.count) {
        flame_write(&drawing.flame, title, "no samples", out);
        return NULL;
    }
    if (measures.count > 1) {
        OWNED_MEMORY char *text = string_format(
            "a flame graph shows one event, here %s; choose with --event", measures.items[0].name);
        profile_add_note(context->profile, "export", text);
    }
    /* A level with one box in it would say nothing. */
    tree_init(&drawing.tree, &svg->tally, &measures.items[0], context->names,
              &(struct tree_settings){.shows_owners = svg->tally.owners.count > 1});
    choose_colours(&drawing);
    add_boxes(&drawing);
    OWNED_MEMORY char *subtitle = describe(svg, &measures.items[0]);
    flame_write(&drawing.flame, title, subtitle, out);
    return NULL;
}

static void destroy(struct exporter *exporter)
{
    tally_deinit(&((struct svg *)exporter)->tally);
    free(exporter);
}

struct exporter *svg_create(const struct export_context *context)
{
    struct svg *svg = NEW(struct svg);
    *svg = (struct svg){
        .exporter = {.sink = tally_sink(&svg->tally), .write = write_svg, .destroy = destroy},
        .context = context,
        .tally = {.profile = context->profile, .split = context->split}};
    return &svg->exporter;
}
