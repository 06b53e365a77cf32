"""Readers go by an event's unit and flags, whatever its name says."""

import json
import re
from pathlib import Path

import pytest

import export_readers as readers
from configs import config
from made_up import sample, write
from support import ROOT, read_samples, sonde, sonde_json

COUNT, TIME, OFF_CPU, BYTES = 0, 1, 3, 64
KIB = 1024


def recording(*events, path="in"):
    """Each event is a name and its flags, and has two samples whose periods add up to 4096."""
    return write(path, [sample(i, ["main", leaf], period=period, event=f"{name}|{flags}")
                        for name, flags in events
                        for i, (leaf, period) in enumerate([("big", 3 * KIB), ("small", KIB)])])


def export(name, *options):
    sonde("export", "-f", name, "--root", "none", "-o", name, "in", *options)
    return Path(name)


def pprof_types(*options):
    raw = readers.pprof(export("pprof", *options), "-raw")
    return raw.split("Samples:\n")[1].splitlines()[0].replace("[dflt]", "").split()[1::2]


@pytest.mark.parametrize("name, flags, unit, total, pprof, speedscope, firefox", [
    ("cpu-clock", BYTES, "bytes", "4.0 KiB", "cpu_clock/bytes", "bytes", "bytes"),
    ("off-cpu", COUNT, "count", "4096", "event_off_cpu/count", "none", "samples"),
    ("samples", TIME, "nanoseconds", "0.000 s", "cpu/nanoseconds", "none", "samples"),
    ("a + b", OFF_CPU, "nanoseconds", "0.000 s", "off_cpu/nanoseconds", "nanoseconds",
     "tracing-ms")])
def test_units_under_misleading_names(name, flags, unit, total, pprof, speedscope, firefox):
    recording((name, flags))
    assert sonde_json("info", "in")["events"][0]["unit"] == unit
    assert f"{name}: {total} in 2 samples" in sonde("report", "in").stdout
    assert pprof_types() == [pprof]
    assert json.loads(export("speedscope").read_text())["profiles"][0]["unit"] == speedscope
    thread = json.loads(export("firefox").read_text())["threads"][0]
    assert thread["samples"]["weightType"] == firefox


def test_bytes_are_the_weight_of_an_event_in_bytes():
    recording(("alloc", BYTES))
    for name in "folded", "firefox", "speedscope":
        assert getattr(readers, f"{name}_stacks")(export(name)) == {
            ("main", "big"): 3 * KIB, ("main", "small"): KIB}
    assert "2 samples of alloc, 4.0 KiB" in export("svg").read_text()
    recording(("alloc", BYTES), path="again")
    assert sonde_json("diff", "--absolute", "in", "again")["unit"] == "bytes"
    assert "alloc: 4.0 KiB" in sonde("diff", "in", "again").stdout


def test_events_of_one_name_and_different_types_are_not_added_up():
    recording(("x", BYTES), ("x", COUNT), ("x", TIME), ("x", OFF_CPU))
    assert pprof_types() == ["x/bytes", "x_2/count", "x_3/nanoseconds", "off_cpu/nanoseconds"]
    recording(("x", BYTES))
    recording(("x", TIME), path="other")
    assert "in another unit" in sonde("diff", "--absolute", "in", "other", status=1).stderr


def test_a_perf_export_does_not_turn_a_count_into_waits():
    recording(("off-cpu", COUNT), ("asleep", OFF_CPU))
    events = sonde_json("info", export("perf"))["events"]
    assert [(event["name"], event["unit"]) for event in events] == [
        ("event_off-cpu", "count"), ("off-cpu", "nanoseconds")]


def test_the_labels_of_a_config_change_no_type():
    labels = {"cpu-clock": "SW_PAGE_FAULTS period: 1", "off-cpu": "SW_CPU_CLOCK frequency: 99",
              "cpu_a/x/": "SW_PAGE_FAULTS_MIN period: 1"}
    path = config(*(f"timebase {{ counter: {counter} name: '{name}'"
                    " modifiers: EVENT_MODIFIER_COUNT_USERSPACE }"
                    for name, counter in labels.items()))
    sonde("record", "--config", path, "-o", "in", "--", "true")
    assert {event["name"]: event["unit"] for event in sonde_json("info", "in")["events"]} == {
        "cpu-clock": "count", "off-cpu": "nanoseconds", "cpu_a/x/": "count"}
    assert pprof_types("--event", "cpu-clock") == ["cpu_clock/count"]
    assert "\ncpu_a/x/: " in sonde("report", "in").stdout


def test_only_the_samples_that_have_fields_show_them():
    fields = {1: ["=size", "2", "4096", "=wait", "1", "0"], 3: ["=later type", "9", "1"],
              4: ["=retries", "0", "7"]}
    write("in", ["\t".join([sample(i, []), *fields.get(i, []), "main"]) for i in range(6)])
    assert [one.get("fields") for one in read_samples("in")] == [
        None, [{"name": "size", "unit": "bytes", "value": 4096},
               {"name": "wait", "unit": "nanoseconds", "value": 0}],
        None, None, [{"name": "retries", "unit": "count", "value": 7}], None]


def test_released_recordings_have_their_units():
    events = [event for name in ("events.sonde", "group.sonde")
              for event in sonde_json("info", ROOT / "tests/data/version-1" / name)["events"]]
    assert {("cpu-clock", "nanoseconds"), ("off-cpu", "nanoseconds"),
            ("page-faults:u", "count")} <= {(event["name"], event["unit"]) for event in events}


def test_the_numbers_of_stops_are_as_documented():
    documented = re.findall(r"(\d+) \| `(\w+)`", (ROOT / "docs/format.md").read_text())
    names = re.findall(r"^    STOP_(\w+),", (ROOT / "src/unwind/stop.h").read_text(), re.MULTILINE)
    assert {int(number): name.upper() for number, name in documented} == dict(enumerate(names))
