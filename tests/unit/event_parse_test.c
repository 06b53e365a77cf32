#include "base/file.h"
#include "perf/event.h"
#include "unit.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

static char root[] = "/tmp/sonde-events-XXXXXX";

/* Three machines, and one tracefs. */
static const char *const files[][2] = {
    {"plain/cpu/type", "4"},
    {"plain/cpu/format/event", "config:0-7,32-35"},
    {"plain/cpu/format/umask", "config:8-15"},
    {"plain/cpu/format/edge", "config:18"},
    {"plain/cpu/format/inv", "config:23"},
    {"plain/cpu/format/ldlat", "config1:0-15"},
    {"plain/cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"},
    {"plain/cpu/events/open", "event=0x1,umask=?"},
    {"plain/power/type", "20"},
    {"plain/power/cpumask", "0,8"},
    {"plain/power/format/event", "config:0-7"},
    {"plain/power/events/energy-pkg", "event=0x02"},
    {"plain/power/events/energy-pkg.scale", "2.5e-1"},
    {"plain/power/events/energy-pkg.unit", "Joules"},
    {"plain/uncore_imc_0/type", "21"},
    {"plain/uncore_imc_1/type", "22"},
    {"hybrid/cpu_core/type", "4"},
    {"hybrid/cpu_core/cpus", "0-3"},
    {"hybrid/cpu_core/format/event", "config:0-7"},
    {"hybrid/cpu_core/events/slots", "event=0x4"},
    {"hybrid/cpu_atom/type", "10"},
    {"hybrid/cpu_atom/cpus", "4-5,7"},
    {"hybrid/cpu_atom/format/event", "config:0-7"},
    {"arm/armv8_pmuv3/type", "8"},
    {"arm/armv8_pmuv3/cpus", "0-1"},
    {"arm/armv8_pmuv3/format/event", "config:0-15"},
    {"arm/armv8_pmuv3/events/inst_retired", "event=0x0008"},
    {"tracing/events/sched/sched_switch/id", "300"},
    {"tracing/events/sched/sched_wakeup/id", "301"},
    {"tracing/events/power/cpu_idle/id", "400"},
};

static int make_files(void **state __attribute__((unused)))
{
    assert_non_null(mkdtemp(root));
    assert_int_equal(chdir(root), 0);
    for (size_t i = 0; i < ARRAY_COUNT(files); i++) {
        for (const char *slash = files[i][0]; (slash = strchr(slash, '/')); slash++) {
            OWNED_MEMORY char *directory = strndup(files[i][0], slash - files[i][0]);
            mkdir(directory, 0700);
        }
        FILE *file = fopen(files[i][0], "w");
        assert_non_null(file);
        fprintf(file, "%s\n", files[i][1]);
        fclose(file);
    }
    return 0;
}

static int remove_entry(const char *path, const struct stat *status __attribute__((unused)),
                        int kind __attribute__((unused)), struct FTW *walk __attribute__((unused)))
{
    return remove(path);
}

static int remove_files(void **state __attribute__((unused)))
{
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static struct error *parse(struct event_list *list, const char *machine, const char *text)
{
    return event_list_parse_from(list, text,
                                 &(struct event_sources){.pmus = machine, .tracefs = "tracing"});
}

/* Each event as NAME=TYPE:CONFIG, with @CPUS in hexadecimal, and a + before a follower. */
static void assert_events(const char *machine, const char *text, const char *expected)
{
    SCOPED(event_list) struct event_list list = {0};
    assert_ok(parse(&list, machine, text));
    SCOPED(buffer) struct buffer shown = {0};
    vector_each (event, &list) {
        buffer_put_format(&shown, "%s%s%s=%u:%llx", shown.count ? " " : "",
                          event->is_follower ? "+" : "", event->name, event->attr.type,
                          (unsigned long long)event->attr.config);
        if (event->cpus)
            buffer_put_format(&shown, "@%x", (unsigned)event->cpus->bits[0]);
    }
    assert_string_equal(buffer_text(&shown), expected);
}

TEST(generic_names)
{
    assert_events("plain", "cycles,cpu-cycles, branch-misses,cs,r1a8",
                  "cycles=0:0 cpu-cycles=0:0 branch-misses=0:5 cs=1:3 r1a8=4:1a8");
    assert_events("plain", "L1-dcache-load-misses,LLC-stores,dtlb-miss,branch-loads",
                  "L1-dcache-load-misses=3:10000 LLC-stores=3:102 dtlb-miss=3:10003 "
                  "branch-loads=3:5");
    assert_events("arm", "cycles,raw-inst-retired,cpu/event=0x11/",
                  "cycles=0:0 raw-inst-retired=8:8 armv8_pmuv3/event=0x11/=8:11");
}

TEST(terms_fill_the_bits_of_their_formats)
{
    assert_events("plain", "cpu/event=0x1c2,umask=3,inv/u,cs",
                  "cpu/event=0x1c2,umask=3,inv/u=4:1008003c2 cs=1:3");
    assert_events("plain", "cpu/inv,edge,name=mine/,cpu/r3c/,cpu/open,umask=2/",
                  "mine=4:840000 cpu/r3c/=4:3c cpu/open,umask=2/=4:201");
    assert_events("plain", "uncore_imc/config=5/",
                  "uncore_imc_0/config=5/=21:5 uncore_imc_1/config=5/=22:5");
}

TEST(aliases_carry_terms_units_and_cpus)
{
    SCOPED(event_list) struct event_list list = {0};
    assert_ok(parse(&list, "plain", "mem-loads,cpu/ldlat=30,mem-loads/,power/energy-pkg/"));
    assert_int_equal(list.items[0].attr.config, 0x1cd);
    assert_int_equal(list.items[0].attr.config1, 3);
    assert_int_equal(list.items[1].attr.config1, 30);
    assert_true(list.items[2].scale == 0.25 && list.items[2].is_whole_cpus);
    assert_string_equal(list.items[2].unit, "Joules");
    assert_int_equal(list.items[2].cpus->bits[0], 0x101);
}

TEST(tracepoints)
{
    assert_events("plain", "sched:sched_switch,sched/sched_wakeup:k",
                  "sched:sched_switch=2:12c sched:sched_wakeup:k=2:12d");
    assert_events("plain", "sched:*", "sched:sched_switch=2:12c sched:sched_wakeup=2:12d");
    assert_events("plain", "power/cpu_idle,power/energy-pkg/",
                  "power:cpu_idle=2:190 power/energy-pkg/=20:2@101");
}

TEST(modifiers_and_groups)
{
    assert_events("plain", "{cycles:p,cs}:u,{faults},r1",
                  "cycles:pu=0:0 +cs:u=1:3 faults=1:2 r1=4:1");
    SCOPED(event_list) struct event_list list = {0};
    assert_ok(parse(&list, "plain", "cs:u,cs:k,cycles:pp,{cs:k,cs}:uD,cs/period=7/"));
    const struct event_spec *event = list.items;
    assert_true(!event[0].attr.exclude_user && event[0].attr.exclude_kernel);
    assert_true(event[1].attr.exclude_user && !event[1].attr.exclude_kernel);
    assert_true(event[2].attr.precise_ip == 2 && !event[2].has_modifiers);
    assert_true(!event[3].attr.exclude_user && !event[3].attr.exclude_kernel);
    assert_true(event[3].attr.pinned && !event[4].attr.pinned);
    assert_true(event[5].attr.sample_period == 7 && !event[5].attr.freq);
}

TEST(hybrid_cpus_get_an_event_for_each_pmu)
{
    assert_events("hybrid", "cycles:u,cs",
                  "cpu_atom/cycles/u=0:a00000000@b0 cpu_core/cycles/u=0:400000000@f cs=1:3");
    assert_events("hybrid", "r3c,slots", "cpu_atom/r3c/=10:3c@b0 cpu_core/r3c/=4:3c@f slots=4:4@f");
    assert_events("hybrid", "cpu_atom/instructions/", "cpu_atom/instructions/=0:a00000001@b0");
    assert_events("hybrid", "{cycles,cs,slots}",
                  "cpu_atom/cycles/=0:a00000000@b0 +cpu_atom/cs/=1:3@b0 "
                  "cpu_core/cycles/=0:400000000@f +cpu_core/cs/=1:3@f +slots=4:4@f");
}

TEST(mistakes_are_named_and_add_nothing)
{
    static const char *const cases[][2] = {
        {"", "name is missing"},
        {"cs,", "name is missing"},
        {"{}", "name is missing"},
        {"{cs,{cs}}", "name is missing"},
        {"cs,cycels:u", "unknown event 'cycels'"},
        {"L1-dcache-", "unknown event"},
        {"r11111111111111111", "unknown event"},
        {"cycles:x", "modifiers"},
        {"cycles:", "must follow"},
        {"cycles:pppp", "up to ppp"},
        {"{cs,faults", "closing brace"},
        {"cs}", "comma is missing"},
        {"cpu/event=1", "closing slash"},
        {"cpu/event=0x1000/", "at most 0xfff"},
        {"cpu/event=x/", "needs a number"},
        {"cpu/evnt=1/", "none of edge, event, inv, ldlat, umask, config"},
        {"cpu/open/", "needs a value for the term 'umask'"},
        {"gpu/event=1/", "no PMU called 'gpu'"},
        {"sched:nothing", "unknown tracepoint 'sched:nothing'"},
        {"sched:sched_swich", "did you mean 'sched:sched_switch'?"},
        {"shed:sched_wakeup", "did you mean 'sched:sched_wakeup'?"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct event_list list = {0};
        assert_fails_with(parse(&list, "plain", cases[i][0]), cases[i][1]);
        assert_int_equal(list.count, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generic_names),
        cmocka_unit_test(terms_fill_the_bits_of_their_formats),
        cmocka_unit_test(aliases_carry_terms_units_and_cpus),
        cmocka_unit_test(tracepoints),
        cmocka_unit_test(modifiers_and_groups),
        cmocka_unit_test(hybrid_cpus_get_an_event_for_each_pmu),
        cmocka_unit_test(mistakes_are_named_and_add_nothing),
    };
    return cmocka_run_group_tests(tests, make_files, remove_files);
}
