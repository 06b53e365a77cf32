"""Heap recordings in the readers, the exports and Perfetto's configs."""

import re
from pathlib import Path

import pytest
from export_readers import folded_stacks, pprof
from heap_support import MB, own_bytes, record_heap, rows
from support import read_samples, sonde, sonde_json


@pytest.fixture(scope="module")
def phases(allocations, tmp_path_factory):
    """3 MB early, 5 in the middle, which are freed, 4 late, the early ones freed, and 1 late."""
    path = tmp_path_factory.mktemp("phases") / "sonde.data"
    record_heap(allocations, "phases", options=("-o", path))
    return path


def test_live_and_peak_follow_a_range_of_time(phases):
    def between(event, start, end):
        ends = [f"{ns // 10**9}.{ns % 10**9:09}" if ns else "" for ns in (start, end)]
        return own_bytes(event, "-i", phases, "--time", ",".join(ends))

    early, middle, late, last = (each["time_ns"] for each in read_samples(phases, "-e", "alloc"))
    assert between("live", None, early) == {"early": 3 * MB}
    assert between("live", None, middle) == {"early": 3 * MB, "middle": 5 * MB}
    assert between("live", middle, late) == {"early": 3 * MB, "late": 4 * MB}
    assert between("alloc", middle, late) == {"middle": 5 * MB, "late": 4 * MB}
    assert between("peak", late, None) == {"early": 3 * MB, "late": 4 * MB}
    assert between("live", None, early - 1) == between("live", last + 10**12, None) == {}


def test_only_three_events_are_shown(phases):
    assert [(event["name"], event["unit"]) for event in sonde_json("info", "-i", phases)["events"]
            ] == [("alloc", "bytes"), ("live", "bytes"), ("peak", "bytes")]
    assert {sample["event"] for sample in read_samples(phases)} == {"alloc", "live", "peak"}
    assert re.search(r"\n *38\.46% +38\.46% +5\.0 MiB +0 B +2 +allocations +late\n",
                     sonde("report", "-i", phases).stdout)


def test_pprof_has_gos_names(phases):
    sonde("export", "-f", "pprof", "-o", "heap.pb.gz", phases)
    raw = pprof("heap.pb.gz", "-raw")
    assert "PeriodType: space bytes" in raw
    assert re.search(r"alloc_objects/count alloc_space/bytes\S* inuse_objects/count "
                     r"inuse_space/bytes\S* peak_objects/count peak_space/bytes", raw)
    for index, amount in ("inuse_space", "5MB"), ("alloc_space", "13MB"), ("alloc_objects", "4"):
        assert f" of {amount} total" in pprof("heap.pb.gz", "-top", f"-sample_index={index}")


def test_folded_stacks_weigh_bytes(phases):
    sonde("export", "-f", "folded", "-e", "peak", "-o", "folded", phases)
    assert {stack[-1]: size for stack, size in folded_stacks("folded").items()} == {
        "early": 3 * MB, "middle": 5 * MB}


@pytest.mark.parametrize("name", ["svg", "speedscope", "firefox", "perfetto", "perf"])
def test_other_exports_have_the_live_blocks_alone(phases, name):
    sonde("export", "-f", name, "-e", "live", "-o", "out", phases)
    if name == "perf":
        assert own_bytes("live", "-i", "out") == {"late": 5 * MB}
    else:
        assert b"late" in Path("out").read_bytes() and b"middle" not in Path("out").read_bytes()


def test_each_run_has_its_own_peak_and_diff_sees_growth(allocations, phases):
    record_heap(allocations, "phases", options=("--repeat", "2"))
    assert own_bytes("peak") == {"early": 6 * MB, "middle": 10 * MB}
    record_heap(allocations, "children")
    table = sonde("diff", "-e", "live", phases, "sonde.data").stdout
    assert re.search(r"grew +in_parent\n", table) and re.search(r"noise +late\n", table)


def heapprofd(settings):
    Path("config").write_text('data_sources { config { name: "android.heapprofd"\n'
                              f"heapprofd_config {{ {settings} }} }} }}")
    return "record", "--config", "config"


def test_a_heapprofd_config_is_taken(allocations):
    command = heapprofd('sampling_interval_bytes: 4096 heaps: "com.android.art"'
                        ' heaps: "libc.malloc" heap_sampling_intervals: [9, 1]'
                        " shmem_size_bytes: 8192 block_client: true")
    assert re.search(r"sampling_interval_bytes:? +1\n", sonde(*command, "--check").stdout)
    assert "shmem_size_bytes has no meaning" in sonde(*command, allocations, "family").stderr
    assert rows("alloc")["outgrown"]["self_period"] == 40
    assert "needs a command" in sonde(*command, status=2).stderr


@pytest.mark.parametrize("settings", ["all: true", "no_startup: true", 'heaps: "com.android.art"'])
def test_a_heapprofd_config_that_asks_for_more_is_refused(settings):
    errors = sonde(*heapprofd(settings), "true", status=1).stderr
    assert "config:2:" in errors and f"'{settings.split(':')[0]}'" in errors
