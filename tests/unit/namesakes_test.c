/* Functions that were recorded with a name and an address alone, as version 0.1.0 did. */
#include "elf/symbol_name.h"
#include "report/diff_match.h"
#include "unit.h"

struct run {
    struct profile profile;
    struct names *names;
};

/* Frame N is in a function called helper that starts at the Nth of @p starts, which end in 0. */
static void run_init(struct run *run, const char *build_id, const uint64_t *starts)
{
    struct profile *profile = &run->profile;
    profile_init(profile);
    struct module module = {.path = profile_intern(profile, "/absent/app"), .kind = BINARY_FILE};
    module.build_id = profile_intern(profile, build_id);
    for (; *starts; starts++) {
        struct function function = {.start = *starts,
                                    .module = row_set_intern(&profile->modules, module),
                                    .symbol = profile_intern(profile, "helper")};
        struct frame frame = {.function = row_set_intern(&profile->functions, function)};
        (void)row_set_intern(&profile->frames, frame);
    }
    run->names = names_create(profile, &(struct name_settings){.no_download = true});
}

static void run_deinit(struct run *run)
{
    names_destroy(run->names);
    profile_deinit(&run->profile);
}

static routine_id routine_of(const struct run *run, frame_id frame)
{
    return names_of(run->names, frame)->items[0].routine;
}

TEST(addresses_tell_them_apart)
{
    SCOPED(run) struct run two, one;
    run_init(&two, "aa", (uint64_t[]){0x1130, 0x1190, 0});
    run_init(&one, "aa", (uint64_t[]){0x1130, 0});
    assert_string_equal(names_label(two.names, routine_of(&two, 1)), "helper (0x1130)");
    assert_string_equal(names_label(two.names, routine_of(&two, 2)), "helper (0x1190)");
    assert_string_equal(names_label(one.names, routine_of(&one, 1)), "helper");
}

/* @p expected has the names of all frames of both runs. */
static void assert_paired(const uint64_t *before, const char *build_id, const uint64_t *after,
                          const char *expected)
{
    SCOPED(run) struct run old, new;
    run_init(&old, "aa", before);
    run_init(&new, build_id, after);
    SCOPED(diff_builds) struct diff_builds builds = {0};
    diff_builds_add(&builds, &old.profile, old.names);
    diff_builds_add(&builds, &new.profile, new.names);
    SCOPED(buffer) struct buffer text = {0};
    for (struct run *run = &old; run; run = run == &old ? &new : NULL) {
        for (frame_id frame = 1; frame < run->profile.frames.count; frame++) {
            diff_put_name(&builds,
                          &(struct call_paths){.profile = &run->profile, .names = run->names},
                          (struct path_step){.value = routine_of(run, frame)}, &text);
            buffer_put_text(&text, ";");
        }
    }
    assert_string_equal(buffer_text(&text), expected);
}

TEST(diff_pairs_them_by_order_where_that_is_sure)
{
    const uint64_t before[] = {0x10, 0x20, 0};
    assert_paired(before, "aa", (uint64_t[]){0x20, 0},
                  "helper (0x10);helper (0x20);helper (0x20);");
    assert_paired(before, "bb", (uint64_t[]){0x48, 0x38, 0},
                  "helper (0x38);helper (0x48);helper (0x48);helper (0x38);");
    assert_paired(before, "bb", (uint64_t[]){0x38, 0}, "helper;helper;helper;");
    assert_paired(before, "bb", (uint64_t[]){0x20, 0x30, 0}, "helper;helper;helper;helper;");
}

TEST(a_stem_is_without_what_compilers_add)
{
    static const char *const names[][2] = {
        {"f.part.0.lto_priv.1", "f"},         {"f.cold", "f"},
        {"_ZL1fv.llvm.42", "_ZL1fv"},         {".omp_outlined..2", ".omp_outlined."},
        {"main.func1.2", "main.func1.2"},     {"cache.cold.Load", "cache.cold.Load"},
        {"main._omp_fn.0", "main._omp_fn.0"}, {"", ""}};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        assert_int_equal(symbol_stem_length(names[i][0]), strlen(names[i][1]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_tell_them_apart),
        cmocka_unit_test(diff_pairs_them_by_order_where_that_is_sure),
        cmocka_unit_test(a_stem_is_without_what_compilers_add),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
