"""A burst of page faults costs depth and no samples, and a calm program keeps whole stacks."""

import resource
import subprocess
from pathlib import Path

import pytest

from attaching import stopped
from configs import fault, wait_for
from recording import callers, ordinary_user
from support import compile_program, read_samples, sonde, sonde_json


def limit_locking():
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (8 << 20, 8 << 20))


def ring_bytes(pid):
    lines = [line for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
             if "perf_event" in line]
    return max(int(end, 16) - int(start, 16)
               for start, end in (line.split()[0].split("-") for line in lines))


def test_a_burst_that_nobody_reads_keeps_its_samples(tmp_path):
    if resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] in range(8 << 20):
        pytest.skip("8 MB cannot be locked")
    program = compile_program(tmp_path / "fault_turns", "fault_turns.c")
    with ordinary_user(program) as (directory, options):
        with subprocess.Popen(["./sonde", "record", "-q", "-e", "page-faults:u", "-c", "1",
                               "--no-join", "./fault_turns"], stdin=subprocess.PIPE, text=True,
                              stdout=subprocess.PIPE, preexec_fn=limit_locking,
                              **options) as recorder:
            assert recorder.stdout.readline() == "ready\n"
            path = directory / "sonde.data"
            wait_for(lambda: sonde("script", path, status=None).stdout)
            lost_before = sonde_json("info", path)["lost"]
            size = ring_bytes(recorder.pid)
            # Several times what a ring of full copies can hold.
            burst = size // 8192
            with stopped(recorder):
                fault(recorder, burst)
            recorder.stdin.close()
        assert recorder.returncode == 0
        assert sonde_json("info", path)["lost"] == lost_before
        stacks = [(callers(sample), sample["stop"]) for sample in read_samples(path, "--no-inline")]
    stacks = [stack for stack in stacks if stack[0][:2] == ["touch", "pad"]][-burst:]
    assert len(stacks) == burst
    for turn, (names, stop) in enumerate(stacks):
        assert (names[2:4], stop) in [([["left", "right"][turn % 2], "main"], "root"),
                                      ([], "copy_ended")]
    assert {stop for _, stop in stacks} == {"root", "copy_ended"}
