/*
 * The unwinder, on an ELF file for any of its CPUs: .eh_frame and its index, .debug_frame,
 * .ARM.exidx, Go's frame sizes, and the decoders of instructions.
 */
#include "fuzz.h"

#include "binary/store.h"
#include "unwind/unwind.h"

enum { CODE = 0x10000000, STACK = 0x7f000000, STACK_BYTES = 512, MAX_CODE = 1024, WALKS = 6 };

typedef VECTOR(uint64_t) address_list;

static const struct arch *arch_of(const struct image *image)
{
    static const struct arch *const all[] = {&arch_x86_64, &arch_i386, &arch_aarch64, &arch_arm};
    for (size_t i = 0; i < ARRAY_COUNT(all); i++)
        if (all[i]->machine == image->machine)
            return all[i];
    return NULL;
}

/* Return addresses and frame pointers, so that a random stack leads some way. */
static uint64_t random_word(const address_list *returns, uint64_t *seed)
{
    if (fuzz_random(seed) % 4 == 0 || !returns->count)
        return STACK + fuzz_random(seed) % STACK_BYTES / 16 * 16;
    return returns->items[fuzz_random(seed) % returns->count];
}

static void walk_from(struct sites *sites, const struct unwind_input *input)
{
    SCOPED(unwound) struct unwound fast = {0}, complete = {0};
    unwind(sites, input, &fast);
    unwind_completely(sites, input, &complete);
    REQUIRE(unwound_equals(&fast, &complete));
    if (fast.sites.count > 1)
        fuzz_count_accepted();
}

static void walk_in(const struct arch *arch, struct binary *binary, const struct segment *code,
                    uint64_t seed)
{
    SCOPED(sites) struct sites sites = {0};
    SCOPED(maps) struct maps maps = {0};
    size_t size = MIN(code->file_size, MAX_CODE);
    maps_insert(&maps, (struct mapping){.start = CODE,
                                        .end = CODE + size,
                                        .bias = code->address - CODE,
                                        .binary = binary});
    OWNED_VECTOR address_list returns = {0};
    for (size_t at = 0; at < size; at++)
        if (arch->follows_call(binary->image, code->address + at))
            vector_push(&returns, CODE + at);

    uint8_t stack[STACK_BYTES];
    for (size_t at = 0; at < sizeof stack; at += arch->word_size)
        memcpy(stack + at, &(uint64_t){random_word(&returns, &seed)}, arch->word_size);
    struct unwind_input input = {.arch = arch,
                                 .maps = &maps,
                                 .stack = {.start = STACK, .bytes = {stack, sizeof stack}},
                                 .chain = {stack, sizeof stack}};
    for (size_t walk = 0; walk < WALKS; walk++) {
        for (unsigned number = 0; number < CFI_REGISTERS; number++)
            registers_set(&input.registers, number, random_word(&returns, &seed));
        uint64_t offset = fuzz_random(&seed) % size;
        registers_set(&input.registers, arch->pc, CODE + (arch->lr ? offset & ~1U : offset));
        registers_set(&input.registers, arch->sp, STACK + walk * 64);
        walk_from(&sites, &input);
    }
}

static void run(struct span input)
{
    OWNED(binary_store)
    struct binary_store *store = binary_store_create(&(struct binary_store_settings){0});
    struct binary *binary =
        binary_store_adopt(store, "input", BINARY_FILE, image_from_bytes(input));
    if (!binary || !arch_of(binary->image))
        return;
    vector_each (segment, &binary->image->segments) {
        if (segment->executable && segment->file_size) {
            walk_in(arch_of(binary->image), binary, segment, input.size);
            return;
        }
    }
}

FUZZ_TARGET("unwind", run);
