"""Functions of one name stay apart in every reader, and one function stays one."""

import json
import os
from collections import Counter
from pathlib import Path

import export_readers
import pytest
from namesakes import HELPER, INLINED, MAIN, build, build_helpers, totals
from support import PROGRAMS, compile_program, read_samples, run, sonde, sonde_json

LONG, SHORT = 0.06, 0.01
FAST = ["-F", "5000"]


def record(*arguments, output="sonde.data"):
    sonde("record", "-e", "cpu-clock:u", *FAST, "-o", output, "--", "./app", *arguments)


def by_caller():
    """The samples under each caller, which are those of its helper."""
    return totals("a")[None], totals("b")[None]


def changes(symbol, *options):
    rows = sonde_json("diff", "before", "after", "--children", *options)["rows"]
    return {row.get("qualifier"): round(row["change"] / 70)
            for row in rows if row["symbol"] == symbol}


@pytest.mark.parametrize("compiler, flags, kind", [
    ("gcc", "-g", "KEPT"), ("gcc", "-g0", "KEPT"), ("gcc", "-g", INLINED),
    ("gcc", "-gdwarf-4", INLINED), ("gcc", "-g -flto", INLINED), ("clang", "-g0", "KEPT"),
    ("clang", "-g", INLINED), ("clang", "-g0 -fuse-ld=lld", "KEPT")])
def test_static_functions_of_two_files_are_two_rows(compiler, flags, kind):
    build_helpers(*flags.split(), kind=kind, compiler=compiler)
    record(LONG, SHORT)
    found = totals("helper")
    assert list(found) == ["a.c", "b.c"] and found["a.c"] > 3 * found["b.c"] > 0
    assert list(totals("main")) == [None]


def test_every_reader_tells_them_apart():
    build_helpers("-g")
    record(LONG, SHORT)
    expected = {f"helper ({file})": count for file, count in totals("helper").items()}
    assert len(expected) == 2

    def helpers(stacks):
        return {label: sum(count for stack, count in stacks.items() if label in stack)
                for label in expected}

    for form in "pprof", "perfetto", "firefox", "speedscope":
        sonde("export", "-f", form, "-o", form)
        stacks = getattr(export_readers, f"{form}_stacks")(form)
        assert {name for stack in stacks for name in stack if "helper" in name} == set(expected)
        assert form == "speedscope" or helpers(stacks) == expected
    lines = [line.rsplit(" ", 1) for line in sonde("export", "-f", "folded").stdout.splitlines()]
    assert helpers({tuple(stack.split(";")): int(count) for stack, count in lines}) == expected
    for words in "report", "report --tree", "script", "export -f svg", "annotate helper":
        text = sonde(*words.split()).stdout
        assert all(label in text for label in expected), words
    assert expected == Counter(
        f"helper ({frame['qualifier']})" for sample in read_samples("sonde.data")
        for frame in sample["frames"] if frame["symbol"] == "helper")


def test_top_tells_them_apart():
    build_helpers()
    text = sonde("top", "--stdio", *FAST, "--", "./app", LONG, LONG).stdout
    assert "helper (a.c)" in text and "helper (b.c)" in text


def test_filters_take_the_name_or_the_label():
    build_helpers("-g")
    record(LONG, SHORT)
    both = totals("helper")
    assert totals("helper", "-S", "helper") == both
    assert totals("helper", "-S", "helper (b.c)") == {None: both["b.c"]}
    callers = sonde_json("report", "--callers", "helper (b.c)")["rows"]
    assert [row["symbol"] for row in callers[:2]] == ["helper", "b"]
    shown, = sonde_json("annotate", "helper (b.c)")["functions"]
    assert (shown["symbol"], shown["qualifier"]) == ("helper", "b.c")


@pytest.mark.parametrize("flag, labels", [("-g", ["x/util.c", "y/util.c"]),
                                          ("-g0", ["util.c #1", "util.c #2"])])
def test_files_of_one_name(flag, labels):
    build_helpers(flag, files=("x/util.c", "y/util.c"))
    record(LONG, SHORT, output="before")
    assert list(totals("helper", "before")) == labels
    assert totals("helper", "before", "-S", f"helper ({labels[1]})") == {
        None: totals("helper", "before")[labels[1]]}
    record(SHORT, LONG, output="after")
    assert changes("helper") == dict(zip(labels, (-1, 1)))


@pytest.mark.parametrize("flag", ["-g", "-g0"])
def test_files_of_one_name_in_another_link_order(flag):
    build_helpers(flag, files=("x/util.c", "y/util.c"))
    record(LONG, SHORT, output="before")
    os.mkdir("kept")
    os.rename("app", "kept/app")
    build_helpers(flag, files=("x/util.c", "y/util.c"), order=-1)
    record(LONG, SHORT, output="after")
    assert changes("helper") == {None: 0}
    assert list(totals("helper", "before", "after")) == [None]
    assert "such as helper, are one row" in sonde("diff", "before", "after").stderr
    assert changes("helper", "--symfs", "kept") == (
        {"x/util.c": 0, "y/util.c": 0} if flag == "-g" else {None: 0})


@pytest.mark.parametrize("flag", ["-g", "-g0"])
def test_diff_pairs_them_when_the_old_binary_is_gone(flag):
    build_helpers(flag)
    record(LONG, SHORT, output="before")
    build_helpers(flag, is_padded=True, order=-1)
    record(SHORT, LONG, output="after")
    assert changes("helper") == {"a.c": -1, "b.c": 1}
    assert set(totals("helper", "before", "after")) == {"a.c", "b.c"}
    os.remove("app")
    assert changes("helper") == {"a.c": -1, "b.c": 1}


def test_diff_pairs_inlined_ones_whose_lines_have_moved():
    build_helpers("-g", kind=INLINED)
    record(LONG, SHORT, output="before")
    os.mkdir("kept")
    os.rename("app", "kept/app")
    build_helpers("-g", kind=INLINED, is_padded=True)
    record(SHORT, LONG, output="after")
    assert changes("helper", "--symfs", "kept") == {"a.c": -1, "b.c": 1}
    assert set(totals("helper", "before", "after", "--symfs", "kept")) == {"a.c", "b.c"}


def test_diff_does_not_pair_two_that_were_each_sampled_on_one_side():
    for output, times in ("before", (LONG, 0)), ("after", (0, LONG)):
        build_helpers(is_padded=output == "after")
        record(*times, output=output)
    assert changes("helper") == {"a.c": -1, "b.c": 1}


def test_symbols_that_turn_up_later_tell_them_apart():
    build_helpers("-Wl,--build-id")
    os.mkdir("kept")
    run("cp", "app", "kept/app")
    run("strip", "app")
    record(LONG, SHORT)
    assert list(totals("helper", "--symfs", "kept")) == ["a.c", "b.c"]


OPENMP = '''#include "spin.h"
#include <stdio.h>
#include <stdlib.h>
void %s(double first, double second)
{
#pragma omp parallel num_threads(1)
    spin_here(first);
    %s
#pragma omp parallel num_threads(1)
    spin_here(second);
}
'''


@pytest.mark.parametrize("flag", ["-g", "-g0"])
def test_openmp_regions(flag):
    main = MAIN.replace("(double)", "(double, double)").replace("[1]))", "[1]), atof(words[2]))")
    main = main.replace("b(atof(words[2]))", f"b({SHORT}, {SHORT})")
    for output, between, times in [("before", "", (8 * SHORT, SHORT)),
                                   ("after", 'puts("x"); puts("y");', (SHORT, 8 * SHORT))]:
        build({"a.c": OPENMP % ("a", between), "b.c": OPENMP % ("b", ""), "main.c": main},
              flag, "-fopenmp", compiler="clang")
        record(*times, output=output)
    rows = [row for row in sonde_json("report", "after")["rows"]
            if "omp_outlined" in (row["symbol"] or "") and "_debug_" not in row["symbol"]]
    if not rows or not rows[0]["symbol"].startswith("."):
        pytest.skip("this clang names regions after their functions")
    assert len(rows) == 4
    assert changes(".omp_outlined.") == {"a.c #1": -1, "a.c #2": 1, "b.c #1": 0, "b.c #2": 0}


def test_diff_does_not_guess_which_region_was_added():
    main = "void a(double, double); int main(void) { a(0.06, 0.01); return 0; }"
    added = "\n#pragma omp parallel num_threads(1)\nspin_here(0.01);\n"
    for output, between in ("before", ""), ("after", added):
        build({"a.c": OPENMP % ("a", between), "main.c": main}, "-fopenmp", compiler="clang")
        record(output=output)
    if not totals(r"\.omp_outlined\.", "after"):
        pytest.skip("this clang names regions after their functions")
    assert changes(".omp_outlined.") == {None: 0}


def test_reach_report_lists_both():
    build_helpers("-g")
    record(SHORT, SHORT)
    modules = sonde_json("reach", "report", "sonde.data", "--functions")["modules"]
    assert sorted(Path(function["file"]).name for module in modules
                  for function in module["reached"] if function["symbol"] == "helper") == [
        "a.c", "b.c"]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("flag, kind", [("-g0", "KEPT"), ("-g", "KEPT"), ("-g", INLINED)])
def test_anonymous_namespaces(compiler, flag, kind):
    unit = HELPER.replace("static {kind} void helper(double seconds) {{ spin_here(seconds); }}",
                          "namespace {{ {kind} void helper(double s) {{ spin_here(s); }} }}")
    build({**{f"{name}.cc": unit.format(caller=name, kind=kind, padding="") for name in "ab"},
           "main.cc": MAIN}, flag, compiler=compiler)
    record(LONG, SHORT)
    assert list(totals(".*helper.*")) == ["a.cc", "b.cc"]


def test_inlined_lambdas_of_one_file():
    build({"a.cc": f'''#include "spin.h"
        int main() {{
            [&]() __attribute__((always_inline)) {{ spin_here({LONG}); }}();
            [&]() __attribute__((always_inline)) {{ spin_here({SHORT}); }}();
        }}'''}, "-g", compiler="g++")
    record()
    assert list(totals(r".*operator\(\).*")) == ["a.cc:3", "a.cc:4"]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("options", [[], ["--no-inline"]])
def test_a_headers_function_is_one_in_all_files(compiler, options):
    header = '#include "spin.h"\nstatic KEPT void helper(double seconds) { spin_here(seconds); }\n'
    unit = '#include "%s"\nvoid %s(double seconds) { helper(seconds); STAY(); }\n'
    build({"util.h": header, "a.c": unit % ("util.h", "a"), "x/b.c": unit % ("../util.h", "b"),
           "main.c": MAIN}, "-g", compiler=compiler)
    record(SHORT, SHORT)
    assert run("nm", "app").stdout.count(" helper") == 2
    assert list(totals("helper", *options)) == [None]


@pytest.mark.parametrize("compiler, file", [("gcc", "a.c"), ("g++", "a.cc"), ("clang++", "a.cc")])
def test_an_inlined_and_an_outlined_copy_are_one(compiler, file):
    build({file: f'''#include "spin.h"
        static {INLINED} void helper(double seconds) {{ spin_here(seconds); }}
        void (*volatile pointer)(double) = helper;
        int main(void) {{ helper({SHORT}); pointer({SHORT}); return 0; }}'''},
          "-g", compiler=compiler)
    record()
    assert {frame["inlined"] for sample in read_samples("sonde.data") for frame in sample["frames"]
            if "helper" in (frame["symbol"] or "")} == {True, False}
    assert list(totals("helper.*")) == [None]


@pytest.mark.parametrize("flag", ["-g", "-g0"])
def test_a_cold_part_belongs_to_its_function(flag):
    unit = '''#include "spin.h"
        __attribute__((cold, weak)) void rare(void) { STAY(); }
        volatile int %s_is_rare = 1;
        static KEPT void helper(double seconds) {
            spin_here(seconds);
            if (%s_is_rare) { rare(); spin_here(seconds); rare(); }
        }
        void %s(double seconds) { helper(seconds); STAY(); }'''
    build({"a.c": unit % ("a", "a", "a"), "b.c": unit % ("b", "b", "b"), "main.c": MAIN}, flag)
    record(2 * SHORT, SHORT)
    assert "helper.cold" in sonde("script").stdout
    assert totals("helper.*") == dict(zip(("a.c", "b.c"), by_caller()))
    assert sonde_json("info", "-S", "helper.cold")["samples"]


def test_diff_keeps_the_functions_of_two_libraries_apart():
    for name in "ab":
        Path(f"{name}.c").write_text(HELPER.format(caller=name, kind="KEPT", padding="")
                                     .replace("static ", '__attribute__((visibility("hidden"))) '))
        compile_program(f"lib{name}.so", os.path.abspath(f"{name}.c"), f"-I{PROGRAMS}", "-shared",
                        "-fPIC")
    build({"main.c": MAIN}, os.path.abspath("liba.so"), os.path.abspath("libb.so"))
    record(LONG, SHORT, output="before")
    record(SHORT, LONG, output="after")
    assert changes("helper") == {"liba.so": -1, "libb.so": 1}
    assert "qualifier" not in json.dumps(sonde_json("diff", "before", "after", "-d", "liba.so"))
