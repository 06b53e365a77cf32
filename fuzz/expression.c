/* The unwinder's two byte codes: each input is run as a DWARF expression, and as ARM's EXIDX. */
#include "fuzz.h"

#include "unwind/arch/exidx.h"
#include "unwind/expression.h"

enum { STACK = 0x1000, STACK_WORDS = 32 };

static void evaluate(struct span code, uint8_t word_size)
{
    uint64_t words[STACK_WORDS], first = STACK + 16, value;
    for (size_t i = 0; i < STACK_WORDS; i++)
        words[i] = i % 2 ? STACK + 8 * i : -i;
    struct registers registers = {0};
    for (unsigned number = 1; number < CFI_REGISTERS; number++)
        registers_set(&registers, number, STACK + 8 * number);
    struct expression_context context = {
        .registers = &registers,
        .stack =
            &(struct stack_copy){.start = STACK, .bytes = {(const uint8_t *)words, sizeof words}},
        .word_size = word_size};
    if (expression_evaluate(&context, code, code.size % 2 ? &first : NULL, &value) != EXPRESSION_OK)
        return;
    fuzz_count_accepted();
    REQUIRE(word_size == 8 || value <= UINT32_MAX);
}

/* An image whose one index entry points at @p entry, in .ARM.extab. */
static void run_exidx(struct span entry)
{
    struct start {
        Elf32_Ehdr header;
        Elf32_Phdr segments[2];
        uint32_t function, entry;
    } start = {
        .header = {.e_ident = ELFMAG "\1\1\1",
                   .e_type = ET_DYN,
                   .e_machine = EM_ARM,
                   .e_version = EV_CURRENT,
                   .e_phoff = sizeof(Elf32_Ehdr),
                   .e_phentsize = sizeof(Elf32_Phdr),
                   .e_phnum = 2},
        .segments = {{.p_type = PT_LOAD, .p_filesz = sizeof start + entry.size},
                     {.p_type = PT_ARM_EXIDX,
                      .p_offset = offsetof(struct start, function),
                      .p_vaddr = offsetof(struct start, function),
                      .p_filesz = 8}},
        .entry = 4,
    };
    SCOPED(buffer) struct buffer file = {0};
    buffer_put(&file, &start, sizeof start);
    buffer_put(&file, entry.bytes, entry.size);
    OWNED(image) struct image *image = image_from_bytes(buffer_span(&file));
    struct cfi_row row;
    if (!exidx_find_row(&arch_arm, image, sizeof start, &row))
        return;
    fuzz_count_accepted();
    REQUIRE(row.cfa.base < CFI_REGISTERS && row.return_register < CFI_REGISTERS);
}

static void run(struct span input)
{
    evaluate(input, 4);
    evaluate(input, 8);
    run_exidx(input);
}

FUZZ_TARGET("expression", run);
