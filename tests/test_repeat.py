"""`record --repeat`, and what a recording says of its runs and of how it ended."""

import os
import signal
import struct
import subprocess
from pathlib import Path

import pytest
from configs import CLOCK, STACKS, config
from endings import assert_one_line
from remote_support import HERE, background, connections, finish, loopback, script, wait_for_file
from support import need, read_samples, run, sonde, sonde_json

CHANGES, SAMPLES, RUN = 12, 14, 4
WORK = "echo $$ >> pids; i=0; while [ $i -lt 40000 ]; do i=$((i + 1)); done"


def varints(data):
    """Each number, with the offset of its end."""
    value = shift = 0
    for offset, byte in enumerate(data, 1):
        value |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            yield value, offset
            value = shift = 0


def columns_of(content):
    rows, offset = next(varints(content))
    columns = {}
    while offset < len(content):
        header = varints(content[offset:])
        (number, _), (size, used) = next(header), next(header)
        columns[number] = [value for value, _ in varints(content[offset + used:][:size])]
        offset += used + size
    return rows, columns


def runs_of(path):
    """The pid of each run, and how many samples follow it in the file, by docs/format.md."""
    need("zstd")
    data, runs = Path(path).read_bytes()[16:], []
    while data:
        kind, _, size = struct.unpack_from("<HHI", data)
        stored, data = data[16:16 + size], data[16 + size:]
        if kind not in (CHANGES, SAMPLES):
            continue
        rows, columns = columns_of(run("zstd", "-d", input=stored, text=False).stdout)
        if kind == SAMPLES:
            runs[-1][1] += rows
            continue
        pid = 0
        for change, delta in zip(columns.get(1, []), columns[2]):
            pid += (delta >> 1) ^ -(delta & 1)
            if change == RUN:
                runs.append([pid, 0])
    return runs


def ending():
    properties = sonde_json("info")["properties"]
    return properties["ended"], properties.get("exit_status")


def assert_runs(count, pids="pids"):
    pids = [int(word) for word in Path(pids).read_text().split()]
    sampled = [sample["pid"] for sample in read_samples("sonde.data")]
    assert len(pids) == count and set(sampled) == set(pids)
    assert runs_of("sonde.data") == [[pid, sampled.count(pid)] for pid in pids]


@pytest.mark.parametrize("options", [["--engine", "perf"], ["--engine", "signal"], ["--off-cpu"],
                                     ["-e", "{cpu-clock,page-faults}:S"]])
def test_all_runs_are_in_one_recording(options):
    sonde("record", *options, "-o", "one.data", "true")
    sonde("record", *options, "--repeat", 3, "sh", "-c", WORK)
    assert_runs(3)
    assert ending() == ("command", "0")
    names = [[event["name"] for event in sonde_json("info", path)["events"]]
             for path in ("one.data", "sonde.data")]
    assert names[0] == names[1]


def test_with_a_config_of_two_sources():
    sonde("record", "--config", config(CLOCK + STACKS, CLOCK), "--repeat", 2, "sh", "-c", WORK)
    assert_runs(2)
    assert len(sonde_json("info")["events"]) == 2


def test_a_single_run_is_marked_too():
    sonde("record", "sh", "-c", WORK)
    assert_runs(1)


def test_on_a_target():
    sonde("record", "--remote", HERE, "--repeat", 2, "sh", "-c", WORK, env=loopback())
    assert_runs(2, "far/pids")


@pytest.mark.parametrize("name", ["folded", "html", "svg", "pprof", "perf", "perfetto", "firefox",
                                  "speedscope"])
def test_exports_take_it(name):
    sonde("record", "--repeat", 2, "sh", "-c", WORK)
    sonde("export", "-f", name, "-o", "out")
    assert os.path.getsize("out")
    if name in ("folded", "perf"):
        assert sonde_json("info", "out")["samples"] == sonde_json("info")["samples"]


def test_a_run_that_fails_is_the_last():
    done = sonde("record", "--repeat", 5, "sh", "-c", f"{WORK}; [ -e ran ] && exit 7; : >ran",
                 status=7)
    assert "stopped in run 2 of 5" in done.stderr
    assert_runs(2)
    assert ending() == ("command", "7")


def test_a_run_that_cannot_start_leaves_the_earlier_ones():
    done = sonde("record", "--repeat", 3, script("once", f"{WORK}; exec rm once"), status=127)
    assert "run 2: cannot run" in done.stderr
    assert ending() == ("stopped", None)
    assert not sonde_json("info")["interrupted"] and sonde_json("info")["samples"]


def test_a_signal_keeps_what_there_is():
    command = f"{WORK}; [ -e ran ] && : >second && exec sleep 300; : >ran"
    with background("record", "--repeat", 9, "sh", "-c", command, env=None) as recorder:
        wait_for_file("second", recorder)
        recorder.send_signal(signal.SIGTERM)
        finish(recorder)
    assert_runs(2)
    assert ending() == ("signal", None)


def test_other_endings():
    sonde("record", "--duration", 0.1, "--repeat", 2, "sleep", 300)
    assert ending() == ("duration", None)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as target:
        sonde("record", "-p", target.pid, "true")
        assert ending() == ("duration", "0")
        with background("record", "-p", target.pid, "--ready-file", "ready", env=None) as recorder:
            wait_for_file("ready", recorder)
            target.stdin.close()
            finish(recorder)
    assert ending() == ("target", None)


@pytest.mark.parametrize("remote", [[], ["--remote", HERE]])
def test_it_needs_a_command(remote):
    done = sonde("record", *remote, "--repeat", 2, "-p", os.getpid(), status=2, env=loopback())
    assert_one_line(done, "--repeat needs a command")
    assert not connections()
