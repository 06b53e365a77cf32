"""What the release of commit 681213e wrote. Every later Sonde must read it as that one did.

The files in data/version-1 are never made again. The recordings and dumps come from commands.txt,
run in a QEMU guest on app.c.txt, linked statically as `app` and dynamically as `dynamic`. app.debug
has the former's debug information. clickhouse.sql.xz has the tables after a push of events.sonde,
and daemon.jsonl what `sonde session` and the daemon said to each other. expected.json.xz is what
that release printed. Later ones may add keys.
"""

import json
import lzma
import shutil
import xml.etree.ElementTree as ElementTree
from collections import Counter
from itertools import dropwhile
from pathlib import Path

import pytest

import clickhouse
import export_readers as readers
from attaching import running
from support import ROOT, read_samples, sonde, sonde_json, user_symbols
from test_daemon import ask, daemon

DATA = ROOT / "tests" / "data" / "version-1"
INPUT = ["-i", DATA / "events.sonde"]
RECORDINGS = ["events.sonde", "group.sonde", "note.sonde"]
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
    """Of cpu-clock, from the root, with their markers."""
    stacks = Counter()
    for sample in EXPECTED["script"]["events.sonde"]:
        mark = {"root": [], "joined": ["[inferred callers]"]}.get(
            sample["stop"], ["[cut]", f"[{sample['stop']}]"])
        if sample["event"] == "cpu-clock":
            stacks[(*mark, *(frame["symbol"] for frame in reversed(sample["frames"])))] += 1
    return stacks


@pytest.mark.parametrize("name", RECORDINGS)
def test_info(name):
    assert_holds(sonde_json("info", DATA / name), EXPECTED["info"][name])


@pytest.mark.parametrize("name", RECORDINGS)
def test_script(name):
    assert_holds(read_samples(DATA / name), EXPECTED["script"][name])


def test_it_says_what_the_program_did():
    samples = read_samples(INPUT[1])
    touches = Counter(sample["comm"] for sample in samples if sample["event"] == "page-faults:u"
                      and user_symbols(sample)[:2] == ["touch", "worker"])
    assert touches == {"first": 3, "second": 3, "child": 3}
    assert {"root", "joined", "copy_ended", "no_unwind_info"} <= {one["stop"] for one in samples}
    assert {"generated", "vfs_read"} <= {frame["symbol"] for sample in samples
                                         for frame in sample["frames"]}
    group = read_samples(DATA / "group.sonde")
    assert any(sample.get("counters") for sample in group)
    assert any(sample["event"] == "off-cpu" for sample in group)


@pytest.mark.parametrize("command", ["report", "info"])
def test_joined_stacks_are_said_to_be_inferred(command):
    assert "joined to inferred callers" in sonde(command, *INPUT).stdout


def test_report():
    assert_holds(sonde_json("report", *INPUT)["rows"], EXPECTED["report"])


def test_debug_information_adds_inlined_frames_and_lines():
    Path("symfs/opt/example").mkdir(parents=True)
    shutil.copy(DATA / "app.debug", "symfs/opt/example/app.debug")
    samples = read_samples(INPUT[1], "--symfs", "symfs")
    assert_holds(samples, EXPECTED["script with debug information"])
    assert ("innermost", True, "/usr/src/example/app.c") in {
        (frame["symbol"], frame["inlined"], frame["file"]) for one in samples
        for frame in one["frames"]}


@pytest.mark.parametrize("name", ["folded", "pprof", "perfetto", "firefox", "speedscope"])
def test_exports(name):
    sonde("export", "-f", name, "-o", name, *INPUT, *CLOCK)
    assert getattr(readers, f"{name}_stacks")(name) == expected_stacks()


def test_the_perf_export_has_the_mappings_and_losses():
    def places(samples):
        # Until a process is seen to run, the import takes a lone user address for exec's leftover.
        samples = dropwhile(lambda sample: sample["frames"][0]["kernel"], samples)
        return [(sample["time_ns"], sample["tid"], sample["comm"],
                 [frame["module"] for frame in sample["frames"] if not frame["kernel"]])
                for sample in samples]

    sonde("export", "-f", "perf", "-o", "perf.data", *INPUT)
    assert places(read_samples("perf.data")) == places(EXPECTED["script"]["events.sonde"])
    lost = EXPECTED["info"]["events.sonde"]["lost"]
    assert sonde_json("info", "-i", "perf.data")["lost"] == lost > 0


def test_the_flame_graph():
    text = "".join(ElementTree.fromstring(sonde("export", "-f", "svg", *INPUT, *CLOCK).stdout)
                   .itertext())
    assert f"{expected_stacks().total()} samples of cpu-clock" in text and "descend" in text


@pytest.mark.parametrize("name", ["exact.reach", "sampled.reach", "merged.reach"])
def test_reach_dumps(name):
    sonde("reach", "merge", DATA / name, "-o", "again")
    for path in DATA / name, "again":
        found = sonde_json("reach", "report", path)
        found["modules"].sort(key=lambda module: module["module"])
        assert_holds(found, EXPECTED["reach"][name])


def test_the_daemons_protocol():
    def settled(reply):
        """Without what depends on the moment, or on the disk."""
        if isinstance(reply, list):
            return list(map(settled, reply))
        if not isinstance(reply, dict):
            return reply
        return {key: type(value) if key in ("samples", "file", "limit") else settled(value)
                for key, value in reply.items()}

    with daemon(), running("cat") as target:
        for line in (DATA / "daemon.jsonl").read_text().splitlines():
            request, reply = json.loads(line).values()
            if "pids" in request:
                request["pids"] = [target.pid]
            assert_holds(settled(ask(request)), settled(reply))


def test_the_tables_in_clickhouse(tmp_path):
    def folded(source):
        """In that release's form, which had neither marker."""
        sonde("export", "-f", "folded", "--event", "cpu-clock", "-o", "folded", source)
        stacks = Counter()
        for stack, count in readers.folded_stacks("folded").items():
            names = (name for name in stack if name not in ("[cut]", "[inferred callers]"))
            stacks[";".join(names)] += count
        return sorted(f"{stack} {count}" for stack, count in stacks.items())

    if not clickhouse.PROGRAM.exists():
        pytest.skip("ClickHouse is not unpacked: run `make clickhouse`")
    server = clickhouse.Server(tmp_path)
    server.start()
    try:
        for statement in lzma.decompress((DATA / "clickhouse.sql.xz").read_bytes()).splitlines():
            server.query(statement.decode())
        url = server.url("profiles")
        assert folded(f"{url}?version=41&host=example") == sorted(EXPECTED["fleet"]) != []
        # The tables take today's rows, and a recording that is in them does not count twice.
        sonde("push", "--to", url, "-l", "version=41", *(DATA / name for name in RECORDINGS))
        assert folded(url) == sorted(EXPECTED["fleet"])
        assert sonde_json("info", url)["samples"] == sum(
            EXPECTED["info"][name]["samples"] for name in RECORDINGS)
    finally:
        server.stop()
