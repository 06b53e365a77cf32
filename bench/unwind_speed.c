/*
 * unwind_speed PERF_DATA LIBRARY
 * Prints, in nanoseconds: a warm frame over the samples of a perf.data with stack copies; a frame
 * of a plain frame-pointer walk over stacks of the same depths and sizes; and the decoding of one
 * rule of LIBRARY, by Sonde and by libdw.
 */
#include "base/clock.h"
#include "binary/store.h"
#include "kernel/record.h"
#include "unwind/unwind.h"

#include <elfutils/libdw.h>
#include <stdio.h>

enum { ROUNDS = 7, SAMPLE_STRIDE = 8, RULES = 20000 };

struct stack_case {
    struct unwind_input input;
    uint64_t *chain; /* as many frame records as the stack has frames, spread over as many bytes */
};

static VECTOR(struct stack_case) cases;
static struct maps maps;
static struct sites sites;
static struct unwound unwound;
static volatile uint64_t sink;

static void add_case(const struct record *sample)
{
    const struct arch *arch = arch_of_process(arch_native_machine(), false);
    struct span stack = sample->parts[PART_STACK];
    struct stack_case added = {{arch, &maps}};
    arch_read_perf_registers(arch, sample->sample.register_mask, sample->parts[PART_REGISTERS],
                             &added.input.registers);
    added.input.stack = (struct stack_copy){added.input.registers.values[arch->sp],
                                            {memory_copy(stack.bytes, stack.size), stack.size}};
    unwind(&sites, &added.input, &unwound);
    size_t stride = MAX(stack.size / 8 / MAX(unwound.count, 1), 2);
    added.chain = memory_new(unwound.count + 1, 8 * stride);
    for (size_t i = 0; i + 1 < unwound.count; i++)
        added.chain[i * stride] = (uintptr_t)&added.chain[(i + 1) * stride];
    vector_push(&cases, added);
}

/* The file is of one process and one event, and its mappings are never replaced. */
static void load(struct span file, enum record_kind kind, struct binary_store *store)
{
    struct cursor header = cursor_over(span_from(file, 24));
    struct perf_event_attr attr;
    memcpy(&attr, file.bytes + cursor_u64(&header), sizeof attr);
    cursor_u64(&header);
    uint64_t offset = cursor_u64(&header), samples = 0;
    for (struct cursor data = cursor_over(span_slice(file, offset, cursor_u64(&header)));
         data.left;) {
        struct record record;
        struct span raw = cursor_take(&data, ((const struct perf_event_header *)data.at)->size);
        if (!record_parse(&attr, raw, &record) || record.kind != kind)
            continue;
        if (kind == RECORD_MAP) {
            struct binary_query query = {record_text(&record), .start = record.map.start,
                                         .live_pid = getpid()};
            maps_insert(&maps, mapping_create(binary_store_find(store, &query), record.map.start,
                                              record.map.size, record.map.file_offset));
        } else if (record.parts[PART_STACK].size && samples++ % SAMPLE_STRIDE == 0) {
            add_case(&record);
        }
    }
}

static size_t unwind_all(void)
{
    size_t frames = 0;
    vector_each (at, &cases) {
        unwind(&sites, &at->input, &unwound);
        frames += unwound.count;
    }
    return frames;
}

static size_t walk_all(void)
{
    size_t frames = 0;
    vector_each (at, &cases)
        for (const uint64_t *record = at->chain; record;
             record = (const uint64_t *)(uintptr_t)record[0], frames++)
            sink = record[1];
    return frames;
}

static double best_ns_each(size_t (*work)(void))
{
    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        size_t count = work();
        double each = (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / count;
        best = MIN(best, each);
    }
    return best;
}

static struct image *library;

static uint64_t rule_address(const struct section *text, uint64_t index)
{
    return text->address + index * 2654435761U % text->bytes.size;
}

static size_t decode_by_sonde(void)
{
    struct section text = image_section(library, ".text");
    SCOPED(cfi_table) struct cfi_table table = {0};
    cfi_table_init_eh_frame(&table, library);
    struct cfi_row row;
    for (size_t i = 0; i < RULES; i++)
        sink = cfi_find_row(&table, rule_address(&text, i), &row);
    return RULES;
}

static size_t decode_by_libdw(void)
{
    struct section text = image_section(library, ".text");
    Dwarf_CFI *table = dwarf_getcfi_elf(library->elf);
    for (size_t i = 0; i < RULES; i++) {
        OWNED_MEMORY Dwarf_Frame *frame = NULL;
        sink = dwarf_cfi_addrframe(table, rule_address(&text, i), &frame);
    }
    dwarf_cfi_end(table);
    return RULES;
}

int main(int argc, char **argv)
{
    struct mapped_file file;
    if (argc != 3 || error_discard(mapped_file_open(&file, argv[1])) ||
        error_discard(image_open(argv[2], &library)))
        return 2;
    struct binary_store *store = binary_store_create(&(struct binary_store_settings){0});
    load(file.span, RECORD_MAP, store);
    load(file.span, RECORD_SAMPLE, store);
    printf("%f %f %f %f\n", best_ns_each(unwind_all), best_ns_each(walk_all),
           best_ns_each(decode_by_sonde), best_ns_each(decode_by_libdw));
    return 0;
}
