/*
 * V8's reader, on the memory of a real Node in v8.pages. An input is a list of changes to the pages
 * that the reader needs. It is also decoded as each of V8's tables, and as code for both CPUs.
 */
#include "fuzz.h"
#include "saved_pages.h"

#include "base/clock.h"
#include "binary/store.h"
#include "runtime/v8_maglev.h"
#include "runtime/v8_reader.h"
#include "runtime/v8_returns.h"
#include "unwind/arch_table.h"

enum { STACK_BYTES = 4096, MAX_STEPS = 8, R13 = 13, X26 = 26 };

/* The file has the isolate, the stack pointer, the mappings of code, and then the pages. */
static struct saved_node {
    struct mapped_file file;
    struct binary_store *store;
    struct binary *binary;
    struct maps maps;
    struct sites sites;
    struct saved_pages pages;
    uint64_t isolate, sp;
} saved;

/* Returns how many frames have a name. */
static size_t walk_from(void *state, const struct runtime_process *process,
                        const struct unwind_input *input, bool is_interrupted, uint64_t time_ns)
{
    OWNED_VECTOR mixed_frame_list frames = {0};
    struct mixed_walk mixed = {
        .walk = walk_begin(&saved.sites, input), .time_ns = time_ns, .frames = &frames};
    process->memory->sample_ns = time_ns;
    mixed.walk.is_interrupted = is_interrupted;
    for (int i = 0; i < MAX_STEPS && v8_reader.step(state, &mixed) == RUNTIME_STEP_STEPPED;)
        i++;
    v8_reader.finish(state, &mixed);
    size_t count = 0;
    vector_each (frame, &frames) {
        REQUIRE(frame->function <= process->functions->rows.count);
        REQUIRE(frame == frames.items || frame->sp >= frame[-1].sp);
        count += frame->function != 0;
    }
    return count;
}

/* Each word of the stack is taken for a pc, which gives true walks and false ones. */
static size_t walk_all(void *state, const struct runtime_process *process)
{
    const struct arch *arch = process->arch;
    uint64_t words[STACK_BYTES / V8_WORD], time_ns = monotonic_ns();
    if (!process_memory_read(process->memory, saved.sp, words, sizeof words))
        return 0;
    struct unwind_input input = {.arch = arch,
                                 .maps = &saved.maps,
                                 .stack = {saved.sp, {(const uint8_t *)words, sizeof words}}};
    registers_set(&input.registers, arch->lr ? X26 : R13, saved.isolate);
    size_t count = 0;
    for (size_t i = 1; i < ARRAY_COUNT(words); i++) {
        registers_set(&input.registers, arch->pc, words[i]);
        registers_set(&input.registers, arch->sp, saved.sp + V8_WORD * (i + 1));
        registers_set(&input.registers, arch->fp, words[i - 1]);
        count += walk_from(state, process, &input, false, time_ns);
        count += walk_from(state, process, &input, true, time_ns);
    }
    return count;
}

/* The reader meets the changes at once or, by the input's size, after it has learnt the truth. */
static size_t read_process(struct span changes)
{
    bool is_later = changes.size % 2;
    SCOPED(process_memory)
    struct process_memory memory = {
        .source = saved_pages_source(&saved.pages, is_later ? span_slice(changes, 0, 0) : changes)};
    SCOPED(managed_functions) struct managed_functions functions = {0};
    struct runtime_process process = {.arch = arch_of_process(arch_native_machine(), false),
                                      .binary = saved.binary,
                                      .memory = &memory,
                                      .functions = &functions};
    struct error *refusal = NULL;
    void *state = v8_reader.create(&process, &refusal);
    REQUIRE(state && !refusal);
    size_t count = walk_all(state, &process);
    if (is_later) {
        memory.source = saved_pages_source(&saved.pages, changes);
        count = walk_all(state, &process);
    }
    v8_reader.destroy(state);
    return count;
}

static void load(void)
{
    struct image *image;
    REQUIRE(!mapped_file_open(&saved.file, "v8.pages") && !image_open("v8-binary", &image));
    saved.store = binary_store_create(&(struct binary_store_settings){0});
    saved.binary = binary_store_adopt(saved.store, "v8-binary", BINARY_FILE, image);
    struct binary *generated =
        binary_store_find(saved.store, &(struct binary_query){.path = "//anon"});
    struct cursor file = cursor_over(saved.file.span);
    saved.isolate = cursor_u64(&file);
    saved.sp = cursor_u64(&file);
    for (uint64_t count = cursor_u64(&file); count; count--) {
        uint64_t start = cursor_u64(&file), end = cursor_u64(&file), offset = cursor_u64(&file);
        maps_insert(&saved.maps,
                    mapping_create(offset ? saved.binary : generated, start, end - start, offset));
    }
    saved_pages_load(&saved.pages, &file);
    REQUIRE(read_process((struct span){0}));
}

static void decode_as_tables(struct span input)
{
    OWNED_VECTOR v8_position_list positions = {0};
    OWNED_VECTOR v8_position_list made_up = {0};
    OWNED_VECTOR v8_source_position_list calls = {0};
    OWNED_VECTOR v8_deopt_point_list points = {0};
    v8_positions_decode(input, &positions);
    vector_each (position, &positions) {
        REQUIRE(position == positions.items || position->code_offset >= position[-1].code_offset);
        vector_push(&calls, position->source);
        vector_push(&points, (struct v8_deopt_point){position->code_offset, calls.count % 4});
    }
    v8_maglev_positions(input, &calls, &points, &made_up);
    vector_each (position, &made_up)
        REQUIRE(position == made_up.items || position->code_offset >= position[-1].code_offset);
}

static void follow_as_code(const struct arch *arch, struct span input)
{
    OWNED_VECTOR v8_return_list returns = {0};
    v8_returns_derive(arch, input, input.size % (V8_ENTRY_JAVASCRIPT + 1), &returns, NULL);
    vector_each (range, &returns)
        REQUIRE(range->start < input.size && range->where.number < CFI_REGISTERS);
}

static void run(struct span input)
{
    if (!saved.binary)
        load();
    if (input.size && read_process(input))
        fuzz_count_accepted();
    decode_as_tables(input);
    follow_as_code(&arch_x86_64, input);
    follow_as_code(&arch_aarch64, input);
}

FUZZ_TARGET("v8", run);
