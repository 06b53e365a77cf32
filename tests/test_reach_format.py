"""The dump format as docs/format.md has it, and merging."""

import struct
from pathlib import Path

import made_up
import pytest

from support import ROOT, run, sonde, sonde_json

VERSION_1 = ROOT / "tests" / "data" / "version-1.reach"


def number(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + number(value >> 7)


def chunk(kind, *parts):
    return struct.pack("<II", kind, len(b"".join(parts))) + b"".join(parts)


def run_chunk(run_id, samples=5):
    return chunk(1, struct.pack("<QQ", run_id, run_id), *map(number, [1, 42, samples, 0]), b"app\0")


def module_chunk(build_id=b"\xab" * 20, path=b"/absent/app"):
    return chunk(2, *map(number, [62, 1, len(build_id)]), build_id, path, b"\0")


def sampled_chunk(*addresses, module=0):
    steps = [b - a for a, b in zip((0, *addresses), addresses)]
    return chunk(3, *map(number, [module, len(steps), *steps]))


def dump(*chunks, version=1):
    body = b"SONDERCH" + struct.pack("<I", version) + b"".join(chunks)
    checksum = 0xcbf29ce484222325
    for byte in body:
        checksum = (checksum ^ byte) * 0x100000001b3 % 2**64
    return body + struct.pack("<Q", checksum)


def report(*inputs):
    return sonde_json("reach", "report", *inputs)


def test_version_1_stays_readable():
    """The file is never made again: every later version must give these answers for it."""
    Path("app.s").write_text("".join(f".type f{n}, %function\nf{n}: .skip 64\n.size f{n}, 64\n"
                                     for n in range(8)))
    run("gcc", "-nostdlib", "-static", "-Wl,-Ttext=0x10000,-e,0,--build-id=0x" + "5a" * 20,
        "-o", "app", "app.s")
    sonde("reach", "merge", VERSION_1)
    for path in VERSION_1, "merged.reach":
        found = report(path)
        assert (found["runs"], found["samples"], found["unplaced"]) == (3, 300, 2)
        keys = "module", "build_id", "code_hash", "sampled_runs", "exact_runs", "addresses"
        assert [[module[key] for key in keys] for module in found["modules"]] == [
            ["/opt/example/app", "5a" * 20, None, 1, 2, 7],
            ["/opt/example/libplain.so", None, "0102030405060708", 1, 0, 1]]
        growth = report(path, "--binary", "app")["modules"][0]["growth"]
        assert [(step["functions"], step["bytes"]) for step in growth] == [(2, 128), (4, 256),
                                                                           (5, 320)]
        assert sonde("reach", "order", path, "--binary", "app").stdout == "f5\nf1\nf3\nf2\nf7\n"


def test_thousands_of_dumps_merge_in_any_order():
    for index in range(1, 2001):
        path = Path(f"dumps/host{index % 7}/{index}.reach")
        path.parent.mkdir(parents=True, exist_ok=True)
        build_id = b"\x01" * 20 if index % 100 else b"\x02" * 20
        path.write_bytes(dump(run_chunk(index), module_chunk(build_id),
                              sampled_chunk(16, 4096 + index % 500)))
    sonde("reach", "merge", "dumps", "-o", "all")
    found = report("all")
    assert (found["runs"], found["samples"]) == (2000, 10000)
    assert [(module["build_id"], module["sampled_runs"], module["addresses"])
            for module in found["modules"]] == [("01" * 20, 1980, 496), ("02" * 20, 20, 6)]

    sonde("reach", "merge", "dumps/host5", "dumps/host3", "-o", "part")
    sonde("reach", "merge", "part", "dumps", "-o", "part")
    assert report("part") == found


def test_unknown_chunks_and_later_fields_are_skipped():
    longer = chunk(3, *map(number, [0, 1, 64]), b"later field")
    Path("a").write_bytes(dump(run_chunk(1), chunk(99, b"new"), module_chunk(), longer))
    assert report("a")["modules"][0]["addresses"] == 1


GOOD = dump(run_chunk(1), module_chunk(), sampled_chunk(16, 32))


@pytest.mark.parametrize("content, cause", [
    (b"", "not a reach dump"), (b"#!/bin/sh\n", "not a reach dump"), (GOOD[:10], "cut short"),
    (GOOD[:-9], "cut short"), (GOOD.replace(b"app", b"apq"), "checksum"),
    (dump(run_chunk(1), version=2), "version 2"),
    (dump(run_chunk(1), module_chunk(), sampled_chunk(16, module=1)), "malformed"),
    (dump(module_chunk(), sampled_chunk(16)), "malformed"),
    (dump(run_chunk(1), module_chunk(), chunk(3, number(0), number(2**60))), "malformed"),
    (dump(run_chunk(1), module_chunk(b"\x01" * 33)), "malformed")],
    ids=lambda value: value if isinstance(value, str) else "")
def test_bad_dump_is_named_and_overwrites_nothing(content, cause):
    Path("bad").write_bytes(content)
    Path("merged.reach").write_bytes(GOOD)
    lines = sonde("reach", "merge", "merged.reach", "bad", status=1).stderr.splitlines()
    assert len(lines) == 1 and "bad" in lines[0] and cause in lines[0]
    assert Path("merged.reach").read_bytes() == GOOD


def test_one_bad_dump_in_a_directory_is_left_out():
    Path("a.reach").write_bytes(GOOD)
    Path("b.reach").write_bytes(dump(run_chunk(2), module_chunk(), sampled_chunk(48), b"\x03"))
    assert "b.reach" in sonde("reach", "report", ".").stderr
    found = report(".")
    assert (found["runs"], found["modules"][0]["addresses"]) == (1, 2)


def test_paths_stay_text():
    Path("a").write_bytes(dump(run_chunk(1), module_chunk(path=b"/a\x1b[2J\xff"), sampled_chunk(1)))
    assert "\x1b" not in sonde("reach", "report", "a").stdout
    assert report("a")["modules"][0]["module"] == "/a\x1b[2J\ufffd"


@pytest.mark.parametrize("words", [[], ["plot"], ["merge"], ["record"], ["order", "--format", "x"],
                                   ["record", "--libraries", "true"],
                                   ["record", "--exact", "--interval", "1", "true"]])
def test_wrong_calls(words):
    assert len(sonde("reach", *words, status=2).stderr.splitlines()) == 1


def test_a_sample_in_the_kernel_counts_for_the_code_that_entered_it():
    made_up.write("sonde.data", made_up.mixed({"main;kernel|entry;kernel|read": 3, "main": 2,
                                               "kernel|idle": 1}))
    totals = report("sonde.data")
    assert (totals["samples"], totals["unplaced"]) == (6, 1)


def test_an_interrupted_recording_is_named():
    path = made_up.write("sonde.data", made_up.mixed({"main": 2}))
    assert "interrupted" not in sonde("reach", "report", path).stderr
    path.write_bytes(path.read_bytes()[:-1])
    assert "sonde.data was interrupted" in sonde("reach", "report", path).stderr


def test_a_directory_of_the_daemons_recordings(scenes):
    Path("spool").mkdir()
    sonde("record", "-o", "spool/cpu.pushed.sonde", scenes, "chain", "0.05")
    assert sonde_json("reach", "report", "spool")["runs"] == 1
