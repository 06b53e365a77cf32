/*
 * ART's lists, its JIT's ELF files and dex files. An input is a process's memory at two moments,
 * one in each half, with the descriptors at its start.
 */
#include "fuzz.h"

#include "base/clock.h"
#include "binary/debug_info.h"
#include "dwarf/cfi.h"
#include "runtime/art_jit.h"
#include "runtime/art_methods.h"

#include <errno.h>

enum { MEMORY = 0x10000, DEX_DESCRIPTOR = MEMORY + 64, CACHE = 0x30000000 };
enum { CACHE_BYTES = 512, CODE_STEP = 24, MAX_DEX_PCS = 512 };

static int read_memory(void *context, uint64_t address, uint8_t *out, size_t size)
{
    struct span rest = span_from(*(const struct span *)context, address - MEMORY);
    if (!rest.size)
        return EFAULT;
    memset(out, 0, size);
    memcpy(out, rest.bytes, MIN(rest.size, size));
    return 0;
}

/* This and the next return whether anything has a name. */
static bool look_up_compiled(struct art_jit *jit, struct art_methods *methods, uint64_t time_ns)
{
    bool has_name = false;
    OWNED_VECTOR source_frame_list source = {0};
    for (uint64_t address = CACHE; address < CACHE + CACHE_BYTES; address += CODE_STEP) {
        struct art_jit_code code;
        struct cfi_row row;
        if (!art_jit_find(jit, address, time_ns, &code))
            continue;
        has_name = true;
        REQUIRE(art_methods_find_symbol(methods, code.symbol, "module", time_ns));
        (void)cfi_find_row(code.frames, address, &row);
        if (code.debug_info)
            debug_info_find(code.debug_info, address, true, &source);
    }
    return has_name;
}

static bool look_up_bytecode(struct art_methods *methods, size_t size, uint64_t time_ns)
{
    bool has_name = false;
    for (size_t offset = 0; offset < size; offset += size / MAX_DEX_PCS + 1) {
        struct art_position found = art_methods_find_bytecode(methods, MEMORY + offset, time_ns);
        REQUIRE(found.function <= methods->process->functions->rows.count);
        REQUIRE(found.function || !found.line);
        has_name |= found.function;
    }
    return has_name;
}

static void run(struct span input)
{
    static const struct arch *const cpus[] = {&arch_x86_64, &arch_i386, &arch_aarch64, &arch_arm};
    struct span bytes;
    SCOPED(process_memory) struct process_memory memory = {.source = {&bytes, read_memory}};
    SCOPED(managed_functions) struct managed_functions functions = {0};
    struct runtime_process process = {.arch = cpus[input.size / 2 % ARRAY_COUNT(cpus)],
                                      .memory = &memory,
                                      .functions = &functions};
    SCOPED(art_jit) struct art_jit jit;
    SCOPED(art_methods) struct art_methods methods;
    art_jit_init(&jit, &memory, process.arch, MEMORY);
    art_methods_init(&methods, &process, DEX_DESCRIPTOR);
    bool has_compiled = false, has_bytecode = false;
    for (size_t half = 0; half < 2; half++) {
        bytes = span_slice(input, half * (input.size / 2), input.size / 2);
        uint64_t time_ns = monotonic_ns();
        has_compiled |= look_up_compiled(&jit, &methods, time_ns);
        has_bytecode |= look_up_bytecode(&methods, bytes.size, time_ns);
    }
    if (has_compiled && has_bytecode)
        fuzz_count_accepted();
}

FUZZ_TARGET("art", run);
