/*
 * HotSpot's reader, on the memory of a real JVM in jvm.pages. An input is a list of changes to the
 * pages that the reader needs. It is also followed as code, for both CPUs.
 */
#include "fuzz.h"

#include "base/file.h"
#include "binary/store.h"
#include "runtime/jvm_reader.h"
#include "runtime/jvm_rules.h"
#include "saved_pages.h"
#include "unwind/arch_table.h"

enum { STACK_BYTES = 4096, CODE = 0x10000, MAX_CODE = 512 };

/* The file has the load bias and a thread's stack pointer, and then each page after its address. */
static struct saved_jvm {
    struct mapped_file file;
    struct binary_store *store;
    struct binary *library;
    uint64_t load_bias, sp;
    struct saved_pages pages;
} saved;

/* Returns how many frames have a line. */
static size_t walk_from(void *state, const struct runtime_process *process,
                        const struct unwind_input *input, bool is_interrupted)
{
    OWNED_VECTOR mixed_frame_list frames = {0};
    struct mixed_walk mixed = {
        .walk = walk_begin(NULL, input), .time_ns = process->memory->sample_ns, .frames = &frames};
    mixed.walk.is_interrupted = is_interrupted;
    jvm_reader.step(state, &mixed);
    size_t count = 0;
    vector_each (frame, &frames) {
        REQUIRE(frame->function <= process->functions->rows.count);
        REQUIRE(frame == frames.items || frame->sp >= frame[-1].sp);
        count += frame->line != 0;
    }
    return count;
}

/* Each word of the stack is taken for a pc, which gives true walks and false ones. */
static size_t walk_all(struct span changes)
{
    SCOPED(process_memory)
    struct process_memory memory = {.source = saved_pages_source(&saved.pages, changes)};
    SCOPED(managed_functions) struct managed_functions functions = {0};
    const struct arch *arch = arch_of_process(arch_native_machine(), false);
    struct runtime_process process = {.arch = arch,
                                      .binary = saved.library,
                                      .load_bias = saved.load_bias,
                                      .memory = &memory,
                                      .functions = &functions};
    uint64_t words[STACK_BYTES / 8];
    OWNED(error) struct error *refusal = NULL;
    void *state = process_memory_read(&memory, saved.sp, words, sizeof words)
                      ? jvm_reader.create(&process, &refusal)
                      : NULL;
    if (!state)
        return 0;
    process_memory_refresh(&memory);
    struct unwind_input input = {.arch = arch,
                                 .maps = &(struct maps){0},
                                 .stack = {saved.sp, {(const uint8_t *)words, sizeof words}}};
    size_t count = 0;
    for (size_t i = 1; i < ARRAY_COUNT(words); i++) {
        registers_set(&input.registers, arch->pc, words[i]);
        registers_set(&input.registers, arch->sp, saved.sp + 8 * (i + 1));
        registers_set(&input.registers, arch->fp, words[i - 1]);
        count += walk_from(state, &process, &input, false);
        count += walk_from(state, &process, &input, true);
    }
    jvm_reader.destroy(state);
    return count;
}

static void load(void)
{
    SCOPED(mapped_file) struct mapped_file library = {0};
    REQUIRE(!mapped_file_open(&saved.file, "jvm.pages") &&
            !mapped_file_open(&library, "libjvm.so"));
    saved.store = binary_store_create(&(struct binary_store_settings){0});
    saved.library =
        binary_store_adopt(saved.store, "libjvm.so", BINARY_FILE, image_from_bytes(library.span));
    struct cursor file = cursor_over(saved.file.span);
    saved.load_bias = cursor_u64(&file);
    saved.sp = cursor_u64(&file);
    saved_pages_load(&saved.pages, &file);
    REQUIRE(saved.library && walk_all((struct span){0}));
}

static void follow(struct span code, const struct jvm_target *target)
{
    for (enum jvm_blob_kind kind = JVM_NMETHOD; kind <= JVM_STUBS; kind++) {
        OWNED(jvm_blob) struct jvm_blob *blob = NEW(struct jvm_blob);
        *blob = (struct jvm_blob){.address = CODE,
                                  .kind = kind,
                                  .code = {CODE, {memory_copy(code.bytes, code.size), code.size}},
                                  .frame_size = 32,
                                  .frame_complete = CODE + 16};
        struct jvm_rule rule = jvm_rule_at(target, blob, CODE + 4 * kind, kind % 2);
        REQUIRE(rule.pc.loads < ARRAY_COUNT(rule.pc.offsets) && rule.pc.base < CFI_REGISTERS);
    }
}

static void run(struct span input)
{
    if (!saved.library)
        load();
    if (walk_all(input))
        fuzz_count_accepted();
    struct span code = span_slice(input, 0, MIN(input.size, MAX_CODE));
    if (!code.size)
        return;
    follow(code, &(struct jvm_target){.arch = &arch_x86_64, .cpu = &jvm_x86_64});
    follow(code, &(struct jvm_target){.arch = &arch_aarch64, .cpu = &jvm_aarch64});
}

FUZZ_TARGET("jvm", run);
