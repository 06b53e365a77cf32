"""Samples that are kept and samples that are counted as lost add up to what happened, exactly."""

import os
import platform
import re
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from attaching import recorder, started, stopped
from configs import FAULTS, STACKS, config, fault, wait_for
from support import SONDE, compile_program, read_samples, sonde, sonde_json, with_tracefs

EACH_FAULT = ["-e", "page-faults:u", "-c", "1"]
TINY_RING = [*EACH_FAULT, "--call-graph", "dwarf,2048", "-m", "16K"]

if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (6, 0):
    pytest.skip("before Linux 6.0 a ring's last losses go unreported", allow_module_level=True)


@pytest.fixture(scope="module")
def batches(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("losses") / "batches", "batches.c")


def faults_so_far(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")")[-1].split()
    return int(fields[7]) + int(fields[9])


@contextmanager
def counted(batches, *options, **popen_options):
    """Record each page fault in the block. The kernel's own count of them is the judge."""
    with started(batches) as target:
        fault(target, 1)
        with recorder("-p", target.pid, *options, **popen_options) as child:
            before = faults_so_far(target)
            yield target, child
            happened = faults_so_far(target) - before
            child.send_signal(signal.SIGINT)
            child.send_signal(signal.SIGCONT)
            _, summary = child.communicate()
    info = sonde_json("info")
    assert child.returncode == 0 and info["samples"] + info["lost"] == happened
    assert f" {info['samples']} samples in " in summary and f", {info['lost']} lost;" in summary


def test_a_ring_that_overflows_all_the_time(batches):
    with counted(batches, *TINY_RING) as (target, _):
        fault(target, 20_000)


def test_a_recorder_that_is_stopped_and_resumed(batches):
    with counted(batches, *TINY_RING) as (target, child):
        for _ in range(2):
            kept = sonde_json("info")["samples"]
            with stopped(child):
                fault(target, 1000)
            wait_for(lambda: sonde_json("info")["samples"] > kept)
    assert sonde_json("info")["losses"]["ring"] > 1900
    assert {sample["stop"] for sample in read_samples("sonde.data", "--no-inline")} == {"root"}


def test_a_recording_that_ends_while_the_ring_is_full(batches):
    """No later record comes to tell of the loss."""
    with counted(batches, *TINY_RING) as (target, child):
        child.send_signal(signal.SIGSTOP)
        fault(target, 1000)


def test_a_full_queue(batches):
    """The recorder resumes to find more in a ring than its queue may hold."""
    path = config(f"{FAULTS} {STACKS} max_enqueued_footprint_kb: 32")
    with counted(batches, "--config", path) as (target, child):
        with stopped(child):
            fault(target, 1000)
    info = sonde_json("info")
    assert info["samples"] and info["losses"]["ring"] and info["losses"]["queue"]


def test_a_recorder_that_shares_one_cpu_with_its_target(batches):
    cpu = min(os.sched_getaffinity(0))
    with counted(batches, *EACH_FAULT,
                 preexec_fn=lambda: os.sched_setaffinity(0, [cpu])) as (target, _):
        os.sched_setaffinity(target.pid, [cpu])
        fault(target, 10_000)
    assert not sonde_json("info")["losses"]["tracking"]


def test_the_losses_of_processes_that_have_ended_count():
    """They inherit the event, and are gone before the recorder resumes."""
    script = "kill -STOP $PPID; for n in $(seq 200); do /bin/true; done; kill -CONT $PPID"
    with_tracefs(SONDE, "record", "-e", "sched:sched_process_exec", "--filter",
                 'filename == "/bin/true"', "-c", "1", "-m", "256K", "sh", "-c", script)
    info = sonde_json("info")
    assert info["samples"] + info["lost"] == 200 and info["lost"] > 100


def test_every_export_tells_of_the_loss(batches):
    with counted(batches, *TINY_RING) as (target, child), stopped(child):
        fault(target, 1000)
    lost = sonde_json("info")["lost"]
    for name in "folded", "pprof", "perfetto", "firefox", "speedscope", "perf", "html", "svg":
        assert f" {lost} samples were lost" in sonde("export", "-f", name, "-o", name).stderr
    assert f"; {lost} samples were lost" in Path("svg").read_text()
    assert sonde_json("info", "-i", "perf")["lost"] == lost
