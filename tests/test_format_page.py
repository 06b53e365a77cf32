"""What docs/format.md says is enough to read a recording, and agrees with Sonde's own reader."""

import re
from pathlib import Path

import format_reader
import made_up

from support import ROOT, read_samples, sonde, sonde_json

UNITS = ["count", "nanoseconds", "bytes"]


def assert_page_reads(path):
    found = format_reader.read(Path(path).read_bytes())
    expected = read_samples(path, "--no-inline", "--no-demangle")
    assert expected
    for ours, theirs in zip(found["samples"], expected, strict=True):
        assert [ours[key] for key in ("time", "period", "pid", "tid", "comm", "stop")] == [
            theirs[key] for key in ("time_ns", "period", "pid", "tid", "comm", "stop")]
        assert ours["CPU"] == (-1 if theirs["cpu"] is None else theirs["cpu"])
        assert ours["event"]["name"] == theirs["event"]
        assert ours["counters"] == [(counter["event"], counter["value"])
                                    for counter in theirs.get("counters", [])]
        assert [{"name": field["name"], "unit": UNITS[field["unit"]], "value": field["value"]}
                for field in ours["fields"]] == theirs.get("fields", [])
        for frame, shown in zip(ours["frames"], theirs["frames"], strict=True):
            assert (frame["module"]["kind"] == 4) == shown["kernel"]
            assert (frame["module"]["path"] or None) == shown["module"]
            assert frame["address"] == int(shown["address"], 16)
            assert not frame["symbol"] or frame["symbol"].startswith(shown["symbol"])
    info = sonde_json("info", path)
    assert {row["key"]: row["value"] for row in found["properties"]} == info["properties"]
    assert all(f"`{key}`" in format_reader.PAGE for key in info["properties"])
    assert sum(row["count"] for row in found["losses"] if row["cause"] <= 2) == info["lost"]
    return found


def test_a_real_recording(scenes):
    sonde("record", "--no-inherit", "-e", "{cpu-clock,page-faults}:uS", scenes, "chain", "0.05")
    found = assert_page_reads("sonde.data")
    mapped = [found["modules"][row["module"] - 1]["path"] for row in found["changes"]
              if row["kind"] == 0]
    assert str(scenes) in mapped


def test_every_stop_has_its_number():
    names = re.findall(r'\[STOP_\w+\] =\s*\{(?:\.name = )?"(\w+)"',
                       (ROOT / "src" / "unwind" / "stop.c").read_text())
    assert sorted(names) == sorted(format_reader.STOPS.values())
    made_up.write("in", [made_up.sample(ms, ["main"], stop=name) for ms, name in enumerate(names)])
    assert_page_reads("in")


def test_fields_losses_and_joined_recordings():
    made_up.write("a", [made_up.sample(0, ["main", "kernel|read"]), "lost\t7",
                        made_up.sample(1, []) + "\t=size\t2\t4096\t=delay\t1\t5\tmain"])
    made_up.write("b", made_up.mixed({"start;left": 3, "start;right": 2}, tid=7, comm="other"))
    Path("in").write_bytes(Path("a").read_bytes() + Path("b").read_bytes())
    assert [len(sample["fields"]) for sample in assert_page_reads("in")["samples"]] == [
        0, 2, 0, 0, 0, 0, 0]
