#include "report/annotation.h"

#include "base/text.h"
#include "elf/demangle.h"
#include "profile/module_files.h"
#include "profile/pattern.h"
#include "report/jit_code.h"
#include "unwind/tables.h"

#include <ctype.h>
#include <inttypes.h>

/* Costs by any dense id. A stack adds to each `below` once, and not where it added to `self`. */
struct counted_cost {
    struct cost cost;
    size_t last_entry; /* plus one */
};

typedef VECTOR(struct counted_cost) cost_list;

/* @p id_of gives 0 for a frame that does not count. */
static cost_list add_up(const struct annotator *annotator,
                        size_t (*id_of)(void *context, frame_id frame), void *context)
{
    const struct tally *tally = annotator->tally;
    const struct stack *stacks = tally->profile->stacks.items;
    cost_list costs = {0};
    for (size_t entry = 0; entry < tally->keys.count; entry++) {
        const struct tally_key *key = &tally->keys.items[entry];
        if (!measure_has(annotator->measure, key->event))
            continue;
        for (stack_id at = key->stack; at; at = stacks[at].caller) {
            size_t id = id_of(context, stacks[at].frame);
            struct counted_cost *counted = vector_at(&costs, id);
            if (id && counted->last_entry != entry + 1)
                weight_add(at == key->stack ? &counted->cost.self : &counted->cost.below,
                           tally->weights.items[entry]);
            counted->last_entry = entry + 1;
        }
    }
    return costs;
}

static int compare_costs(struct cost a, struct cost b)
{
    return weight_compare(a.self, b.self) ?: weight_compare(a.below, b.below);
}

static int compare_functions(const void *left, const void *right)
{
    const struct hot_function *a = left, *b = right;
    return COMPARE(a->only_inlines_it, b->only_inlines_it) ?: compare_costs(a->cost, b->cost);
}

/* By the files at hand, which may know more than the recorder did. */
static struct function_key key_of(const struct annotator *annotator, frame_id frame)
{
    const struct locations *locations = names_of(annotator->names, frame);
    const struct profile *profile = annotator->tally->profile;
    bool is_runtimes = profile_frame_kind(profile, frame) == FRAME_RUNTIME ||
                       module_is_generated(profile_module(profile, frame));
    uint64_t shift = names_file_address(annotator->names, frame) - locations->address;
    return (struct function_key){
        .module = profile_function(profile, frame)->module,
        .routine = is_runtimes ? locations->items[0].routine : 0,
        .start = locations->function_start ? locations->function_start + shift : 0};
}

struct finder {
    const struct annotator *annotator;
    ROW_SET(struct function_key) keys;
};

static size_t function_of_frame(void *context, frame_id frame)
{
    struct finder *finder = context;
    return row_set_intern(&finder->keys, key_of(finder->annotator, frame)) + 1;
}

static bool matches(const struct annotator *annotator, routine_id routine)
{
    return !annotator->pattern ||
           pattern_matches_routine(annotator->pattern, annotator->names, routine);
}

hot_functions annotator_find(const struct annotator *annotator)
{
    const struct profile *profile = annotator->tally->profile;
    struct finder finder = {.annotator = annotator};
    OWNED_VECTOR cost_list costs = add_up(annotator, function_of_frame, &finder);
    hot_functions found = {0};
    for (frame_id frame = 1; frame < profile->frames.count; frame++) {
        struct cost *cost = &vector_at(&costs, function_of_frame(&finder, frame))->cost;
        if (!cost_total(*cost).samples)
            continue;
        const struct locations *locations = names_of(annotator->names, frame);
        routine_id outermost = locations->items[locations->count - 1].routine;
        const char *symbol = profile_text(profile, profile_function(profile, frame)->symbol);
        bool is_it = matches(annotator, outermost) || strcmp(annotator->pattern, symbol) == 0;
        bool inlines_it = false;
        for (size_t i = 0; i + 1 < locations->count; i++)
            inlines_it |= matches(annotator, locations->items[i].routine);
        if (!is_it && !inlines_it)
            continue;
        vector_push(&found, (struct hot_function){.key = key_of(annotator, frame),
                                                  .routine = outermost,
                                                  .only_inlines_it = !is_it,
                                                  .cost = *cost});
        *cost = (struct cost){0};
    }
    row_set_free(&finder.keys);
    vector_sort(&found, compare_functions);
    return found;
}

struct builder {
    const struct annotator *annotator;
    struct annotation *annotation;
    struct function_key key;
    uint64_t start, end;
    struct binary *binary;
    ROW_SET(uint64_t) lines; /* file and line */
};

static struct error *explain_absence(const struct profile *profile, const struct module *module)
{
    const char *path = profile_text(profile, module->path);
    if (module->kind == BINARY_KERNEL)
        return error_new(
            "it is in the kernel; give --vmlinux the image of the kernel that was sampled");
    if (module->kind != BINARY_FILE)
        return error_new("its code is in no file");
    return error_new("the build of %s that was sampled is not at hand%s", path,
                     profile->has_symfs ? ", nor in the symfs"
                                        : "; give --symfs a directory that has it");
}

/* From the symbol, or for a function without one from the unwind tables or the code. */
static uint64_t find_end(struct binary *binary, uint64_t start)
{
    const struct symbol *symbol = binary_find_symbol(binary, start);
    if (symbol && symbol->address == start)
        return start + symbol->size;
    if (!binary_image(binary))
        return 0;
    OWNED(tables) struct tables *tables = tables_create(binary);
    return tables_function_end(tables, start);
}

static struct error *find_code(struct builder *builder)
{
    const struct profile *profile = builder->annotator->tally->profile;
    builder->binary = names_binary(builder->annotator->names, builder->key.module);
    if (!builder->binary)
        return explain_absence(profile, &profile->modules.items[builder->key.module]);
    if (!builder->start)
        return error_new("the recording does not say where in the binary it starts");
    builder->end = find_end(builder->binary, builder->start);
    if (builder->end <= builder->start)
        return error_new("neither symbols nor unwind tables say where it ends");
    return NULL;
}

/*
 * objdump names a target by the nearest symbol that it knows, which in a stripped binary is some
 * other function. Only an exact name, or one that Sonde's own symbols bear out, is kept.
 */
static char *with_true_target(const struct builder *builder, const char *text)
{
    const char *name = strstr(text, " <"), *digits = name;
    if (!name || !text_ends_with(text, ">"))
        return string_copy(text);
    while (digits > text && isxdigit((unsigned char)digits[-1]))
        digits--;
    uint64_t target = strtoull(digits, NULL, 16);
    int kept = name - text;
    if (target >= builder->start && target < builder->end)
        return string_format("%.*s <+0x%" PRIx64 ">", kept, text, target - builder->start);
    if (!strstr(name, "+0x") && !strstr(name, "-0x"))
        return string_copy(text);
    const struct symbol *symbol =
        builder->binary ? binary_find_symbol(builder->binary, target) : NULL;
    if (!symbol)
        return string_format("%.*s", kept, text);
    OWNED_MEMORY char *readable =
        builder->annotator->objdump.no_demangle ? NULL : demangle(symbol->name);
    OWNED_MEMORY char *clean = text_clean(readable ?: symbol->name, TEXT_FOR_TERMINAL);
    if (target == symbol->address)
        return string_format("%.*s <%s>", kept, text, clean);
    return string_format("%.*s <%s+0x%" PRIx64 ">", kept, text, clean, target - symbol->address);
}

static bool is_in_function(const struct builder *builder, frame_id frame)
{
    struct function_key key = key_of(builder->annotator, frame);
    return memcmp(&key, &builder->key, sizeof key) == 0;
}

static size_t instruction_of_frame(void *context, frame_id frame)
{
    const struct builder *builder = context;
    if (!is_in_function(builder, frame))
        return 0;
    uint64_t address = names_file_address(builder->annotator->names, frame);
    return address < builder->end
               ? vector_rank(&builder->annotation->instructions, address, address)
               : 0;
}

static size_t line_of_frame(void *context, frame_id frame)
{
    struct builder *builder = context;
    size_t id = instruction_of_frame(builder, frame);
    struct location location =
        id ? builder->annotation->instructions.items[id - 1].location : (struct location){0};
    const struct profile *profile = builder->annotator->tally->profile;
    if (!id && builder->key.routine && is_in_function(builder, frame))
        names_take_position(builder->annotator->names,
                            profile_text(profile, profile_function(profile, frame)->position),
                            &location);
    return location.line
               ? row_set_intern(&builder->lines, map_key(location.file, location.line)) + 1
               : 0;
}

static int compare_lines(const void *left, const void *right)
{
    const struct annotated_line *a = left, *b = right;
    return weight_compare(cost_total(a->cost), cost_total(b->cost)) ?: COMPARE(a->line, b->line);
}

static void add_costs(struct builder *builder)
{
    struct annotation *annotation = builder->annotation;
    OWNED_VECTOR cost_list by_instruction =
        add_up(builder->annotator, instruction_of_frame, builder);
    for (size_t id = 1; id < by_instruction.count; id++)
        annotation->instructions.items[id - 1].cost = by_instruction.items[id].cost;
    OWNED_VECTOR cost_list by_line = add_up(builder->annotator, line_of_frame, builder);
    for (size_t id = 1; id < by_line.count; id++) {
        uint64_t key = builder->lines.items[id - 1];
        vector_push(&annotation->lines, (struct annotated_line){.file = key >> 32,
                                                                .line = (uint32_t)key,
                                                                .cost = by_line.items[id].cost});
    }
    vector_sort(&annotation->lines, compare_lines);
    row_set_free(&builder->lines);
}

/* The cost goes to the function that was asked for, which may itself be inlined. */
static void locate(const struct annotator *annotator, const struct locations *locations,
                   struct annotated_instruction *instruction)
{
    size_t at = locations->count;
    while (at && !matches(annotator, locations->items[at - 1].routine))
        at--;
    at = annotator->looks_inside ? 0 : (at ?: locations->count) - 1;
    instruction->location = locations->items[at];
    instruction->innermost = locations->items[0];
    instruction->callee = at ? locations->items[at - 1].routine : 0;
}

static struct error *add_instructions(struct builder *builder, struct image *image)
{
    SCOPED(instructions) struct instructions code = {0};
    TRY(objdump_disassemble(&builder->annotator->objdump, image, builder->start, builder->end,
                            &code));
    vector_each (instruction, &code)
        vector_push(
            &builder->annotation->instructions,
            (struct annotated_instruction){.address = instruction->address,
                                           .text = with_true_target(builder, instruction->text)});
    return NULL;
}

static struct error *read_binary(struct builder *builder)
{
    struct annotation *annotation = builder->annotation;
    struct names *names = builder->annotator->names;
    TRY(find_code(builder));
    annotation->binary = builder->binary;
    annotation->dwarf = module_files_dwarf(names_files(names), builder->binary);
    TRY(add_instructions(builder, binary_image(builder->binary)));
    if (!image_is_intact(binary_image(builder->binary)))
        return error_new("its binary was overwritten while it was read");
    vector_each (instruction, &annotation->instructions)
        locate(builder->annotator, names_at(names, builder->key.module, instruction->address),
               instruction);
    return NULL;
}

static size_t own_frame(void *builder, frame_id frame)
{
    return is_in_function(builder, frame) ? frame : 0;
}

/* Code that was named late has no start, and may have been compiled several times. */
static uint64_t hottest_address(struct builder *builder)
{
    OWNED_VECTOR cost_list costs = add_up(builder->annotator, own_frame, builder);
    frame_id hottest = 0;
    for (frame_id frame = 1; frame < costs.count; frame++)
        if (compare_costs(costs.items[frame].cost, costs.items[hottest].cost) < 0)
            hottest = frame;
    return profile_address(builder->annotator->tally->profile, hottest);
}

/* Without one there are still the lines that the recording has. */
static struct error *read_jitdump(struct builder *builder)
{
    const struct profile *profile = builder->annotator->tally->profile;
    struct names *names = builder->annotator->names;
    string_id name = names_origin(names, builder->key.routine)->symbol
                         ?: names_routine(names, builder->key.routine)->name;
    SCOPED(jit_code) struct jit_code code = {0};
    if (!jit_code_find(&code, profile, profile_text(profile, name), hottest_address(builder)))
        return NULL;
    builder->start = code.symbol->start;
    builder->end = builder->start + code.symbol->size;
    OWNED(image) struct image *image = jit_code_image(&code);
    if (!image)
        return error_new("cannot copy its code from the jitdump");
    TRY(add_instructions(builder, image));
    vector_each (instruction, &builder->annotation->instructions) {
        OWNED_MEMORY char *position = jit_code_position(&code, instruction->address);
        names_take_position(names, position ?: "", &instruction->location);
    }
    return NULL;
}

struct error *annotation_init(struct annotation *annotation, const struct annotator *annotator,
                              struct function_key key)
{
    *annotation = (struct annotation){0};
    struct builder builder = {
        .annotator = annotator, .annotation = annotation, .key = key, .start = key.start};
    TRY(key.routine ? read_jitdump(&builder) : read_binary(&builder));
    add_costs(&builder);
    if (!annotation->instructions.count && !annotation->lines.count)
        return error_new(
            "its code is in no file or jitdump at hand, and the recording has no lines of it");
    return NULL;
}

void annotation_deinit(struct annotation *annotation)
{
    vector_each (instruction, &annotation->instructions)
        free(instruction->text);
    vector_free(&annotation->instructions);
    vector_free(&annotation->lines);
}
