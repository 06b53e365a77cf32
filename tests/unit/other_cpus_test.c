/* The unwinders for ARM, aarch64 and i386, on what the cross compilers make of some of our code. */
#include "unit.h"

#include "base/text.h"
#include "unwind/arch/exidx.h"
#include "unwind/arch/infer.h"
#include "unwind/unwind.h"

#include <inttypes.h>
#include <stdio.h>

#define SOURCES "src/dwarf/cfi_entry.c src/unwind/expression.c src/base/text.c src/base/map.c"

struct code_site {
    uint64_t address;
    bool is_call, is_thumb;
};

struct compiled {
    struct binary binary;
    VECTOR(struct code_site) sites; /* every instruction, and every call again */
};

static void compiled_deinit(struct compiled *compiled)
{
    image_destroy(compiled->binary.image);
    symbols_deinit(&compiled->binary.symbols);
    vector_free(&compiled->sites);
}

static void add_sites(struct compiled *compiled, const char *line)
{
    uint64_t address;
    char bytes[32], name[16];
    if (sscanf(line, " %" SCNx64 ":\t%31[0-9a-f ]\t%15s", &address, bytes, name) != 3 ||
        name[0] == '.' || strncmp(name, "nop", 3) == 0)
        return;
    size_t digits = 0;
    for (const char *at = bytes; *at; at++)
        digits += *at != ' ';
    bool is_thumb = strcspn(bytes, " ") == 4;
    vector_push(&compiled->sites,
                (struct code_site){.address = address, .is_call = false, .is_thumb = is_thumb});
    if (!strcmp(name, "bl") || !strcmp(name, "blx") || !strcmp(name, "blr") ||
        !strcmp(name, "call"))
        vector_push(&compiled->sites, (struct code_site){.address = address + digits / 2 - 1,
                                                         .is_call = true,
                                                         .is_thumb = is_thumb});
}

static struct compiled compile_sources(const char *triplet, const char *flags, const char *sources)
{
    char path[] = "/tmp/sonde-test-XXXXXX", line[512];
    assert_int_equal(close(mkstemp(path)), 0);
    struct compiled compiled = {
        .binary = {.id = 1, .kind = BINARY_FILE, .debug_image_once.is_done = true}};
    char *command = string_format("%s-gcc -O2 -g -shared -fPIC -D_GNU_SOURCE -Isrc %s %s"
                                  " -o %s && %s-objdump -dw -j .text %s",
                                  triplet, flags, sources, path, triplet, path);
    FILE *listing = popen(command, "r");
    free(command);
    while (fgets(line, sizeof line, listing))
        add_sites(&compiled, line);
    int status = pclose(listing);
    struct error *error = status ? NULL : image_open(path, &compiled.binary.image);
    unlink(path);
    if (WEXITSTATUS(status) == 127) {
        print_message("%s-gcc is not installed\n", triplet);
        skip();
    }
    assert_int_equal(status, 0);
    assert_ok(error);
    compiled.binary.path = "";
    return compiled;
}

static struct compiled compile(const char *triplet, const char *flags)
{
    return compile_sources(triplet, flags, SOURCES);
}

/* Where a register has been saved and not yet changed, either place will do. */
static void assert_rows_agree(const struct code_site *site, const struct cfi_row *wanted,
                              const struct cfi_row *got)
{
    if (wanted->cfa.base != got->cfa.base)
        return;
    bool agree = wanted->cfa.offset == got->cfa.offset;
    for (size_t i = 0; i < CFI_REGISTERS; i++) {
        const struct cfi_rule *a = &wanted->registers[i], *b = &got->registers[i];
        if (a->how == CFI_AT_OFFSET && b->how == CFI_AT_OFFSET)
            agree &= a->offset == b->offset;
    }
    if (site->is_call)
        agree &= got->registers[got->return_register].how == CFI_AT_OFFSET;
    if (!agree)
        fail_msg("at %" PRIx64 ": frame %d, inferred %d", site->address, wanted->cfa.offset,
                 got->cfa.offset);
}

static void check_inference(const struct arch *arch, const struct decoder *decoder,
                            const char *triplet, const char *flags)
{
    SCOPED(compiled) struct compiled compiled = compile(triplet, flags);
    OWNED(tables) struct tables *tables = tables_create(&compiled.binary);
    struct tables none = {.binary = &compiled.binary, .debug_frame_once.is_done = true};
    size_t tried = 0, found = 0;
    vector_each (site, &compiled.sites) {
        struct cfi_row wanted, got;
        /* The C runtime's stubs have no tables, and mix the two instruction sets. */
        uint64_t position = decoder->locate(compiled.binary.image, site->address, site->is_call);
        if (tables_find_row(tables, site->address, &wanted) != CFI_FOUND) {
            assert_int_equal(position % 2, site->is_thumb);
            continue;
        }
        tried++;
        if (infer_row(arch, decoder, &none, site->address, site->is_call, &got) != CFI_FOUND)
            continue;
        found++;
        assert_rows_agree(site, &wanted, &got);
    }
    print_message("%s %s: %zu of %zu rows inferred\n", triplet, flags, found, tried);
    assert_in_range(tried, 1000, SIZE_MAX);
    assert_in_range(found, tried * 98 / 100, tried);
}

TEST(rows_are_inferred_from_aarch64_code)
{
    check_inference(&arch_aarch64, &decoder_aarch64, "aarch64-linux-gnu",
                    "-fomit-frame-pointer -mbranch-protection=standard");
}

TEST(rows_are_inferred_from_thumb_code)
{
    check_inference(&arch_arm, &decoder_arm, "arm-linux-gnueabihf", "-mthumb");
}

TEST(rows_are_inferred_from_arm_code)
{
    check_inference(&arch_arm, &decoder_arm, "arm-linux-gnueabihf", "-marm");
}

TEST(exidx_agrees_with_debug_frame_at_every_call)
{
    SCOPED(compiled)
    struct compiled compiled = compile("arm-linux-gnueabihf", "-funwind-tables -fexceptions");
    OWNED(tables) struct tables *tables = tables_create(&compiled.binary);
    size_t calls = 0;
    vector_each (site, &compiled.sites) {
        struct cfi_row wanted, got;
        if (!site->is_call || tables_find_row(tables, site->address, &wanted) != CFI_FOUND)
            continue;
        calls++;
        assert_true(exidx_find_row(&arch_arm, compiled.binary.image, site->address, &got));
        assert_int_equal(got.cfa.base, wanted.cfa.base);
        assert_rows_agree(site, &wanted, &got);
    }
    assert_in_range(calls, 50, SIZE_MAX);
}

/* In the source, a label is the frame at its instruction: "frame8_…", or "none_…" for no rule. */
static void check_labelled_frames(const struct arch *arch, const struct decoder *decoder,
                                  const char *triplet, const char *source, size_t label_count)
{
    SCOPED(compiled) struct compiled compiled = compile_sources(triplet, "-nostdlib", source);
    struct tables none = {.binary = &compiled.binary, .debug_frame_once.is_done = true};
    symbols_add_image(&compiled.binary.symbols, compiled.binary.image);
    size_t checked = 0;
    vector_each (label, &compiled.binary.symbols.sorted) {
        bool has_rule = text_starts_with(label->name, "frame");
        if (!has_rule && !text_starts_with(label->name, "none"))
            continue;
        struct cfi_row row;
        bool is_found = infer_row(arch, decoder, &none, label->address & ~UINT64_C(1), false,
                                  &row) == CFI_FOUND;
        if (is_found != has_rule ||
            (is_found && (row.cfa.base != arch->sp ||
                          row.cfa.offset != strtol(label->name + strlen("frame"), NULL, 10))))
            fail_msg("%s: inferred %d", label->name, is_found ? row.cfa.offset : -1);
        checked++;
    }
    assert_int_equal(checked, label_count);
}

TEST(misleading_code_gets_the_right_rule_or_none)
{
    check_labelled_frames(&arch_arm, &decoder_arm, "arm-linux-gnueabihf",
                          "tests/programs/misleading_arm.S", 14);
    check_labelled_frames(&arch_aarch64, &decoder_aarch64, "aarch64-linux-gnu",
                          "tests/programs/misleading_aarch64.S", 6);
}

enum { CODE = 0x400000, STACK = 0x7f000000, STACK_SIZE = 2048 };

/* Mostly a return address, or a frame pointer, so that random stacks lead some way. */
static uint64_t random_word(const struct arch *arch, const struct compiled *compiled,
                            uint64_t *seed)
{
    if (next_random(seed) % 16 == 0)
        return STACK + next_random(seed) % STACK_SIZE / 16 * 16;
    for (;;) {
        struct code_site site = compiled->sites.items[next_random(seed) % compiled->sites.count];
        uint64_t signature = arch == &arch_aarch64 ? next_random(seed) % 128 << 48 : 0;
        if (site.is_call || next_random(seed) % 1024 == 0)
            return (CODE + site.address + 1) | site.is_thumb | signature;
    }
}

static void check_paths_agree(const struct arch *arch, const char *triplet)
{
    SCOPED(compiled) struct compiled compiled = compile(triplet, "-O1");
    SCOPED(sites) struct sites sites = {0};
    SCOPED(maps) struct maps maps = {0};
    maps_insert(&maps, (struct mapping){.start = CODE,
                                        .end = 2 * CODE,
                                        .bias = -(uint64_t)CODE,
                                        .binary = &compiled.binary});
    SCOPED(unwound) struct unwound fast = {0}, complete = {0};
    uint8_t stack[STACK_SIZE];
    uint64_t seed = 1, frames = 0;
    vector_each (site, &compiled.sites) {
        struct unwind_input input = {
            .arch = arch, .maps = &maps, .stack = {.start = STACK, .bytes = {stack, sizeof stack}}};
        for (size_t at = 0; at < sizeof stack && (site - compiled.sites.items) % 64 == 0;
             at += arch->word_size)
            memcpy(stack + at, &(uint64_t){random_word(arch, &compiled, &seed)}, arch->word_size);
        for (unsigned number = 0; number < CFI_REGISTERS; number++)
            registers_set(&input.registers, number, random_word(arch, &compiled, &seed));
        registers_set(&input.registers, arch->pc, CODE + site->address);
        registers_set(&input.registers, arch->sp, STACK);
        unwind(&sites, &input, &fast);
        unwind_completely(&sites, &input, &complete);
        assert_true(unwound_equals(&fast, &complete));
        frames += fast.sites.count;
    }
    assert_in_range(frames, 4 * compiled.sites.count, UINT64_MAX);
}

TEST(the_fast_path_equals_the_complete_one)
{
    check_paths_agree(&arch_aarch64, "aarch64-linux-gnu");
    check_paths_agree(&arch_arm, "arm-linux-gnueabihf");
    check_paths_agree(&arch_i386, "i686-linux-gnu");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_are_inferred_from_aarch64_code),
        cmocka_unit_test(rows_are_inferred_from_thumb_code),
        cmocka_unit_test(rows_are_inferred_from_arm_code),
        cmocka_unit_test(exidx_agrees_with_debug_frame_at_every_call),
        cmocka_unit_test(misleading_code_gets_the_right_rule_or_none),
        cmocka_unit_test(the_fast_path_equals_the_complete_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
