/*
 * CPython's reader, on the memory of a real one in python.pages. An input is a list of changes to
 * the pages that the reader needs. It also spoils what a sampler would send, and is a line table.
 */
#include "fuzz.h"
#include "saved_pages.h"

#include "base/clock.h"
#include "binary/store.h"
#include "inprocess/python_objects.h"
#include "runtime/python_lines.h"
#include "runtime/python_reader.h"
#include "unwind/arch_table.h"

enum { STACK_WORDS = 1024, SAMPLES = 30, MAX_STEPS = 64, CAPTURE_WORDS = 2048, MAX_FRAMES = 32 };

/* The file has the numbers, where the code is mapped, and then each page after its address. */
static struct saved_python {
    struct mapped_file file;
    struct binary_store *store;
    struct maps maps;
    struct mapping code;
    struct sites sites;
    struct saved_pages pages;
    uint64_t minor, thread, code_type, sp;
} saved;

/* Returns how many frames have a name. */
static size_t walk_from(void *state, const struct runtime_process *process,
                        const struct unwind_input *input, struct span captured)
{
    OWNED_VECTOR mixed_frame_list frames = {0};
    SCOPED(unwound) struct unwound native = {0};
    process->memory->sample_ns = monotonic_ns();
    struct mixed_walk mixed = {.walk = walk_begin(&saved.sites, input),
                               .time_ns = process->memory->sample_ns,
                               .frames = &frames,
                               .captured = captured};
    mixed.walk.is_interrupted = false;
    for (bool goes_on = true; goes_on && frames.count < MAX_STEPS;) {
        if (python_reader.step(state, &mixed) == RUNTIME_STEP_STEPPED)
            continue;
        mixed_walk_add_native(&mixed, 0);
        goes_on = walk_step(&mixed.walk, &native);
    }
    size_t native_count = frames.count, named_count = 0;
    python_reader.finish(state, &mixed);
    vector_each (frame, &frames) {
        REQUIRE(frame->function <= process->functions->rows.count);
        native_count -= !frame->runtime;
        named_count += frame->function != 0;
    }
    REQUIRE(!native_count);
    return named_count;
}

static bool read_memory(void *memory, uint64_t address, void *out, size_t size)
{
    return process_memory_read(memory, address, out, size);
}

/* As the sampler of a Python 3.@p minor would. */
static struct span capture(struct process_memory *memory, unsigned minor, uint64_t *room)
{
    struct python_process python = {python_layout_of(3, minor), saved.code_type, memory,
                                    read_memory, read_memory};
    struct python_chain *chain = (struct python_chain *)room;
    python_read_chain(&python, saved.thread, chain, MAX_FRAMES);
    size_t size = sizeof *chain + chain->count * sizeof *chain->frames;
    for (size_t i = 0; i < chain->count; i++) {
        struct python_description *description = (struct python_description *)(room + size / 8);
        if (python_describe_code(&python, chain->frames[i].code, description,
                                 8 * CAPTURE_WORDS - size))
            size += description->size;
    }
    REQUIRE(size <= 8 * CAPTURE_WORDS);
    return (struct span){(const uint8_t *)room, size};
}

/* The first few words that lead into Python's code are taken for a pc, truly or not. */
static size_t walk_all(void *state, const struct runtime_process *process, struct span changes)
{
    const struct arch *arch = process->arch;
    uint64_t words[STACK_WORDS];
    size_t size = 0, count = 0, samples = 0;
    while (size < STACK_WORDS &&
           process_memory_read(process->memory, saved.sp + 8 * size, &words[size], 8))
        size++;
    struct unwind_input input = {
        .arch = arch, .maps = &saved.maps, .stack = {saved.sp, {(const uint8_t *)words, 8 * size}}};
    OWNED_MEMORY uint64_t *room = memory_new(CAPTURE_WORDS, 8);
    for (size_t i = 0; i < size && samples < SAMPLES; i++) {
        if (!maps_find(&saved.maps, words[i]))
            continue;
        registers_set(&input.registers, arch->pc, words[i]);
        registers_set(&input.registers, arch->sp, saved.sp + 8 * (i + 1));
        count += walk_from(state, process, &input, (struct span){0});
        if (++samples % 8)
            continue;
        capture(process->memory, PYTHON_OLDEST_MINOR + changes.size % 6, room);
        struct span captured = capture(process->memory, saved.minor, room);
        for (struct cursor flips = cursor_over(changes); changes.size % 2 && flips.left;) {
            size_t at = cursor_u16(&flips) % captured.size;
            ((uint8_t *)room)[at] ^= cursor_u8(&flips);
        }
        count += walk_from(state, process, &input, captured);
    }
    return count;
}

static size_t read_process(struct span changes)
{
    SCOPED(process_memory)
    struct process_memory memory = {.source = saved_pages_source(&saved.pages, changes)};
    SCOPED(managed_functions) struct managed_functions functions = {0};
    struct runtime_process process = {.arch = arch_of_process(arch_native_machine(), false),
                                      .binary = saved.code.binary,
                                      .load_bias = -saved.code.bias,
                                      .memory = &memory,
                                      .functions = &functions};
    struct error *refusal = NULL;
    void *state = python_reader.create(&process, &refusal);
    REQUIRE(state && !refusal);
    size_t count = walk_all(state, &process, changes);
    python_reader.destroy(state);
    return count;
}

static void load(void)
{
    struct image *image;
    REQUIRE(!mapped_file_open(&saved.file, "python.pages") && !image_open("python-binary", &image));
    saved.store = binary_store_create(&(struct binary_store_settings){0});
    struct binary *binary = binary_store_adopt(saved.store, "python-binary", BINARY_FILE, image);
    struct cursor file = cursor_over(saved.file.span);
    saved.minor = cursor_u64(&file);
    saved.thread = cursor_u64(&file);
    saved.code_type = cursor_u64(&file);
    saved.sp = cursor_u64(&file);
    uint64_t start = cursor_u64(&file), end = cursor_u64(&file), offset = cursor_u64(&file);
    saved.code = mapping_create(binary, start, end - start, offset);
    maps_insert(&saved.maps, saved.code);
    saved_pages_load(&saved.pages, &file);
    REQUIRE(read_process((struct span){0}));
}

static void run(struct span input)
{
    if (!saved.store)
        load();
    if (input.size && read_process(input))
        fuzz_count_accepted();
    for (unsigned minor = PYTHON_OLDEST_MINOR; minor <= PYTHON_INLINING_MINOR; minor++) {
        OWNED_VECTOR python_lines lines = {0};
        python_lines_decode(minor, input, 1, &lines);
        vector_each (row, &lines)
            REQUIRE(python_lines_find(&lines, row->offset) == row->line);
    }
}

FUZZ_TARGET("python", run);
