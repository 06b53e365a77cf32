/* BOLT's fdata: samples or branches, by symbol and offset. */
#include "base/text.h"
#include "export/code_counts.h"
#include "export/tools.h"

#include <inttypes.h>

struct bolt_writer {
    const struct code_counts *counts;
    struct map local_numbers; /* by address */
    struct buffer *out;
};

/* BOLT numbers the local symbols of one name by their addresses, and ignores a bare one. */
static void number_locals(struct bolt_writer *writer)
{
    struct binary *binary = writer->counts->binary;
    SCOPED(strings) struct strings names = {0};
    SCOPED(map) struct map seen = {0}, last_address = {0};
    vector_each (symbol, &binary_symbols(binary)->sorted) {
        string_id name = symbol->rank == SYMBOL_LOCAL ? strings_intern(&names, symbol->name) : 0;
        if (!name || map_get(&last_address, name) == symbol->address)
            continue;
        map_set(&last_address, name, symbol->address);
        map_set(&seen, name, map_get(&seen, name) + 1);
        const struct symbol *chosen = binary_find_symbol(binary, symbol->address);
        if (chosen && strcmp(chosen->name, symbol->name) == 0)
            map_set(&writer->local_numbers, symbol->address, map_get(&seen, name));
    }
}

static void put_place(struct bolt_writer *writer, uint64_t address)
{
    struct buffer *out = writer->out;
    const struct symbol *symbol =
        address ? binary_find_symbol(writer->counts->binary, address) : NULL;
    if (!symbol) {
        buffer_put_text(out, "0 [unknown] 0 ");
        return;
    }
    buffer_put_text(out, "1 ");
    OWNED_MEMORY char *name = text_clean(symbol->name, TEXT_FOR_TERMINAL);
    for (const char *at = name; *at; at++) {
        buffer_put_text(out, *at == ' ' || *at == '\\' ? "\\" : "");
        buffer_put(out, at, 1);
    }
    uint64_t number = map_get(&writer->local_numbers, symbol->address);
    if (number)
        buffer_put_format(out, "/%" PRIu64, number);
    buffer_put_format(out, " %" PRIx64 " ", address - symbol->address);
}

/* Under this event's name BOLT divides a block's samples by its length, as time calls for. */
static void put_samples(struct bolt_writer *writer)
{
    buffer_put_text(writer->out, "no_lbr cycles\n");
    vector_each (function, &writer->counts->functions) {
        vector_each (instruction, &(*function)->instructions) {
            if (!instruction->samples)
                continue;
            put_place(writer, instruction->address);
            buffer_put_format(writer->out, "%" PRIu64 "\n", instruction->samples);
        }
    }
}

static void put_edge(struct bolt_writer *writer, const struct sighting *edge)
{
    put_place(writer, edge->from);
    put_place(writer, edge->to);
    buffer_put_format(writer->out, "%" PRIu64 " %" PRIu64 "\n", edge->mispredicted, edge->count);
}

/* Not a return, nor an interrupt or the way back from one. BOLT adds up equal lines. */
static bool is_edge(const struct code_counts *counts, const struct sighting *branch)
{
    const struct counted_instruction *from = code_counts_find(counts, branch->from);
    if (from)
        return from->transfer != TRANSFER_NONE && from->transfer != TRANSFER_RETURN;
    return map_get(&counts->by_start, branch->to);
}

/* There, a conditional branch and a jump right after it end one block. */
static bool starts_bolts_block(const struct counted_function *function,
                               const struct counted_instruction *instruction)
{
    bool is_local_jump = instruction->transfer == TRANSFER_JUMP &&
                         instruction->target - function->symbol->address < function->symbol->size;
    return instruction->is_target || (instruction->starts_block && !is_local_jump);
}

static void put_branches(struct bolt_writer *writer, const struct code_samples *samples)
{
    vector_each (sighting, &samples->sightings)
        if (sighting->kind == SIGHTING_BRANCH && is_edge(writer->counts, sighting))
            put_edge(writer, sighting);
    vector_each (function, &writer->counts->functions) {
        const struct counted_instruction *all = (*function)->instructions.items;
        for (size_t i = 1; i < (*function)->instructions.count; i++)
            if (all[i - 1].fall_throughs && starts_bolts_block(*function, &all[i]))
                put_edge(writer, &(struct sighting){.from = all[i - 1].address,
                                                    .to = all[i].address,
                                                    .count = all[i - 1].fall_throughs});
    }
}

static struct error *write_bolt(const struct code_samples *samples,
                                const struct code_counts *counts, struct buffer *out)
{
    struct bolt_writer writer = {.counts = counts, .out = out};
    number_locals(&writer);
    if (samples->has_branches)
        put_branches(&writer, samples);
    else
        put_samples(&writer);
    map_deinit(&writer.local_numbers);
    return NULL;
}

struct exporter *bolt_create(const struct export_context *context)
{
    return code_counts_exporter_create(context, write_bolt);
}
