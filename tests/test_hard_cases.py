"""The hard cases of docs/testing.md that no other file has."""

import errno
import os
import re
from pathlib import Path

import pytest

import made_up
import perf_files as perf
from attaching import EVERY_FAULT, finish, launched
from configs import fault, wait_for
from recording import assert_stacks, callers, record, with_leaf
from support import ROOT, SONDE, compile_program, read_samples, run, sonde, sonde_json

FAST = ["-F", "4000"]
OWN = {"leaf", "inner_handler", "handler", "interrupted", "main"}


def own_callers(sample):
    return [name for name in callers(sample) if name in OWN]


def test_the_page_names_only_tests_that_exist():
    rows = re.findall(r"`(\w+)::(\w+)`", (ROOT / "docs" / "testing.md").read_text())
    assert len(rows) > 40
    for file, name in rows:
        path = f"unit/{file}.c" if file.endswith("_test") else f"test_{file}.py"
        text = (ROOT / "tests" / path).read_text()
        assert re.search(rf"(def test_|TEST\(){name}[()]", text), name


def test_an_object_without_tables_among_others_is_unwound():
    bare = compile_program("bare.o", "-c", "plugin.c", "-Dmain=unused", "-DNAME=in_bare",
                           "-fno-asynchronous-unwind-tables")
    Path("main.c").write_text("void plugin_entry(void *); int main(void) { plugin_entry(0); }")
    program = compile_program("app", Path("main.c").absolute(), bare)
    sonde("record", *FAST, "--", program)
    for sample in with_leaf(read_samples("sonde.data"), "in_bare"):
        assert callers(sample)[:3] == ["in_bare", "plugin_entry", "main"]
        assert sample["stop"] == "root"


def test_code_that_hides_its_caller_is_blamed():
    program = compile_program("app", "costs.c")
    summary = sonde("record", *FAST, "--", program, "assembly").stderr
    for sample in with_leaf(read_samples("sonde.data"), "by_hand"):
        assert callers(sample) == ["by_hand"] and sample["stop"] == "no_unwind_info"
    for text in summary, sonde("info").stdout, sonde("report").stdout:
        assert re.search(r"[\d.]+% of stacks are complete", text)
        assert f"no_unwind_info in {program}" in text and "-fasynchronous-unwind-tables" in text


@pytest.mark.parametrize("index", ["absent", "zeros"])
def test_tables_without_a_usable_index(index):
    flags = ["-Wl,--no-eh-frame-hdr"] if index == "absent" else []
    program = compile_program("app", "plugin.c", *flags)
    sections = run("readelf", "-SW", program).stdout
    header = re.search(r"\.eh_frame_hdr +\w+ +\w+ (\w+) (\w+)", sections)
    assert bool(header) == (index == "zeros")
    if header:
        with open(program, "r+b") as file:
            file.seek(int(header[1], 16))
            file.write(bytes(int(header[2], 16)))
    assert_stacks(with_leaf(record(program, options=FAST), "in_plugin"),
                  ["in_plugin", "plugin_entry", "main"])


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_handlers_of_timers(compiler):
    """musl has no tables at all: not for the return from a handler, nor for what calls `main`."""
    program = compile_program("alarms", "alarms.c", compiler=compiler)
    plain = ["handler", "interrupted", "main"]
    for how, chain in ("plain", plain), ("nested", ["inner_handler", "interrupted", *plain]):
        for sample in with_leaf(record(program, how, options=FAST), "leaf"):
            assert own_callers(sample) == ["leaf", *chain]
            assert sample["stop"] == "root"
    for sample in with_leaf(record(program, "elsewhere", options=FAST), "leaf"):
        assert own_callers(sample)[:2] == ["leaf", "handler"] and "main" not in callers(sample)
        assert sample["stop"] == "stack_switch"


def test_a_sample_takes_tens_of_bytes(scenes):
    sonde("record", "--", "sh", "-c", 'for n in 1 2 3 4; do "$0" deep 40 & done; wait', scenes)
    assert os.path.getsize("sonde.data") < 100 * sonde_json("info")["samples"]


def test_inlined_frames_need_no_other_program():
    sonde("record", *FAST, "--", compile_program("app", "inlined.c", "-g"), "0.03")
    folded = sonde("export", "-f", "folded", env={**os.environ, "PATH": "/nowhere"}).stdout
    assert ";hidden;middle;innermost " in folded


@pytest.mark.parametrize("identity", ["sha1", "none"])
def test_another_binary_bound_over_the_path(identity):
    if run("unshare", "-Urm", "true", status=None).returncode:
        pytest.skip("user namespaces are not allowed here")
    for name in "outside", "inside":
        compile_program(name, "batches.c", f"-Dtouch={name}", f"-Wl,--build-id={identity}")
    with launched(SONDE, "record", *EVERY_FAULT, "unshare", "-Urm", "sh", "-c",
                  "mount --bind inside outside && exec ./outside") as child:
        fault(child, 20)
        wait_for(lambda: str(Path("outside").absolute()) in sonde("script").stdout)
        finish(child)
    assert_stacks(with_leaf(read_samples("sonde.data"), "inside", least=20), ["inside", "main"])


@pytest.mark.parametrize("code", [errno.EPERM, errno.EACCES, errno.ENOSYS])
def test_a_filter_is_named_and_the_recording_goes_ahead(scenes, code):
    denied = compile_program("denied", ROOT / "bench/without_perf_events.c")
    done = run(denied, SONDE, "record", "--", scenes, "chain", "0.1",
               env={**os.environ, "DENIED_WITH_ERRNO": str(code)})
    assert "seccomp" in done.stderr and "paranoid" not in done.stderr
    assert "main" in callers(with_leaf(read_samples("sonde.data"), "leaf", least=3)[0])


def test_an_empty_first_event_hides_no_other():
    Path("two").write_bytes(perf.file_mode(
        [perf.comm(1, "app"), *(perf.sample(2 + n, 0x1000, event=perf.EVENT_ID + 1)
                                for n in range(5))], [perf.attr(), perf.attr(config=2)]))
    assert [event["samples"] for event in sonde_json("info", "two")["events"]] == [0, 5]
    assert [row["self"] for row in sonde_json("report", "two")["rows"]] == [5]
    assert sonde("export", "-f", "folded", "two").stdout.endswith(" 5\n")


def test_kinds_of_core_are_merged_and_can_be_split():
    made_up.write("sonde.data", made_up.mixed({"main;work": 3}, event="cpu_atom/cycles/")
                  + made_up.mixed({"main;work": 7}, event="cpu_core/cycles/"))

    def work(*options):
        return [row["self"] for row in sonde_json("report", *options)["rows"]
                if row["symbol"] == "work"]

    assert work() == [10] and work("-e", "cpu_atom/cycles/") == [3]
    assert sonde("export", "-f", "folded").stdout == "app;main;work 10\n"
    assert [event["samples"] for event in sonde_json("info")["events"]] == [3, 7]
