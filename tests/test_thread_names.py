"""A thread's name can be any bytes, or none, and can change. No output loses a sample to it."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import export_readers
import made_up
import pytest

from support import SONDE, TIMEOUT, compile_program, read_samples, sonde, sonde_json

NAMES = [b"plain", b"", b"#1 worker", b"// two", b" ", b" lead", b"trail ", b"\\#", b"\\back",
         b"a;b", b"line\nbreak", b"end\n", b"tab\t1", b"\xff\xfe", b"\xef\xbb\xbfmark", b"[cut]",
         b"[too_deep]", b"12", b"a,b", b"*", b") S 1 (", "\u00e9t\u00e9".encode()]
ARGUMENTS = [os.fsdecode(name) for name in NAMES]
EXPECTED = {name.decode(errors="replace") or None: turn for turn, name in enumerate(NAMES, 1)}
TOTAL = sum(EXPECTED.values())


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Options that read the faults in touch() alone."""
    directory = tmp_path_factory.mktemp("names")
    program = compile_program(directory / "renames", "renames.c")
    sonde("record", "-o", directory / "in", "-e", "page-faults:u", "-c", 1, "--call-graph",
          "dwarf,1024", "-m", "2M", program, *ARGUMENTS)
    return [directory / "in", "--symbol", "touch*"]


def comms(*inputs):
    return Counter(sample["comm"] for sample in read_samples(*inputs))


def test_each_name_has_its_samples(recorded):
    assert comms(*recorded) == EXPECTED
    rows = sonde_json("report", "--sort", "comm", *recorded)["rows"]
    assert {row.get("comm"): row["self"] for row in rows} == EXPECTED
    assert sonde("script", *recorded).stdout.count(" page-faults:u: \n") == TOTAL


def test_a_filter_finds_each_name(recorded):
    for turn, name in enumerate(ARGUMENTS, 1):
        found = sonde_json("info", "--comm", name, *recorded)["samples"]
        assert found == (TOTAL if name == "*" else turn), name


def test_perf_data_reads_back(recorded):
    sonde("export", "-f", "perf", "-o", "out", *recorded)
    assert comms("out") == {name and re.sub("[\n\t]", "\ufffd", name): count
                            for name, count in EXPECTED.items()}


@pytest.mark.parametrize("name", ["firefox", "speedscope", "perfetto"])
def test_timelines_keep_all_samples(recorded, name):
    sonde("export", "-f", name, "-o", "out", *recorded)
    assert sum(getattr(export_readers, f"{name}_stacks")("out").values()) == TOTAL


def refold(*inputs):
    sonde("export", "-f", "folded", "-o", "out", *inputs)
    again = sonde("export", "-f", "folded", "out")
    assert sorted(again.stdout.splitlines()) == sorted(Path("out").read_text().splitlines())
    assert not again.stderr
    return sonde_json("info", "out")


@pytest.mark.parametrize("root", ["comm", "thread"])
def test_folded_stacks_read_back(recorded, root):
    assert refold(*recorded, "--root", root)["stops"] == {"unknown": TOTAL}


@pytest.mark.parametrize("frames", [[], ["main"]])
def test_folded_stacks_with_markers_give_the_names_back(frames):
    names = ["#1", " a", "a ", "a", "[cut]", "\\#1", "\\a", "", "[unknown]", "a;b", "a:b", ";",
             "a\\x3bb", "\\x3b", "\\;", "x3b", "\\x5c;", "\\x5c#"]
    made_up.write("in", [*(made_up.sample(0, frames, comm=name) for name in names),
                         made_up.sample(1, ["f"], comm="[too_deep]", stop="copy_ended")])
    assert refold("in")["stops"] == {"unknown": len(names), "copy_ended": 1}
    assert comms("out") == Counter([*(name or None for name in names), "[too_deep]"])


@pytest.mark.parametrize("name", ["", "end\n", " a\nb "])
def test_a_name_from_before_the_attach(name):
    script = ("import os, sys; os.write(os.open('/proc/self/comm', os.O_WRONLY), "
              "sys.argv[1].encode() + bytes(1)); print(flush=True); input(); b'x' * 2**20")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-S", "-c", script, name], **pipes) as target:
        target.stdout.readline()
        with subprocess.Popen([SONDE, "record", "-q", "--ready-fd", "1", "-e", "page-faults:u",
                               "-c", "1", "--call-graph", "none", "-p", str(target.pid)],
                              **pipes) as recorder:
            recorder.stdout.readline()
            target.communicate(b"\n", TIMEOUT)
    assert set(comms("sonde.data")) == {name or None}
