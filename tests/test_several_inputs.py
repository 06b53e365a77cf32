"""Several inputs tell alike of each module, and no sample counts twice."""

import os
import shutil
import subprocess
from pathlib import Path

import perf_files as perf
import pytest
from support import (PROGRAMS, SONDE, TIMEOUT, compile_program, need, read_samples, run, sonde,
                     sonde_json)

SOURCE = '''#include "spin.h"
#include <stdlib.h>
static inline void mix(double seconds) { spin_here(seconds); }
static KEPT void parse(double seconds) { mix(seconds); STAY(); }
static KEPT void emit(double seconds) { spin_here(seconds); }
int main(int count, char **words)
{
    for (int i = 0; i < 10; i++) {
        parse(atof(words[count - 1]) / 20);
        emit(atof(words[count - 1]) / 21);
    }
    return 0;
}
%s
'''


def build(path, *flags, is_new=False):
    Path(path).parent.mkdir(exist_ok=True)
    Path("a.c").write_text(SOURCE % ("int added(int n) { return n * n; }" * is_new))
    return compile_program(path, os.path.abspath("a.c"), f"-I{PROGRAMS}", *flags)


def record(program, output):
    sonde("record", "-e", "cpu-clock:u", "-F", 4000, "-o", output, "--", program, 0.05)


def symbols(*words):
    return {row["symbol"] for row in sonde_json(*words)["rows"]}


def assert_same_shares(*options):
    rows = sonde_json("diff", "before", "after", "--children", *options)["rows"]
    assert max(abs(row["change"]) for row in rows) < 25, rows
    return {row["symbol"] for row in rows}


@pytest.mark.parametrize("flag", ["-Wl,--build-id", "-Wl,--build-id=none"])
@pytest.mark.parametrize("old", ["app", "old/app", "app-1.0"])
def test_inlined_frames_that_one_build_alone_has_are_left_out(flag, old):
    record(build(old, "-g", flag), "before")
    kept = Path("kept" + os.path.abspath(old))
    kept.parent.mkdir(parents=True)
    os.rename(old, kept)
    record(build("app", "-g", flag, is_new=True), "after")

    assert "mix" in symbols("report", "after")
    assert "mix" not in assert_same_shares() | symbols("report", "before", "after")
    assert "mix" not in symbols("report", "after", "before", "-S", "parse")
    assert "mix" not in sonde("export", "-f", "folded", "before", "after").stdout
    assert not any(frame["line"] for sample in read_samples("after", "before")
                   for frame in sample["frames"] if frame["symbol"] == "parse")
    said = sonde("diff", "--before", "before", "--before", "before", "--after", "after").stderr
    assert said.count("inlined frames and lines") == 1 and said.count("mismatch") <= 1
    assert sonde_json("annotate", "-i", "before", "-i", "after", "parse")["functions"][0]["lines"]

    assert "mix" in assert_same_shares("--symfs", "kept")
    assert "left out" not in sonde("report", "before", "after", "--symfs", "kept").stderr


@pytest.mark.parametrize("old_flags", [["-g0"], ["-g", "-gsplit-dwarf"]])
def test_debug_information_that_one_build_lacks_is_left_out(old_flags):
    record(build("old/app", *old_flags), "before")
    for split in Path("old").glob("*.dwo"):
        split.unlink()
    record(build("app", "-g", is_new=True), "after")
    assert "mix" not in assert_same_shares()


@pytest.mark.parametrize("old", ["app", "app-1.0"])
def test_names_that_one_build_alone_has_are_left_out(old):
    record(build(old, "-s", "-rdynamic"), "before")
    record(build("app", "-g", "-rdynamic", is_new=True), "after")
    found = assert_same_shares()
    assert "main" in found and not any("parse" in name for name in found)
    assert "unexported names" in sonde("diff", "before", "after").stderr


def test_a_debug_file_that_is_gone_leaves_no_names_on_one_side():
    program = build("app", "-g", "-Wl,--build-id")
    run("objcopy", "--only-keep-debug", "app", "app.debug")
    run("strip", "app")
    record(program, "before")
    os.remove("app.debug")
    record(program, "after")
    assert any("emit" in (name or "") for name in symbols("report", "before"))
    assert not any("emit" in name for name in assert_same_shares())


def test_a_perf_data_whose_binary_is_gone_leaves_no_names_on_the_other_side():
    for output in "before", "after":
        perf.perf_record(output, "-e", "cpu-clock:u", "-N", build("app", is_new=output == "after"),
                         "0.2")
    assert "[app]" in assert_same_shares()


def test_another_program_costs_no_names():
    record(build("app", "-g"), "before")
    sonde("record", "-o", "after", "--", compile_program("other", "hot_spot.c", "-s"), 100)
    assert "mix" in symbols("report", "before", "after")


@pytest.fixture
def busy():
    with subprocess.Popen([build("app"), str(TIMEOUT)]) as child:
        yield child.pid
        child.kill()


def count(*inputs):
    return sonde_json("info", *inputs)["samples"]


def record_within(outer, inner):
    """The second command runs from start to end while the first, a Sonde, records."""
    with subprocess.Popen([SONDE, "record", "-q", "-o", "outer", *map(str, outer)]) as recorder:
        try:
            while not Path("outer").exists() or not run(SONDE, "script", "outer",
                                                        status=None).stdout:
                assert recorder.poll() is None
            inner()
            seen = count("outer")
            while count("outer") == seen:
                assert recorder.poll() is None
        finally:
            recorder.terminate()


@pytest.mark.parametrize("tool", ["sonde", "perf", "perf -k realtime"])
def test_a_thread_that_two_recorders_watched_counts_once(busy, tool):
    def inner():
        if tool == "sonde":
            sonde("record", "-o", "inner", "-e", "cpu-clock:u", "-p", busy, "--duration", 0.4)
        else:
            need("perf")
            perf.perf_record("inner", *tool.split()[1:], "-e", "cpu-clock:u", "-p", str(busy),
                             "sleep", "0.4")

    record_within(["-e", "cpu-clock:u", "-p", busy], inner)
    assert count("inner") and count("outer", "inner") == count("outer")
    assert "left out" in sonde("report", "outer", "inner").stderr
    times = [sample["time_ns"] for sample in read_samples("inner")]
    if tool == "sonde":
        outside = [sample for sample in read_samples("outer")
                   if not times[0] <= sample["time_ns"] <= times[-1]]
        assert count("inner", "outer") == len(times) + len(outside)
        Path("joined").write_bytes(Path("outer").read_bytes() + Path("inner").read_bytes())
        assert count("joined") == count("outer")


def test_other_events_and_other_times_add_up(busy):
    record_within(["-e", "cpu-clock:u", "-p", busy], lambda: sonde(
        "record", "-o", "inner", "-e", "task-clock:u", "-p", busy, "--duration", 0.3))
    sonde("record", "-o", "later", "-e", "cpu-clock:u", "-p", busy, "--duration", 0.3)
    assert count("later", "outer", "inner") == sum(map(count, ["later", "outer", "inner"]))


def test_a_copy_adds_nothing_but_folded_stacks_do():
    record(build("app"), "before")
    shutil.copy("before", "after")
    assert count("before", "before") == count("before", "after") == count("before")
    compared = sonde_json("diff", "before", "before")
    assert compared["before"]["samples"] == compared["after"]["samples"] == count("before")
    Path("folded").write_text("main;work 7\n")
    assert count("folded", "folded") == 14


def write_perf(path, host, start=0x7f0000000000):
    """A process with one library, as on any boot of a machine that starts the same programs."""
    records = [perf.mmap(1, "/lib/absent.so", start),
               *(perf.sample(time, start + 8) for time in range(2, 12))]
    Path(path).write_bytes(perf.file_mode(records, features={3: perf.string(host)}))


def test_other_hosts_and_other_boots_add_up():
    write_perf("first", "alpha")
    write_perf("other_host", "beta")
    write_perf("other_boot", "alpha", start=0x7f1234560000)
    assert count("first", "other_host", "other_boot") == 30
    assert count("first", "other_host", "first") == 20
