"""Blocked time, beside CPU time."""

import os
import time
from pathlib import Path

import pytest

from attaching import finish, need_kernel_samples, recorder, started, threads_of
from recording import callers, ordinary_user
from support import compile_program, read_samples, run, sonde, sonde_json


@pytest.fixture(scope="module")
def naps(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("off_cpu") / "naps", "naps.c")


def nanoseconds(samples, event, function=None):
    """The time of an event; with `function`, only in complete stacks where main calls that."""
    def is_under(sample):
        names = callers(sample)
        return sample["stop"] == "root" and (function, "main") in zip(names, names[1:])

    return sum(sample["period"] for sample in samples
               if sample["event"].startswith(event) and (not function or is_under(sample)))


def assert_split(printed, recording):
    slept, spun = map(int, printed.split())
    samples = read_samples(recording, "--no-inline")
    assert nanoseconds(samples, "off-cpu", "nap") == pytest.approx(slept, rel=0.1)
    assert nanoseconds(samples, "cpu-clock", "toil") == pytest.approx(spun, rel=0.1)
    assert nanoseconds(samples, "off-cpu", "toil") < spun / 100
    times = [sample["time_ns"] for sample in samples]
    assert times == sorted(times)


def test_sleeping_and_spinning_show_their_split(naps):
    need_kernel_samples()
    assert_split(sonde("record", "--off-cpu", naps, 3, 300, 100).stdout, "sonde.data")
    both = sonde("report", "--event", "cpu-clock,off-cpu", "--tree").stdout
    assert "nap\n" in both.replace(" ", "\n") and "toil" in both
    assert "toil" not in sonde("report", "--event", "off-cpu", "--tree").stdout


def test_an_ordinary_user_gets_the_split_too(naps):
    with ordinary_user(naps) as (directory, options):
        done = run("./sonde", "record", "--off-cpu", "./naps", 3, 300, 100, **options)
        assert_split(done.stdout, directory / "sonde.data")
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 1:
        assert "perf_event_paranoid to 1" in done.stderr


def test_brief_waits_count_and_never_get_a_wrong_stack(naps):
    with ordinary_user(naps) as (directory, options):
        done = run("./sonde", "record", "--off-cpu", "./naps", 300, 1, 0.1, **options)
        samples = read_samples(directory / "sonde.data", "--no-inline")
    waits = [sample for sample in samples if sample["event"] == "off-cpu"]
    assert len(waits) >= 290
    assert nanoseconds(waits, "off-cpu") >= 290 * 900_000
    assert nanoseconds(waits, "off-cpu", "nap") <= int(done.stdout.split()[0])
    assert not any("toil" in callers(wait) for wait in waits)
    assert {wait["stop"] for wait in waits if not wait["frames"]} <= {"not_caught"}


def test_waiting_for_a_cpu_is_not_blocked_time(naps):
    cpu = [min(os.sched_getaffinity(0))]
    sonde("record", "--off-cpu", "sh", "-c", f"{naps} 1 0 150 & {naps} 1 0 150; wait",
          preexec_fn=lambda: os.sched_setaffinity(0, cpu))
    samples = [sample for sample in read_samples("sonde.data") if sample["comm"] == "naps"]
    assert nanoseconds(samples, "cpu-clock", "toil") > 250e6
    assert nanoseconds(samples, "off-cpu", "toil") == 0


def test_time_still_blocked_at_the_end_counts(naps):
    sonde("record", "--off-cpu", "--duration", "1.7", naps, 1, 100_000, 0)
    samples = read_samples("sonde.data", "--no-inline")
    waits = [sample for sample in samples if sample["event"] == "off-cpu"
             and "nap" in callers(sample)]
    first, last = waits[0], waits[-1]
    assert nanoseconds(waits, "off-cpu") == last["time_ns"] - first["time_ns"] + first["period"]
    assert last["time_ns"] > int(sonde_json("info")["properties"]["start_ns"]) + 1.7e9


def test_threads_that_block_from_before_the_attach_count():
    crowd = compile_program(Path("crowd").resolve(), "crowd.c")
    with started(crowd, "idle", 20) as target:
        threads = threads_of(target.pid)
        while any(") S " not in Path(f"/proc/{tid}/stat").read_text() for tid in threads):
            time.sleep(0.01)
        with recorder("--off-cpu", "-p", target.pid, "--duration", "0.3") as recording:
            finish(recording)
        may_look = run("cat", f"/proc/{target.pid}/syscall", status=None).returncode == 0
    samples = read_samples("sonde.data", "--no-inline")
    for tid in threads:
        own = [sample for sample in samples if sample["tid"] == tid]
        assert nanoseconds(own, "off-cpu") >= 0.3e9
        caller = "main" if tid == target.pid else "wait_and_work"
        assert not may_look or all(caller in callers(sample) and sample["stop"] == "root"
                                   for sample in own)


def test_chosen_cpus_are_refused():
    assert "exclude each other" in sonde("record", "--off-cpu", "-C", "0", status=2).stderr
