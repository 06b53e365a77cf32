"""Blocked time, beside CPU time. The tests decide when a wait ends, so no load can shorten one."""

import os
import platform
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path
from select import select as wait_for_input

import pytest

from attaching import (EVERY_FAULT, finish, need_kernel_samples, recorder, running, started,
                       threads_of, touches)
from recording import callers, ordinary_user
from remote_support import wait_until
from support import IS_ROOT, SONDE, TIMEOUT, compile_program, need, read_samples, run, sonde


@pytest.fixture(scope="module")
def waits(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("off_cpu") / "waits", "waits.c")


@pytest.fixture(scope="module")
def waits_32(tmp_path_factory):
    if platform.machine() != "x86_64":
        pytest.skip("the 32-bit program is for x86")
    program = compile_program(tmp_path_factory.mktemp("off_cpu") / "waits", "-static", "waits.c",
                              compiler="i686-linux-gnu-gcc")
    try:
        run(program, input="")
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    return program


@pytest.fixture(scope="module")
def hangs(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("off_cpu") / "hangs", "hangs.c")


def wait_until_asleep(tid):
    """`syscall` says "running" until the thread has left its CPU."""
    wait_until(lambda: "\nState:\tS" in Path(f"/proc/{tid}/status").read_text()
               and Path(f"/proc/{tid}/syscall").read_text() != "running\n", "it to sleep")


def read_line(child):
    """The one line that is due. A hang fails the test."""
    assert wait_for_input([child.stdout], [], [], TIMEOUT)[0]
    return child.stdout.readline()


def exchange_line(child):
    print(file=child.stdin, flush=True)
    return read_line(child)


def stop(recording):
    """Its input stays open meanwhile, so that a command goes on waiting for it."""
    recording.terminate()
    recording.wait(TIMEOUT)


def select(samples, event, function=None):
    """The samples of an event; with `function`, only complete stacks where `serve` calls that."""
    def is_under(sample):
        names = callers(sample)
        return sample["stop"] == "root" and (function, "serve") in zip(names, names[1:])

    return [sample for sample in samples
            if sample["event"].startswith(event) and (not function or is_under(sample))]


def nanoseconds(samples):
    return sum(sample["period"] for sample in samples)


@contextmanager
def recording_of(program, *arguments, unprivileged):
    """The recorder, the thread of `waits` once it sleeps, and a function that reads the samples."""
    user = ordinary_user(program) if unprivileged else nullcontext((Path(), {}))
    with user as (directory, options):
        command = ["./sonde", f"./{program.name}"] if unprivileged else [SONDE, program]
        with running(command[0], "record", "--off-cpu", command[1], *arguments,
                     **options) as recording:
            tid = int(recording.stdout.readline())
            wait_until_asleep(tid)
            yield recording, tid, lambda: read_samples(directory / "sonde.data", "--no-inline")


def test_sleeping_and_spinning_show_their_split(waits):
    need_kernel_samples()
    at_least = at_most = 0
    with recording_of(waits, unprivileged=False) as (recording, tid, read):
        for _ in range(3):
            wait_until_asleep(tid)
            start = time.monotonic_ns()
            time.sleep(0.02)
            at_least += time.monotonic_ns() - start
            at_most += int(exchange_line(recording))
        at_most += int(finish(recording))
    samples = read()
    assert at_least <= nanoseconds(select(samples, "off-cpu", "nap")) <= at_most
    assert select(samples, "cpu-clock", "toil")
    times = [sample["time_ns"] for sample in samples]
    assert times == sorted(times)
    both = sonde("report", "--event", "cpu-clock,off-cpu", "--tree").stdout.split()
    assert "nap" in both and "toil" in both


def test_an_ordinary_user_gets_a_long_wait_in_slices_to_the_end(waits):
    with recording_of(waits, unprivileged=True) as (recording, tid, read):
        start = time.monotonic_ns()
        wait_until(lambda: select(read(), "off-cpu", "nap"), "a slice")
        at_least = time.monotonic_ns() - start
        stop(recording)
        samples, errors = read(), recording.stderr.read()
    slices = select(samples, "off-cpu", "nap")
    assert len(slices) >= 2
    assert all(later["time_ns"] - later["period"] == earlier["time_ns"]
               for earlier, later in zip(slices, slices[1:]))
    assert nanoseconds(select(samples, "off-cpu")) >= at_least
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 1:
        assert "perf_event_paranoid to 1" in errors


def last_wait_of_ordinary_user(program, *arguments):
    with recording_of(program, *arguments, unprivileged=True) as (recording, tid, read):
        stop(recording)
        return [sample for sample in select(read(), "off-cpu") if sample["tid"] == tid][-1]


def test_a_64_bit_thread_whose_stack_is_under_4_gb(waits):
    assert select([last_wait_of_ordinary_user(waits, "low")], "off-cpu", "nap")


def test_a_frame_pointer_that_proc_hides_is_recovered():
    if platform.machine() != "x86_64":
        pytest.skip("only x86-64 code is followed to find it")
    program = compile_program("waits", "-fno-omit-frame-pointer", "waits.c")
    assert select([last_wait_of_ordinary_user(program)], "off-cpu", "nap")


def test_a_32_bit_thread_that_waits_in_its_vdso(waits_32):
    wait = last_wait_of_ordinary_user(waits_32)
    assert select([wait], "off-cpu", "nap") and "__kernel_vsyscall" in callers(wait)


@pytest.mark.parametrize("options", [["--call-graph", "dwarf"], ["-B"]])
def test_perf_data_gives_each_word_size_its_own_vdso(waits, waits_32, options):
    """perf keeps only the 64-bit one, whose names would be wrong for the other."""
    need("perf")
    run("perf", "record", "-N", "-o", "perf.data", "-e", "cpu-clock:u", "-F", "999", *options,
        "sh", "-c", f"echo | {waits}; echo | {waits_32}", input="")
    by_process = {}
    for sample in read_samples("perf.data", "--no-inline"):
        if sample["frames"][0]["module"] == "[vdso]":
            by_process.setdefault(sample["pid"], []).append(sample["frames"][0]["symbol"] or "")
    if len(by_process) < 2:
        pytest.skip("this machine's clock needs a system call")
    wide, narrow = by_process.values()
    assert any("clock_gettime" in name for name in wide)
    assert not any(narrow)


@pytest.mark.parametrize("threshold", ["0", "10ms"])
def test_no_wait_gets_the_stack_of_another(threshold):
    program = compile_program("turns", "turns.c")
    with ordinary_user(program) as (directory, options):
        done = run("./sonde", "record", "--off-cpu", "--off-cpu-threshold", threshold, "./turns",
                   **options)
        samples = select(read_samples(directory / "sonde.data", "--no-inline"), "off-cpu")
    *turns, (blocked,) = [line.split() for line in done.stdout.splitlines()]
    assert len(samples) >= (int(blocked) if threshold == "0" else 1)
    for wait in samples:
        named = {"nap", "doze"} & set(callers(wait))
        assert named <= {name for name, start, end in turns
                         if int(start) <= wait["time_ns"] <= int(end)}
        assert wait["frames"] or wait["stop"] == "not_caught"


def test_waiting_for_a_cpu_is_not_blocked_time(waits):
    cpu = [min(os.sched_getaffinity(0))]
    sonde("record", "--off-cpu", "sh", "-c", f"echo | {waits} & echo | {waits}; wait",
          preexec_fn=lambda: os.sched_setaffinity(0, cpu))
    samples = read_samples("sonde.data", "--no-inline")
    assert len({sample["pid"] for sample in select(samples, "cpu-clock", "toil")}) == 2
    assert not select(samples, "off-cpu", "toil")


def test_threads_that_block_from_before_the_attach_count():
    with started(compile_program("crowd", "crowd.c"), "idle", 20) as target:
        threads = threads_of(target.pid)
        for tid in threads:
            wait_until_asleep(tid)
        with recorder("--off-cpu", "-p", target.pid) as recording:
            start = time.monotonic_ns()
            time.sleep(0.05)
            at_least = time.monotonic_ns() - start
            stop(recording)
    samples = select(read_samples("sonde.data", "--no-inline"), "off-cpu")
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    may_trace = IS_ROOT or not scope.exists() or int(scope.read_text()) == 0
    for tid in threads:
        own = [sample for sample in samples if sample["tid"] == tid]
        assert nanoseconds(own) >= at_least
        if may_trace:
            assert ("main" if tid == target.pid else "wait_and_work") in callers(own[-1])
            assert own[-1]["stop"] == "root"


@contextmanager
def hanging(program, what):
    os.mkdir("served")
    with running(program, what, "served") as target:
        try:
            if target.stdout.readline() != "ready\n":
                pytest.skip("mounting a FUSE file system takes root and /dev/fuse")
            for tid in threads_of(target.pid):
                wait_until_asleep(tid)
            yield target
        finally:
            target.stdin.close()


def test_memory_that_hangs_costs_only_the_stacks_in_it(hangs, monkeypatch):
    # The check for leaks would wait for the threads that hang.
    monkeypatch.setenv("ASAN_OPTIONS", os.environ["ASAN_OPTIONS"] + ":detect_leaks=0")
    with hanging(hangs, "memory") as target:
        _, first, *hung, last = map(int, os.listdir(f"/proc/{target.pid}/task"))
        with recorder("--off-cpu", *EVERY_FAULT, "--call-graph", "dwarf,16384",
                      "-p", target.pid) as recording:
            assert read_line(target) == "hung\n"
            assert exchange_line(target) == "touched\n"  # Its mmap() is not held up.
            stop(recording)
        assert recording.returncode == 0
    samples = read_samples("sonde.data", "--no-inline")
    assert touches(select(samples, "page-faults")) == {target.pid: 100}
    last_waits = {sample["tid"]: sample for sample in select(samples, "off-cpu")}
    assert "rest" in callers(last_waits[first]) and "rest" in callers(last_waits[last])
    assert [(last_waits[tid]["stop"], last_waits[tid]["frames"]) for tid in hung] == [
        ("not_caught", [])] * 3


def test_an_exec_that_hangs_holds_up_no_other_target(hangs, waits):
    """Some kernels withhold the process's `stat` meanwhile. For the rest, a FIFO does."""
    need("unshare")
    os.mkfifo("fifo")
    with hanging(hangs, "exec") as target, started(waits) as other:
        cover = f'mount --bind fifo /proc/{target.pid}/task/{target.pid}/stat && exec "$@"'
        with started("unshare", "-m", "sh", "-c", cover, "sh", SONDE, "record", "--ready-fd=1",
                     "--off-cpu", "-p", f"{other.pid},{target.pid}") as recording:
            assert exchange_line(target) == "hung\n"
            exchange_line(other)
            exchange_line(other)
            stop(recording)
        assert recording.returncode == 0
    samples = read_samples("sonde.data", "--no-inline")
    assert select(samples, "cpu-clock", "toil")
    assert target.pid in {sample["pid"] for sample in select(samples, "off-cpu")}


def test_chosen_cpus_are_refused():
    assert "exclude each other" in sonde("record", "--off-cpu", "-C", "0", status=2).stderr
