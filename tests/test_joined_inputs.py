"""Reading two recordings is the same as reading each."""

import gzip
import json
import shutil
from pathlib import Path

import made_up
import perf_files
import pytest
from export_readers import perfetto_packets
from made_up import MS, START_NS
from test_reach_format import number

from support import read_samples, sonde, sonde_json

SECOND = 1000 * MS
WALL_NS = 1_700_000_000 * SECOND


@pytest.mark.parametrize("tool", ["sonde", "perf"])
def test_counters_keep_their_events(scenes, tool):
    groups = ["{cpu-clock,page-faults}:uS", "{cpu-clock,task-clock}:uS",
              "{task-clock,page-faults}:uS", "{cpu-clock,page-faults,task-clock}:uS"]
    paths = [f"{index}.data" for index in range(len(groups))]
    for path, group in zip(paths, groups):
        words = ["--no-inherit", "-e", group, scenes, "chain", "0.02"]
        if tool == "perf":
            perf_files.perf_record(path, *words)
        else:
            sonde("record", "-o", path, *words)
    each = [read_samples(path, "--no-inline") for path in paths]
    assert [[counter["event"].split(":")[0] for counter in samples[0]["counters"]]
            for samples in each] == [["page-faults"], ["task-clock"], ["page-faults"],
                                     ["page-faults", "task-clock"]]
    assert read_samples(*paths, "--no-inline") == sum(each, [])


def write(path, first_ms, start_wall_ns, **more):
    """Ten samples, a millisecond apart, from the recording's start."""
    start_ns = START_NS + first_ms * MS
    properties = {"host": path, "arch": "x86_64", "clock": 1, "start_ns": start_ns,
                  "start_wall_ns": start_wall_ns, "end_ns": start_ns + 10 * MS, **more}
    made_up.write(path, [*(f"property\t{key}\t{value}" for key, value in properties.items()),
                         *(made_up.sample(first_ms + ms, [path], tid=ord(path))
                           for ms in range(10))], command=path)


@pytest.fixture(params=["ab", "ba"])
def two_boots(request):
    """By its own clock b is long before a, but it was recorded two seconds after it."""
    write("a", 500_000, WALL_NS, exit_status=3, shard_count=4, shard_chosen=1)
    write("b", 0, WALL_NS + 2 * SECOND)
    return list(request.param)


@pytest.mark.parametrize("options", [[], ["--elapsed", "0.002,0.005"], ["--time", "1.002,501.002"],
                                     ["--elapsed", ",0.003", "-S", "*"]])
def test_each_input_keeps_its_samples_and_times(two_boots, options):
    each = [read_samples(path, *options) for path in two_boots]
    assert all(each) and read_samples(*two_boots, *options) == sum(each, [])


def test_no_input_speaks_for_the_others(two_boots):
    info = sonde_json("info", *two_boots)
    assert info["input_properties"] == [sonde_json("info", path)["properties"]
                                        for path in two_boots]
    assert {key: value for key, value in info["properties"].items() if value} == {
        "arch": "x86_64", "clock": "1", "start_ns": str(501 * SECOND),
        "start_wall_ns": str(WALL_NS), "end_ns": str(503 * SECOND + 10 * MS)}
    assert info["shard"] is None and "different shards" in info["notes"][0]["text"]
    assert info["duration_ns"] == 2 * SECOND + 9 * MS
    assert sonde("info", *two_boots).stdout.count("\nHost ") == 2


def test_a_timeline_has_each_sample_at_its_time_of_day(two_boots):
    expected = [WALL_NS + start + ms * MS for start in (0, 2 * SECOND) for ms in range(10)]
    profile = json.loads(sonde("export", "-f", "firefox", *two_boots).stdout)
    assert sorted(round(profile["meta"]["startTime"] + time) * MS for thread in profile["threads"]
                  for time in thread["samples"]["time"]) == expected


def test_pprof_spans_all_inputs(two_boots):
    data = sonde("export", "-f", "pprof", "-o", "-", *two_boots, text=False).stdout
    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    # Fields 9 and 10 of profile.proto: the start and the duration.
    assert b"\x48" + number(WALL_NS) in data and b"\x50" + number(2 * SECOND + 9 * MS) in data


def test_a_trace_ties_all_inputs_to_one_clock(two_boots):
    sonde("export", "-f", "perfetto", "-o", "trace", *two_boots)
    assert sorted(packet["timestamp"][0] for packet in perfetto_packets("trace")
                  if packet["sample"]) == [start * SECOND + ms * MS for start in (501, 503)
                                           for ms in range(10)]


def test_recordings_of_one_boot_are_not_shifted():
    write("a", 0, WALL_NS, host="same")
    write("b", 100, WALL_NS + 100 * MS + 12345, host="same")
    assert sonde_json("info", "a", "b")["duration_ns"] == 109 * MS


def test_diff_does_not_take_one_run_for_several():
    made_up.write("a", made_up.command_runs([made_up.mixed({"main;work": 100})]))
    made_up.write("b", made_up.command_runs([made_up.mixed({"main;work": 110})]))
    shutil.copy("a", "copy")
    Path("link").symlink_to("a")
    repeats = [word for path in ("a", "a", "copy", "link") for word in ("--before", path)]
    done = sonde("diff", "--json", *repeats, *["--after", "b"] * 4)
    assert json.loads(done.stdout) == sonde_json("diff", "a", "b")
    assert done.stderr.count("the same recording") == 6
