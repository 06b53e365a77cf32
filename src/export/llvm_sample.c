/* LLVM's sample profile as text: counts by function, inlined call, line offset and discriminator.
 */
#include "base/text.h"
#include "binary/debug_info.h"
#include "export/code_counts.h"
#include "export/tools.h"

#include <inttypes.h>

#define NEEDED_FLAGS "-gline-tables-only -fdebug-info-for-profiling"

enum { LINE_OFFSET_MASK = 0xffff };

/* A function has lines and inlined functions as its children, and a line the targets of its calls.
 */
enum entry_kind { ENTRY_LINE, ENTRY_FUNCTION, ENTRY_TARGET };

/* Entry 0 is the parent of the functions that are not inlined. */
struct entry_key {
    uint32_t parent, kind, line_offset, discriminator;
    string_id name;
};

struct entry {
    struct entry_key key;
    uint32_t id;
    const char *name;
    uint64_t count; /* of a function, its total: see add_function() */
    uint64_t head_count;
};

struct llvm_writer {
    const struct code_counts *counts;
    struct debug_info *dwarf;
    bool is_from_llvm; /* another compiler's discriminators mean nothing to it */
    source_frame_list frames;
    struct strings names;
    ROW_SET(struct entry_key) keys;
    VECTOR(struct entry) entries; /* by id, until they are sorted */
};

static void writer_deinit(struct llvm_writer *writer)
{
    debug_info_destroy(writer->dwarf);
    vector_free(&writer->frames);
    strings_deinit(&writer->names);
    row_set_free(&writer->keys);
    vector_free(&writer->entries);
}

/* Valid until the next call. */
static struct entry *entry_of(struct llvm_writer *writer, struct entry_key key)
{
    uint32_t id = row_set_intern(&writer->keys, key);
    struct entry *entry = vector_at(&writer->entries, id);
    entry->key = key;
    entry->id = id;
    entry->name = strings_get(&writer->names, key.name);
    return entry;
}

/*
 * LLVM packs a base, a duplication factor and a copy's id into a discriminator. Each is a set bit
 * for zero, or else 7 bits, or 14 if the seventh is set.
 */
static uint32_t take_component(uint32_t *packed)
{
    uint32_t all = *packed;
    bool is_zero = all & 1, is_wide = all & 0x40;
    *packed >>= is_zero ? 1 : is_wide ? 14 : 7;
    return is_zero ? 0 : (all >> 1 & 0x1f) | (is_wide ? all >> 2 & 0xfe0 : 0);
}

/* Line offsets count from the declaration. */
static bool find_frames(struct llvm_writer *writer, uint64_t address)
{
    debug_info_find(writer->dwarf, address, true, &writer->frames);
    vector_each (frame, &writer->frames)
        if (!frame->function || !frame->function->line || !*frame->function->name)
            return false;
    return writer->frames.count;
}

static string_id outermost_name(struct llvm_writer *writer)
{
    return strings_intern(&writer->names,
                          writer->frames.items[writer->frames.count - 1].function->name);
}

/*
 * The line of the instruction at @p address, or NULL. Each copy of an unrolled or vectorised
 * instruction does the work of @p factor.
 */
static struct entry *line_at(struct llvm_writer *writer, uint64_t address, uint32_t *factor)
{
    if (!find_frames(writer, address) || !writer->frames.items[0].line)
        return NULL;
    struct entry_key key = {0};
    for (size_t i = writer->frames.count; i--;) {
        const struct source_frame *frame = &writer->frames.items[i];
        key.kind = ENTRY_FUNCTION;
        key.name = strings_intern(&writer->names, frame->function->name);
        uint32_t packed = writer->is_from_llvm ? frame->discriminator : 0;
        key = (struct entry_key){.parent = entry_of(writer, key)->id,
                                 .kind = ENTRY_LINE,
                                 .line_offset =
                                     (frame->line - frame->function->line) & LINE_OFFSET_MASK,
                                 .discriminator = take_component(&packed)};
        *factor = take_component(&packed) ?: 1;
    }
    return entry_of(writer, key);
}

/* The name of the function that starts at @p address, or 0. */
static string_id callee_at(struct llvm_writer *writer, uint64_t address)
{
    const struct symbol *symbol =
        address ? binary_find_symbol(writer->counts->binary, address) : NULL;
    return symbol && symbol->address == address && !strstr(symbol->name, ".cold") &&
                   find_frames(writer, address)
               ? outermost_name(writer)
               : 0;
}

static void add_entries(struct llvm_writer *writer, uint64_t address, uint64_t count)
{
    string_id name = callee_at(writer, address);
    if (name)
        entry_of(writer, (struct entry_key){.kind = ENTRY_FUNCTION, .name = name})->head_count +=
            count;
}

static void add_call(struct llvm_writer *writer, uint64_t from, uint64_t to, uint64_t count)
{
    string_id name = from && count ? callee_at(writer, to) : 0;
    uint32_t factor;
    const struct entry *line = name ? line_at(writer, from, &factor) : NULL;
    if (line)
        entry_of(writer, (struct entry_key){.parent = line->id, .kind = ENTRY_TARGET, .name = name})
            ->count += count;
}

/* A loop can go back to its function's first instruction. */
static bool is_call(const struct code_counts *counts, uint64_t from, uint64_t to)
{
    const struct counted_instruction *instruction = code_counts_find(counts, from);
    return !instruction || instruction->transfer == TRANSFER_CALL ||
           (instruction->transfer != TRANSFER_RETURN &&
            binary_find_symbol(counts->binary, from)->address != to);
}

/* A line that did not run gets its zero: LLVM would take one that is left out for unknown. */
static void add_function(struct llvm_writer *writer, const struct counted_function *function,
                         bool has_branches)
{
    vector_each (instruction, &function->instructions) {
        uint32_t factor;
        struct entry *line =
            instruction->is_padding ? NULL : line_at(writer, instruction->address, &factor);
        if (line) {
            line->count = MAX(line->count, instruction->executions * factor);
            /* By the byte, as llvm-profgen's totals are, for which LLVM's inlining is tuned. */
            writer->entries.items[line->key.parent].count +=
                instruction->executions * factor * instruction->length;
        }
        if (has_branches)
            continue;
        if (instruction == function->instructions.items)
            add_entries(writer, instruction->address, instruction->executions);
        if (instruction->target &&
            is_call(writer->counts, instruction->address, instruction->target) &&
            instruction->transfer != TRANSFER_CONDITIONAL)
            add_call(writer, instruction->address, instruction->target, instruction->executions);
    }
}

/* A child comes after its parent. */
static void add_up_totals(struct llvm_writer *writer)
{
    for (size_t id = writer->entries.count; --id;) {
        const struct entry *entry = &writer->entries.items[id];
        if (entry->key.kind == ENTRY_FUNCTION)
            writer->entries.items[entry->key.parent].count += entry->count;
    }
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return COMPARE(a->key.parent, b->key.parent)
               ?: COMPARE(a->key.kind, b->key.kind)
               ?: COMPARE(a->key.line_offset, b->key.line_offset)
               ?: COMPARE(a->key.discriminator, b->key.discriminator)
               ?: COMPARE(b->count, a->count) ?: strcmp(a->name, b->name);
}

static void put_entry(const struct entry *entry, size_t depth, struct buffer *out)
{
    if (entry->key.kind == ENTRY_TARGET) {
        buffer_put_text(out, " ");
    } else if (depth) {
        buffer_put_format(out, "\n%*s%u", (int)depth, "", entry->key.line_offset);
        if (entry->key.discriminator)
            buffer_put_format(out, ".%u", entry->key.discriminator);
        buffer_put_text(out, ": ");
    } else if (out->count) {
        buffer_put_text(out, "\n");
    }
    text_put_clean(out, entry->name, TEXT_FOR_TERMINAL);
    buffer_put_format(out, "%s%" PRIu64, *entry->name ? ":" : "", entry->count);
    if (!depth)
        buffer_put_format(out, ":%" PRIu64, entry->head_count);
}

static void put_entries(struct llvm_writer *writer, struct buffer *out)
{
    struct entry *all = writer->entries.items;
    /* Entry 0 is no child. It stays first, being the only one of its parent and kind. */
    vector_sort(&writer->entries, compare_entries);
    OWNED_VECTOR VECTOR(size_t) open = {0}; /* for each depth, the entry that is due */
    vector_push(&open, 1);
    for (const struct entry *entry; open.count;) {
        size_t *due = &open.items[open.count - 1];
        uint32_t parent = open.count > 1 ? all[due[-1] - 1].id : 0;
        if (*due == writer->entries.count || all[*due].key.parent != parent) {
            open.count--;
            continue;
        }
        entry = &all[(*due)++];
        if (!parent && !entry->count)
            continue;
        put_entry(entry, open.count - 1, out);
        vector_push(&open, vector_rank(&writer->entries, key.parent, entry->id - 1));
    }
    buffer_put_text(out, "\n");
}

static bool is_from_llvm(struct binary *binary)
{
    struct span comment = image_section(binary->image, ".comment").bytes;
    return !comment.size || memmem(comment.bytes, comment.size, "clang", strlen("clang")) ||
           memmem(comment.bytes, comment.size, "rustc", strlen("rustc"));
}

static void note_gaps(struct llvm_writer *writer, struct profile *profile)
{
    const char *path = writer->counts->binary->path;
    double all = 0, missed = 0;
    vector_each (function, &writer->counts->functions) {
        bool is_described = find_frames(writer, (*function)->symbol->address);
        vector_each (instruction, &(*function)->instructions) {
            all += instruction->executions;
            missed += is_described ? 0 : instruction->executions;
        }
    }
    OWNED_MEMORY char *lacking = string_format(
        "%.0f%% of what ran in %s is left out, as it was not compiled with " NEEDED_FLAGS,
        100 * missed / all, path);
    if (missed * 100 >= all)
        profile_add_note(profile, "export", lacking);
    OWNED_MEMORY char *foreign = string_format(
        "%s is not from LLVM, so the profile has no discriminators and fits less well", path);
    if (!writer->is_from_llvm)
        profile_add_note(profile, "export", foreign);
}

static struct error *write_llvm_sample(const struct code_samples *samples,
                                       const struct code_counts *counts, struct buffer *out)
{
    struct binary *binary = counts->binary;
    if (image_has_section(binary->image, ".pseudo_probe"))
        return error_new(
            "%s has pseudo-probes in place of discriminators; build it with " NEEDED_FLAGS,
            binary->path);
    SCOPED(writer)
    struct llvm_writer writer = {
        .counts = counts, .dwarf = debug_info_create(binary), .is_from_llvm = is_from_llvm(binary)};
    if (!writer.dwarf)
        return error_new("%s has no debug information; build it with " NEEDED_FLAGS, binary->path);
    debug_info_want_discriminators(writer.dwarf);
    entry_of(&writer, (struct entry_key){0});
    vector_each (function, &counts->functions)
        add_function(&writer, *function, samples->has_branches);
    vector_each (branch, &samples->sightings) {
        if (branch->kind != SIGHTING_BRANCH || !is_call(counts, branch->from, branch->to))
            continue;
        add_entries(&writer, branch->to, branch->count);
        add_call(&writer, branch->from, branch->to, branch->count);
    }
    add_up_totals(&writer);
    if (!writer.entries.items[0].count)
        return error_new(
            "%s does not say where its functions are declared; build it with " NEEDED_FLAGS,
            binary->path);
    note_gaps(&writer, samples->context->profile);
    put_entries(&writer, out);
    return NULL;
}

struct exporter *llvm_sample_create(const struct export_context *context)
{
    return code_counts_exporter_create(context, write_llvm_sample);
}
