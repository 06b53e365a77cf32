/*
 * unwind_speed PERF_DATA LIBRARY
 * Prints, in nanoseconds: a frame of known rules over the samples of a perf.data, with the stacks
 * freshly copied and where they lie; a frame of a frame-pointer walk over fresh stacks of the same
 * depths and sizes; and the decoding of one rule of LIBRARY, by Sonde and by libdw.
 */
#include "base/clock.h"
#include "binary/store.h"
#include "perf/record.h"
#include "unwind/arch_table.h"
#include "unwind/unwind.h"

#include <elfutils/libdw.h>
#include <stdio.h>

enum { ROUNDS = 7, RULES = 20000 };

struct timing {
    uint64_t ns, count;
};

struct stack_case {
    struct unwind_input input;
    size_t depth;
};

static VECTOR(struct stack_case) cases;
static struct maps maps;
static struct sites sites;
static struct unwound unwound[UNWIND_MAX_TOGETHER];
static volatile uint64_t sink;

static void add_case(const struct record *sample)
{
    const struct arch *arch = arch_of_process(arch_native_machine(), false);
    struct span stack = sample->parts[PART_STACK];
    struct stack_case added = {.input = {.arch = arch, .maps = &maps}};
    arch_read_perf_registers(arch, sample->sample.register_mask, sample->parts[PART_REGISTERS],
                             &added.input.registers);
    added.input.stack =
        (struct stack_copy){.start = added.input.registers.values[arch->sp],
                            .bytes = {memory_copy(stack.bytes, stack.size), stack.size}};
    unwind(&sites, &added.input, unwound);
    added.depth = MAX(unwound->sites.count, 1);
    vector_push(&cases, added);
}

/* The file is of one process and one event, and its mappings are never replaced. */
static void load(struct span file, enum record_kind kind, struct binary_store *store)
{
    struct cursor header = cursor_over(span_from(file, 24));
    struct perf_event_attr attr;
    memcpy(&attr, file.bytes + cursor_u64(&header), sizeof attr);
    cursor_u64(&header);
    uint64_t offset = cursor_u64(&header);
    for (struct cursor data = cursor_over(span_slice(file, offset, cursor_u64(&header)));
         data.left;) {
        struct record record;
        struct span raw = cursor_take(&data, ((const struct perf_event_header *)data.at)->size);
        if (!record_parse(&attr, raw, &record) || record.kind != kind)
            continue;
        if (kind == RECORD_MAP) {
            struct binary_query query = {.path = record_text(&record),
                                         .start = record.map.start,
                                         .live_pid = getpid(),
                                         .word_size = sizeof(void *)};
            maps_insert(&maps, mapping_create(binary_store_find(store, &query), record.map.start,
                                              record.map.size, record.map.file_offset));
        } else if (record.parts[PART_STACK].size) {
            add_case(&record);
        }
    }
}

static uint64_t copies[UNWIND_MAX_TOGETHER][2 * 65536 / 8 + 72];

/* A batch at a time, as in the pipeline. Stacks that are not copied are too many for the caches. */
static struct timing unwind_all(bool in_place)
{
    struct timing timing = {0};
    for (size_t first = 0; first < cases.count; first += UNWIND_MAX_TOGETHER) {
        size_t count = MIN(cases.count - first, UNWIND_MAX_TOGETHER);
        struct unwind_input inputs[UNWIND_MAX_TOGETHER];
        struct unwound *outs[UNWIND_MAX_TOGETHER];
        for (size_t i = 0; i < count; i++) {
            inputs[i] = cases.items[first + i].input;
            outs[i] = &unwound[i];
            struct span *stack = &inputs[i].stack.bytes;
            if (!in_place)
                stack->bytes = memcpy(copies[i], stack->bytes, stack->size);
            timing.count += cases.items[first + i].depth;
        }
        uint64_t start = monotonic_ns();
        unwind_together(&sites, inputs, outs, count);
        timing.ns += monotonic_ns() - start;
    }
    return timing;
}

static struct timing walk_frame_pointers(bool unused __attribute__((unused)))
{
    struct timing timing = {0};
    uint64_t *copy = copies[0];
    vector_each (at, &cases) {
        struct span stack = at->input.stack.bytes;
        memcpy(copy, stack.bytes, stack.size);
        size_t stride = MAX(stack.size / 8 / at->depth, 2);
        for (size_t i = 0; i < at->depth; i++)
            copy[i * stride] = i + 1 < at->depth ? (uintptr_t)&copy[(i + 1) * stride] : 0;
        uint64_t start = monotonic_ns();
        for (const uint64_t *record = copy; record; record = (const uint64_t *)(uintptr_t)record[0])
            sink = record[1];
        timing.ns += monotonic_ns() - start;
        timing.count += at->depth;
    }
    return timing;
}

static struct image *library;

static struct timing decode_all(bool by_libdw)
{
    struct section text = image_section(library, ".text");
    SCOPED(cfi_table) struct cfi_table table = {0};
    cfi_table_init_eh_frame(&table, library);
    Dwarf_CFI *libdw_table = dwarf_getcfi_elf(library->elf);
    uint64_t start = monotonic_ns();
    for (uint64_t i = 0; i < RULES; i++) {
        uint64_t address = text.address + i * 2654435761U % text.bytes.size;
        OWNED_MEMORY Dwarf_Frame *frame = NULL;
        struct cfi_row row;
        sink = by_libdw ? dwarf_cfi_addrframe(libdw_table, address, &frame)
                        : (int)cfi_find_row(&table, address, &row);
    }
    struct timing timing = {.ns = monotonic_ns() - start, .count = RULES};
    dwarf_cfi_end(libdw_table);
    return timing;
}

static double best_ns_each(struct timing (*work)(bool), bool variant)
{
    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        struct timing timing = work(variant);
        best = MIN(best, (double)timing.ns / timing.count);
    }
    return best;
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
    printf("%f %f %f %f %f\n", best_ns_each(unwind_all, false), best_ns_each(unwind_all, true),
           best_ns_each(walk_frame_pointers, false), best_ns_each(decode_all, false),
           best_ns_each(decode_all, true));
    return 0;
}
