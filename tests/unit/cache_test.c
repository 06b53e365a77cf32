/* The cache while it is mapped, and one binary on several threads. */
#include "unit.h"

#include "binary/debug_info.h"
#include "binary/store.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>

enum { FUNCTIONS = 2000, THREADS = 4 };

static char directory[] = "/tmp/sonde-cache-test-XXXXXX";
static char *program;
static struct sigaction lost_page_handler;

/* Each function has a call inlined into it, and all is large enough to be kept. */
static int build_program(void **state)
{
    (void)state;
    if (!mkdtemp(directory))
        return -1;
    program = string_format("%s/many", directory);
    OWNED_MEMORY char *command = string_format("gcc -g -gz -Wl,--build-id -xc -o %s -", program);
    FILE *source = popen(command, "w");
    fputs("volatile int sink; int main(void) {}\n", source);
    for (int n = 0; n < FUNCTIONS; n++)
        fprintf(source,
                "static inline __attribute__((always_inline)) void inner_%d(void) { sink = 1; }\n"
                "void outer_%d(void) { inner_%d(); }\n",
                n, n, n);
    setenv("SONDE_CACHE_DIR", directory, true);
    unsetenv("SONDE_CACHE_MAX_MB");
    return pclose(source);
}

static int remove_directory(void **state)
{
    (void)state;
    OWNED_MEMORY char *command = string_format("rm -r %s", directory);
    free(program);
    return system(command);
}

/* Cut every entry to that share of its size. Returns the descriptor of the last, or -1. */
static int cut_entries(const char *kind, double share)
{
    OWNED_MEMORY char *pattern = string_format("%s/%s-*", directory, kind);
    sigaction(SIGBUS, &lost_page_handler, NULL);
    glob_t found;
    int fd = -1;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        fd_cleanup(&fd);
        fd = open(found.gl_pathv[i], O_RDWR | O_CLOEXEC);
        assert_int_equal(ftruncate(fd, (off_t)((double)lseek(fd, 0, SEEK_END) * share)), 0);
    }
    globfree(&found);
    return fd;
}

static struct binary *open_program(struct binary_store *store)
{
    struct image *image;
    assert_ok(image_open(program, &image));
    return binary_store_adopt(store, program, BINARY_FILE, image);
}

#define NEW_STORE binary_store_create(&(struct binary_store_settings){0})

TEST(damage_to_any_byte_is_seen)
{
    static const uint8_t content[CACHE_MIN_ENTRY_SIZE + 3] = {1, 2, 3};
    struct cache_key key = {.kind = "test", .build_id = {.size = 4, .bytes = {1}}};
    assert_true(cache_put(&key, (struct span){content, sizeof content}));
    OWNED_FD int fd = cut_entries("test", 1);
    SCOPED(cache_entry) struct cache_entry entry;
    for (off_t at = 0, size = lseek(fd, 0, SEEK_END); at < size; at++) {
        uint8_t byte;
        assert_int_equal(pread(fd, &byte, 1, at), 1);
        assert_int_equal(pwrite(fd, &(uint8_t){byte ^ 1 << at % 8}, 1, at), 1);
        assert_false(cache_get(&key, &entry));
        assert_int_equal(pwrite(fd, &byte, 1, at), 1);
    }
    assert_true(cache_get(&key, &entry));
    assert_int_equal(entry.bytes.size, sizeof content);
    assert_memory_equal(entry.bytes.bytes, content, sizeof content);
}

struct comparison {
    const struct symbols *expected;
    struct binary *binary;
    size_t differences;
};

static void *count_differences(void *argument)
{
    struct comparison *comparison = argument;
    vector_each (each, &comparison->expected->sorted) {
        const struct symbol *expected = symbols_find(comparison->expected, each->address);
        const struct symbol *found = binary_find_symbol(comparison->binary, each->address);
        comparison->differences +=
            expected && (!found || strcmp(found->name, expected->name) != 0 ||
                         found != binary_find_name(comparison->binary, each->address));
    }
    comparison->differences += !image_section(comparison->binary->image, ".debug_str").bytes.size;
    return NULL;
}

static void assert_same_names(struct binary *reference, struct binary *binary)
{
    struct comparison comparisons[THREADS];
    pthread_t threads[THREADS];
    assert_true(binary_symbols(reference)->sorted.count > FUNCTIONS);
    for (size_t i = 0; i < THREADS; i++) {
        comparisons[i] =
            (struct comparison){.expected = binary_symbols(reference), .binary = binary};
        assert_int_equal(pthread_create(&threads[i], NULL, count_differences, &comparisons[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(comparisons[i].differences, 0);
}

TEST(threads_find_the_same_symbols_even_if_the_mapped_entry_is_cut)
{
    static const double shares[] = {0, 0.5, 0.99999};
    for (size_t i = 0; i < ARRAY_COUNT(shares); i++) {
        OWNED(binary_store) struct binary_store *store = NEW_STORE;
        struct binary *reference = open_program(store), *mapped = open_program(store);
        assert_same_names(reference, open_program(store));
        assert_same_names(reference, mapped);
        assert_int_equal(mapped->symbols.sorted.count, 0);
        close(cut_entries("symbols", shares[i]));
        assert_same_names(reference, mapped);
    }
}

TEST(buckets_change_no_answer)
{
    uint64_t seed = 1;
    for (unsigned bits = 4; bits <= 64; bits += 12) {
        SCOPED(symbols) struct symbols symbols = {0};
        for (int i = 0; i < FUNCTIONS; i++)
            symbols_add(&symbols,
                        (struct symbol){.address = 99 + (next_random(&seed) >> (64 - bits)),
                                        .name = "",
                                        .size = next_random(&seed) % 200});
        symbols_finish(&symbols);
        assert_true(symbols.buckets.count > 0);
        struct symbols plain = {.sorted = symbols.sorted};
        vector_each (symbol, &symbols.sorted)
            for (uint64_t at = symbol->address - 2; at != symbol->address + 202; at++)
                assert_ptr_equal(symbols_find(&symbols, at), symbols_find(&plain, at));
    }
}

static size_t count_inlined_calls(struct debug_info *info, const struct symbols *symbols)
{
    OWNED_VECTOR source_frame_list frames = {0};
    size_t count = 0;
    vector_each (symbol, &symbols->sorted) {
        debug_info_find(info, symbol->address + symbol->size / 2, false, &frames);
        count += frames.count == 2;
    }
    return count;
}

TEST(sections_that_are_cut_while_mapped_give_no_frames)
{
    OWNED(binary_store) struct binary_store *store = NEW_STORE;
    const struct symbols *symbols = binary_symbols(open_program(store));
    OWNED(debug_info) struct debug_info *first = debug_info_create(open_program(store));
    assert_int_equal(count_inlined_calls(first, symbols), FUNCTIONS);
    OWNED(debug_info) struct debug_info *mapped = debug_info_create(open_program(store));
    assert_int_equal(count_inlined_calls(mapped, symbols), FUNCTIONS);
    close(cut_entries("section", 0.5));
    assert_int_equal(count_inlined_calls(mapped, symbols), 0);
}

int main(void)
{
    /* The first mapping installs Sonde's handler, which cmocka replaces during each test. */
    mapped_file_init(&(struct mapped_file){0}, -1, 0);
    sigaction(SIGBUS, NULL, &lost_page_handler);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damage_to_any_byte_is_seen),
        cmocka_unit_test(threads_find_the_same_symbols_even_if_the_mapped_entry_is_cut),
        cmocka_unit_test(buckets_change_no_answer),
        cmocka_unit_test(sections_that_are_cut_while_mapped_give_no_frames),
    };
    return cmocka_run_group_tests(tests, build_program, remove_directory);
}
