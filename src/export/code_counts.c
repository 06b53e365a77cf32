#include "export/code_counts.h"

#include "unwind/arch/aarch64_decoder.h"
#include "unwind/arch/x86_64_decoder.h"

/* What a sample in a block of one instruction stands for, so that longer ones keep whole numbers.
 */
enum { EXECUTIONS_PER_SAMPLE = 100 };

/* These return the instruction's length. */
static size_t decode_x86(struct span code, struct counted_instruction *out)
{
    static const uint8_t transfers[] = {
        [X86_BRANCH] = TRANSFER_CONDITIONAL, [X86_JUMP] = TRANSFER_JUMP,
        [X86_CALL] = TRANSFER_CALL,          [X86_RETURN] = TRANSFER_RETURN,
        [X86_JUMP_BY_SLOT] = TRANSFER_JUMP,  [X86_JUMP_INDIRECT] = TRANSFER_JUMP,
        [X86_TRAP] = TRANSFER_JUMP};
    struct x86_instruction decoded;
    if (!x86_decode(code, out->address, &decoded))
        return 1;
    out->transfer = transfers[decoded.flow];
    if (decoded.flow == X86_BRANCH || decoded.flow == X86_JUMP || decoded.flow == X86_CALL)
        out->target = decoded.target;
    out->is_padding = decoded.is_padding;
    return decoded.length;
}

static size_t decode_aarch64(struct span code, struct counted_instruction *out)
{
    static const uint8_t by_register_opcode[] = {TRANSFER_JUMP, TRANSFER_CALL, TRANSFER_RETURN,
                                                 TRANSFER_RETURN};
    const uint32_t nop = 0xd503201f;
    struct cursor cursor = cursor_over(code);
    uint32_t word = cursor_u32(&cursor);
    struct flow flow = aarch64_apply(&(struct effects){0}, word, out->address);
    out->transfer = flow.kind == FLOW_BRANCH     ? TRANSFER_CONDITIONAL
                    : flow.kind == FLOW_CALL     ? TRANSFER_CALL
                    : flow.kind == FLOW_INDIRECT ? by_register_opcode[bits(word, 22, 21)]
                    : flow.kind == FLOW_JUMP     ? TRANSFER_JUMP
                                                 : TRANSFER_NONE;
    out->target = flow.target;
    out->is_padding = word == nop;
    return sizeof word;
}

static struct counted_instruction *instruction_at(const struct counted_function *function,
                                                  uint64_t address)
{
    size_t after = function ? vector_rank(&function->instructions, address, address) : 0;
    return after && function->instructions.items[after - 1].address == address
               ? &function->instructions.items[after - 1]
               : NULL;
}

static void decode(const struct image *image, struct counted_function *function)
{
    const struct symbol *symbol = function->symbol;
    struct span code = image_bytes_at(image, symbol->address);
    code.size = MIN(code.size, symbol->size);
    bool starts_block = true;
    for (size_t offset = 0; offset < code.size;) {
        struct counted_instruction next = {.address = symbol->address + offset,
                                           .starts_block = starts_block};
        next.length = image->machine == EM_X86_64 ? decode_x86(span_from(code, offset), &next)
                                                  : decode_aarch64(span_from(code, offset), &next);
        offset += next.length;
        starts_block = next.transfer != TRANSFER_NONE && next.transfer != TRANSFER_CALL;
        vector_push(&function->instructions, next);
    }
    vector_each (instruction, &function->instructions) {
        struct counted_instruction *target = instruction_at(function, instruction->target);
        if (target)
            target->starts_block = target->is_target = true;
    }
}

static struct counted_function *function_at(const struct code_counts *counts, uint64_t address)
{
    const struct symbol *symbol = address ? binary_find_symbol(counts->binary, address) : NULL;
    return symbol ? map_get_pointer(&counts->by_start, symbol->address) : NULL;
}

static void add_function_at(struct code_counts *counts, uint64_t address)
{
    const struct symbol *symbol = address ? binary_find_symbol(counts->binary, address) : NULL;
    if (!symbol || map_get(&counts->by_start, symbol->address))
        return;
    struct counted_function *function = NEW(struct counted_function);
    function->symbol = symbol;
    decode(counts->binary->image, function);
    map_set_pointer(&counts->by_start, symbol->address, function);
    vector_push(&counts->functions, function);
}

struct counted_instruction *code_counts_find(const struct code_counts *counts, uint64_t address)
{
    return instruction_at(function_at(counts, address), address);
}

/* One that passes a jump has lost a branch, as happens across an interrupt. */
static void count_run(const struct code_counts *counts, const struct sighting *run)
{
    const struct counted_function *function = function_at(counts, run->from);
    struct counted_instruction *first = instruction_at(function, run->from);
    struct counted_instruction *last = instruction_at(function, run->to);
    if (!first || !last || first > last)
        return;
    for (const struct counted_instruction *at = first; at < last; at++)
        if (at->transfer == TRANSFER_JUMP || at->transfer == TRANSFER_RETURN)
            return;
    for (; first <= last; first++) {
        first->executions += run->count;
        first->fall_throughs += first < last ? run->count : 0;
    }
}

static void count_branch(const struct code_counts *counts, const struct sighting *branch)
{
    const struct counted_function *function = function_at(counts, branch->to);
    const struct counted_instruction *from = code_counts_find(counts, branch->from);
    struct counted_instruction *to = instruction_at(function, branch->to);
    if (!to || to == function->instructions.items)
        return;
    /* To its function, a call that returns has fallen through. */
    if (!from || from->transfer == TRANSFER_RETURN)
        to[-1].fall_throughs += to[-1].transfer == TRANSFER_CALL ? branch->count : 0;
    else
        to->starts_block = to->is_target = true;
}

/* Samples pile up behind slow instructions, but all of a block's have run equally often. */
static void estimate_executions(struct counted_function *function)
{
    struct counted_instruction *all = function->instructions.items;
    for (size_t first = 0, end = 0; first < function->instructions.count; first = end) {
        uint64_t samples = 0, length = 0;
        do {
            samples += all[end].samples;
            length += !all[end].is_padding;
        } while (++end < function->instructions.count && !all[end].starts_block);
        length = MAX(length, 1);
        for (size_t i = first; i < end; i++)
            all[i].executions = (samples * EXECUTIONS_PER_SAMPLE + length - 1) / length;
    }
}

static int compare_functions(const void *left, const void *right)
{
    const struct counted_function *const *a = left, *const *b = right;
    return COMPARE((*a)->symbol->address, (*b)->symbol->address);
}

static struct error *code_counts_init(struct code_counts *counts,
                                      const struct code_samples *samples)
{
    struct binary *binary = counts->binary = samples->binary;
    if (binary->image->machine != EM_X86_64 && binary->image->machine != EM_AARCH64)
        return error_new("%s is neither for x86-64 nor for aarch64", binary->path);
    vector_each (sighting, &samples->sightings) {
        add_function_at(counts, sighting->from);
        add_function_at(counts, sighting->to);
    }
    if (!counts->functions.count || !binary_has_unstripped_symbols(binary))
        return error_new(
            "%s has no symbols for what was sampled; give --binary the unstripped file",
            binary->path);
    vector_sort(&counts->functions, compare_functions);
    vector_each (sighting, &samples->sightings) {
        struct counted_instruction *instruction = code_counts_find(counts, sighting->from);
        if (sighting->kind == SIGHTING_RUN)
            count_run(counts, sighting);
        else if (sighting->kind == SIGHTING_BRANCH)
            count_branch(counts, sighting);
        else if (instruction)
            instruction->samples += sighting->count;
    }
    vector_each (function, &counts->functions)
        if (!samples->has_branches)
            estimate_executions(*function);
    return NULL;
}

static void code_counts_deinit(struct code_counts *counts)
{
    vector_each (function, &counts->functions) {
        vector_free(&(*function)->instructions);
        free(*function);
    }
    vector_free(&counts->functions);
    map_deinit(&counts->by_start);
}

struct counts_exporter {
    struct exporter exporter;
    struct code_samples samples;
    code_counts_writer *write;
};

static struct error *write_counts(struct exporter *exporter, FILE *out)
{
    struct counts_exporter *own = (struct counts_exporter *)exporter;
    TRY(code_samples_finish(&own->samples));
    SCOPED(code_counts) struct code_counts counts = {0};
    TRY(code_counts_init(&counts, &own->samples));
    SCOPED(buffer) struct buffer text = {0};
    TRY(own->write(&own->samples, &counts, &text));
    fwrite(buffer_text(&text), 1, text.count, out);
    return NULL;
}

static void destroy(struct exporter *exporter)
{
    code_samples_deinit(&((struct counts_exporter *)exporter)->samples);
    free(exporter);
}

struct exporter *code_counts_exporter_create(const struct export_context *context,
                                             code_counts_writer *write)
{
    struct counts_exporter *own = NEW(struct counts_exporter);
    own->exporter = (struct exporter){.sink = code_samples_init(&own->samples, context),
                                      .write = write_counts,
                                      .destroy = destroy};
    own->write = write;
    return &own->exporter;
}
