"""A recording of format version 1, which is never made again. Every later Sonde must read it so.

data/version-1/app.c.txt was recorded three times in a QEMU guest: with two events, with a group and
time off the CPU, and with a note. These are the segments of one file, as the end chunks and headers
between them were left out. app.debug has the program's debug information, and
expected.json.xz what the first release printed. Later ones may add keys.
"""

import json
import lzma
import shutil
import xml.etree.ElementTree as ElementTree
from collections import Counter
from pathlib import Path

import pytest

import export_readers as readers
from support import ROOT, read_samples, sonde, sonde_json, user_symbols

DATA = ROOT / "tests" / "data" / "version-1"
INPUT = ["-i", DATA / "recording.sonde"]
EXPECTED = json.loads(lzma.decompress((DATA / "expected.json.xz").read_bytes()))
CLOCK = ["--event", "cpu-clock", "--root", "none"]


def assert_holds(found, expected, where="$"):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, f"{where}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, pair in enumerate(zip(found, expected)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert found == expected, where


def expected_stacks():
    """Of cpu-clock, from the root, with the mark of a cut stack."""
    stacks = Counter()
    for sample in EXPECTED["script"]:
        mark = [] if sample["stop"] in ("root", "joined") else [f"[{sample['stop']}]"]
        if sample["event"] == "cpu-clock":
            stacks[(*mark, *(frame["symbol"] for frame in reversed(sample["frames"])))] += 1
    return stacks


def test_info():
    assert_holds(sonde_json("info", *INPUT), EXPECTED["info"])


def test_script():
    assert_holds(read_samples(INPUT[1]), EXPECTED["script"])


def test_it_says_what_the_program_did():
    samples = read_samples(INPUT[1])
    touches = Counter(sample["comm"] for sample in samples if sample["event"] == "page-faults:u"
                      and user_symbols(sample)[:2] == ["touch", "worker"])
    assert touches == {"first": 3, "second": 3, "child": 3}
    assert {"root", "joined", "copy_ended", "no_unwind_info"} <= {one["stop"] for one in samples}
    assert {"generated", "vfs_read"} <= {frame["symbol"] for sample in samples
                                         for frame in sample["frames"]}
    assert any(sample.get("counters") for sample in samples)


def test_report():
    assert_holds(sonde_json("report", *INPUT)["rows"], EXPECTED["report"]["rows"])


def test_debug_information_adds_inlined_frames_and_lines():
    Path("symfs/opt/example").mkdir(parents=True)
    shutil.copy(DATA / "app.debug", "symfs/opt/example/app.debug")
    samples = read_samples(INPUT[1], "--symfs", "symfs")
    assert_holds(samples, EXPECTED["script with debug information"])
    assert ("innermost", True, "/usr/src/example/app.c") in {
        (frame["symbol"], frame["inlined"], frame["file"]) for one in samples
        for frame in one["frames"]}


def folded_stacks(path):
    lines = (line.rsplit(" ", 1) for line in Path(path).read_text().splitlines())
    return {tuple(stack.split(";")): int(count) for stack, count in lines}


@pytest.mark.parametrize("name", ["folded", "pprof", "perfetto", "firefox", "speedscope"])
def test_exports(name):
    sonde("export", "-f", name, "-o", name, *INPUT, *CLOCK)
    read = folded_stacks if name == "folded" else getattr(readers, f"{name}_stacks")
    assert read(name) == expected_stacks()


def test_the_perf_export_has_the_mappings_and_losses():
    def places(samples):
        return [(sample["time_ns"], sample["tid"], sample["comm"],
                 [frame["module"] for frame in sample["frames"] if not frame["kernel"]])
                for sample in samples]

    sonde("export", "-f", "perf", "-o", "perf.data", *INPUT)
    assert places(read_samples("perf.data")) == places(EXPECTED["script"])
    assert sonde_json("info", "-i", "perf.data")["lost"] == EXPECTED["info"]["lost"] > 0


def test_the_flame_graph():
    text = "".join(ElementTree.fromstring(sonde("export", "-f", "svg", *INPUT, *CLOCK).stdout)
                   .itertext())
    assert f"{expected_stacks().total()} samples of cpu-clock" in text and "descend" in text
