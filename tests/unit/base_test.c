#include "unit.h"

#include "base/file.h"
#include "base/row_set.h"
#include "base/sort.h"
#include "base/strings.h"
#include "base/text.h"

#include <sys/mman.h>

TEST(map_agrees_with_an_array)
{
    SCOPED(map) struct map map = {0};
    uint64_t expected[500] = {0}, seed = 1;
    for (int round = 0; round < 50000; round++) {
        uint64_t key = next_random(&seed) % ARRAY_COUNT(expected);
        assert_int_equal(map_get(&map, key << 20), expected[key]);
        expected[key] = next_random(&seed) % 3;
        map_set(&map, key << 20, expected[key]);
    }
    size_t count = 0;
    for (size_t key = 0; key < ARRAY_COUNT(expected); key++)
        count += expected[key] != 0;
    assert_int_equal(map.count, count);
}

TEST(equal_rows_and_strings_share_an_id)
{
    struct triple {
        uint32_t a, b, c;
    };
    ROW_SET(struct triple) rows = {0};
    for (uint32_t i = 0; i < 2000; i++)
        assert_int_equal(row_set_intern(&rows, (struct triple){.a = 1, .b = 2, .c = i % 1000}),
                         i % 1000);
    row_set_free(&rows);

    SCOPED(strings) struct strings strings = {0};
    assert_int_equal(strings_intern(&strings, ""), 0);
    assert_int_equal(strings_intern(&strings, "main"), 1);
    assert_int_equal(strings_intern_sized(&strings, "mainly", 4), 1);
    assert_string_equal(strings_get(&strings, strings_intern(&strings, "mainly")), "mainly");
}

TEST(sort_is_stable)
{
    struct {
        uint64_t key, order, filler;
    } items[3000];
    uint64_t seed = 7;
    for (size_t i = 0; i < ARRAY_COUNT(items); i++) {
        items[i].key = (next_random(&seed) % 50) << (next_random(&seed) % 58);
        items[i].order = i;
    }
    sort_by_leading_key(items, ARRAY_COUNT(items), sizeof items[0]);
    for (size_t i = 1; i < ARRAY_COUNT(items); i++)
        assert_true(items[i - 1].key < items[i].key ||
                    (items[i - 1].key == items[i].key && items[i - 1].order < items[i].order));
}

TEST(cursor_stays_failed)
{
    struct cursor cursor = cursor_over((struct span){(const uint8_t *)"\xe5\x8e\x26\x7f\x01", 5});
    assert_int_equal(cursor_uleb(&cursor), 624485);
    assert_int_equal(cursor_sleb(&cursor), -1);
    assert_int_equal(cursor_u16(&cursor), 0);
    assert_int_equal(cursor_u8(&cursor), 0);
    assert_true(cursor.failed);
}

static void assert_cleaned(const char *text, enum text_use use, const char *expected)
{
    OWNED_MEMORY char *clean = text_clean(text, use);
    assert_string_equal(clean, expected);
}

TEST(outside_text_is_made_safe)
{
    assert_cleaned("caf\xc3\xa9\n", TEXT_FOR_DATA, "caf\xc3\xa9\n");
    assert_cleaned("cut\xe2\x82", TEXT_FOR_DATA, "cut\ufffd\ufffd");
    assert_cleaned("\xed\xa0\x80\xff", TEXT_FOR_DATA, "\ufffd\ufffd\ufffd\ufffd");
    assert_cleaned("\x1b[2J\n\xc2\x9b", TEXT_FOR_TERMINAL, "\ufffd[2J\ufffd\ufffd");
}

TEST(a_mapped_file_that_shrinks_reads_as_zeros)
{
    enum { SIZE = 1 << 18 };
    OWNED_FD int fd = memfd_create("shrinking", 0);
    assert_int_equal(pwrite(fd, "x", 1, SIZE - 1), 1);
    SCOPED(mapped_file) struct mapped_file file = {0};
    assert_true(mapped_file_init(&file, fd, SIZE));
    const volatile uint8_t *last = &file.span.bytes[SIZE - 1];
    assert_int_equal(*last, 'x');
    assert_int_equal(ftruncate(fd, 0), 0);
    assert_int_equal(*last, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(equal_rows_and_strings_share_an_id),
        cmocka_unit_test(sort_is_stable),
        cmocka_unit_test(cursor_stays_failed),
        cmocka_unit_test(outside_text_is_made_safe),
        cmocka_unit_test(a_mapped_file_that_shrinks_reads_as_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
