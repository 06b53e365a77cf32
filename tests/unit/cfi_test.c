/* The call-frame decoder against libdw, on every row of real libraries, and on damaged tables. */
#include "unit.h"

#include "dwarf/cfi.h"
#include "unwind/expression.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <link.h>

static void assert_same_cfa(const struct cfi_row *row, Dwarf_Frame *frame)
{
    Dwarf_Op *ops;
    size_t count;
    assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);
    if (count == 1 && ops->atom == DW_OP_bregx) {
        assert_int_equal(row->cfa.how, CFI_IN_REGISTER);
        assert_int_equal(row->cfa.base, ops->number);
        assert_int_equal(row->cfa.offset, (int32_t)ops->number2);
    } else {
        assert_int_equal(row->cfa.how, CFI_IS_EXPRESSION);
        assert_int_equal(row->cfa.expression[0], ops->atom);
    }
}

static void assert_same_register(const struct cfi_rule *rule, Dwarf_Frame *frame, int number)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    assert_int_equal(dwarf_frame_register(frame, number, room, &ops, &count), 0);
    bool is_at_offset = count && ops == room && ops[0].atom == DW_OP_call_frame_cfa &&
                        ops[count - 1].atom != DW_OP_stack_value;
    assert_int_equal(rule->how == CFI_AT_OFFSET, is_at_offset);
    if (is_at_offset)
        assert_int_equal(rule->offset, count > 1 ? (int32_t)ops[1].number : 0);
    assert_int_equal(rule->how == CFI_AT_EXPRESSION || rule->how == CFI_IS_EXPRESSION,
                     count && ops != room);
}

static struct image *open_library(const char *name)
{
    void *library = dlopen(name, RTLD_LAZY);
    struct link_map *loaded;
    struct image *image = NULL;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &loaded) != 0) {
        print_message("%s is not installed\n", name);
        skip();
    } else {
        assert_ok(image_open(loaded->l_name, &image));
    }
    return image;
}

static void compare_with_libdw(const char *name, bool hides_index)
{
    OWNED(image) struct image *image = open_library(name);
    Dwarf_CFI *reference = dwarf_getcfi_elf(image->elf);
    if (hides_index)
        memset((void *)image->eh_frame_hdr.bytes.bytes, 0, 16);
    SCOPED(cfi_table) struct cfi_table table = {0};
    cfi_table_init_eh_frame(&table, image);
    assert_int_equal(table.own_index.count > 0, hides_index);

    struct section text = image_section(image, ".text");
    size_t rows = 0;
    for (uint64_t address = text.address; address < text.address + text.bytes.size;) {
        struct cfi_row row;
        OWNED_MEMORY Dwarf_Frame *frame = NULL;
        Dwarf_Addr end = address + 1;
        bool is_covered = dwarf_cfi_addrframe(reference, address, &frame) == 0, is_signal;
        assert_int_equal(cfi_find_row(&table, address, &row), is_covered ? CFI_FOUND : CFI_ABSENT);
        if (is_covered) {
            assert_int_equal(row.return_register, dwarf_frame_info(frame, NULL, &end, &is_signal));
            assert_int_equal(row.is_signal_frame, is_signal);
            assert_same_cfa(&row, frame);
            for (int number = 0; number < CFI_REGISTERS; number++)
                assert_same_register(&row.registers[number], frame, number);
            rows++;
        }
        /* Each row at both of its ends. */
        address = MAX(address + 1, end - 1);
    }
    assert_true(rows > 1000);
    dwarf_cfi_end(reference);
}

TEST(libc_agrees_with_libdw)
{
    compare_with_libdw("libc.so.6", false);
}

TEST(a_library_without_an_index_agrees_with_libdw)
{
    compare_with_libdw("libstdc++.so.6", true);
}

TEST(damaged_tables_are_survived)
{
    OWNED(image) struct image *image = open_library("libz.so.1");
    struct section frames = image_section(image, ".eh_frame"), text = image_section(image, ".text");
    SCOPED(cfi_table) struct cfi_table table = {0};
    cfi_table_init_eh_frame(&table, image);
    uint64_t seed = 3, results[CFI_DAMAGED + 1] = {0};
    for (int round = 0; round < 400; round++) {
        ((uint8_t *)frames.bytes.bytes)[32 + next_random(&seed) % (frames.bytes.size - 32)] =
            next_random(&seed);
        struct cfi_row row;
        for (int i = 0; i < 200; i++)
            results[cfi_find_row(&table, text.address + next_random(&seed) % text.bytes.size,
                                 &row)]++;
    }
    assert_true(results[CFI_FOUND] && results[CFI_DAMAGED]);
}

static enum expression_result evaluate(const uint8_t *code, size_t size, uint64_t *value)
{
    static const uint64_t words[] = {0x1111, 0x2222, 0x3333};
    struct registers registers = {0};
    registers_set(&registers, 7, 0x1000);
    registers_set(&registers, 9, 1);
    registers_set(&registers, 16, 0x40c);
    struct stack_copy stack = {.start = 0x1000, .bytes = {(const uint8_t *)words, sizeof words}};
    return expression_evaluate(
        &(struct expression_context){.registers = &registers, .stack = &stack, .word_size = 8},
        (struct span){code, size}, NULL, value);
}

#define EVALUATE(value, ...)                                                                       \
    evaluate((const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}), value)

TEST(expressions_give_what_their_authors_mean)
{
    uint64_t value;
    /* A PLT stub after its push. */
    assert_int_equal(EVALUATE(&value, DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and,
                              DW_OP_lit11, DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus),
                     EXPRESSION_OK);
    assert_int_equal(value, 0x1010);
    /* OpenSSL's Montgomery multiplication. */
    assert_int_equal(EVALUATE(&value, DW_OP_breg7, 8, DW_OP_breg9, 0, DW_OP_lit8, DW_OP_mul,
                              DW_OP_plus, DW_OP_deref, DW_OP_plus_uconst, 8),
                     EXPRESSION_OK);
    assert_int_equal(value, 0x333b);
    assert_int_equal(EVALUATE(&value, DW_OP_lit1, DW_OP_lit2, DW_OP_const1s, 0xfd, DW_OP_rot,
                              DW_OP_minus, DW_OP_mul),
                     EXPRESSION_OK);
    assert_int_equal(value, 3);
}

TEST(bad_expressions_fail)
{
    uint64_t value;
    assert_int_equal(EVALUATE(&value, DW_OP_breg7, 20, DW_OP_deref), EXPRESSION_OUTSIDE_COPY);
    assert_int_equal(EVALUATE(&value, DW_OP_breg3, 0), EXPRESSION_INVALID);
    assert_int_equal(EVALUATE(&value, DW_OP_lit1, DW_OP_lit0, DW_OP_div), EXPRESSION_INVALID);
    assert_int_equal(EVALUATE(&value, DW_OP_skip, 0xfd, 0xff), EXPRESSION_INVALID);
    assert_int_equal(EVALUATE(&value, DW_OP_lit1, DW_OP_plus), EXPRESSION_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libc_agrees_with_libdw),
        cmocka_unit_test(a_library_without_an_index_agrees_with_libdw),
        cmocka_unit_test(damaged_tables_are_survived),
        cmocka_unit_test(expressions_give_what_their_authors_mean),
        cmocka_unit_test(bad_expressions_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
