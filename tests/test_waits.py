"""Which waits get a stack, what they stand for, and who ended them."""

import os
import re
import signal
import time
from pathlib import Path

import pytest

from attaching import recorder, running, started
from made_up import MS, sample, write
from recording import callers, ordinary_user
from remote_support import wait_until
from support import (IS_ROOT, SONDE, compile_program, need, read_samples, run, sonde, sonde_json,
                     with_tracefs)

CLOCK_MONOTONIC_COARSE = 6
TICK_NS = time.clock_getres(CLOCK_MONOTONIC_COARSE) * 1e9
WITHOUT_EBPF = ["setpriv", "--bounding-set", "-bpf,-sys_admin"]


@pytest.fixture(scope="module")
def contends(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("waits") / "contends", "contends.c")


def need_ebpf():
    if not IS_ROOT or not Path("/sys/kernel/btf/vmlinux").exists():
        pytest.skip("eBPF takes root, and a kernel with BTF")


def names(frames):
    return [frame["symbol"] for frame in frames]


def longest_in(function, path="sonde.data"):
    return next(row for row in sonde_json("waits", "-i", path)["rows"]
                if function in names(row["frames"]))


def assert_waker_is_named(path="sonde.data"):
    wait = longest_in("take", path)
    waker = wait["waker"]
    assert wait["duration_ns"] >= 60 * MS
    assert 0 < wait["runnable_ns"] <= wait["duration_ns"] - 60 * MS
    assert (waker["pid"], waker["tid"], waker["comm"]) == (wait["pid"], wait["pid"], "contends")
    assert "main" in names(waker["frames"])
    assert not [name for name in names(waker["frames"] + wait["frames"]) if "bpf" in (name or "")]
    return wait


def reported(printed):
    return {(name, int(tid)): int(ns) for name, tid, ns in map(str.split, printed.splitlines())}


def blocked_ns(samples, function=None):
    return sum(sample["period"] for sample in samples
               if sample["event"] == "off-cpu" and (not function or function in callers(sample)))


def assert_states_add_up(samples, printed, period_ns):
    """Over a thread's whole life, since a sample also stands for waits before its own."""
    times = reported(printed)
    tid, = {tid for _, tid in times}
    total = sum(sample["period"] for sample in samples if sample["tid"] == tid)
    # So much running time may follow the last sample of the clock, or be its rounding.
    assert 0.98 * times["least", tid] - 3 * period_ns <= total
    assert total <= 1.02 * times["most", tid] + period_ns


def assert_ticks_show_what_they_interrupted(samples):
    """`work` follows the flood, and runs in user space."""
    running = [sample for sample in samples if sample["event"] == "cpu-clock"]
    leaves = [sample["frames"][0]["symbol"] or "" for sample in running
              if "work" in callers(sample)]
    assert "work" in leaves
    assert not [leaf for leaf in leaves if leaf.startswith("perf_trace_hrtimer")]
    assert 2 * leaves.count("perf_trace_rcu_utilization") < len(leaves)


@pytest.mark.parametrize("before", [[], ["unshare", "--pid", "--fork", "--mount-proc"]])
def test_a_mutex_leads_to_the_function_that_held_it(contends, before):
    need_ebpf()
    run(*before, SONDE, "record", "--off-cpu", contends, "mutex")
    wait = assert_waker_is_named()
    assert "hold" in names(wait["waker"]["meanwhile"])
    assert re.search(r"< take <.*\n +woken by +contends \d+\n.*unlock.*\n +after .* hold <",
                     sonde("waits").stdout)
    same, = [sample for sample in read_samples("sonde.data")
             if sample["time_ns"] == wait["start_ns"] + wait["duration_ns"]]
    assert same["waker"] == {key: wait["waker"][key] for key in ("pid", "tid", "comm")}
    assert same["runnable_ns"] == wait["runnable_ns"]


def test_a_packet_has_its_sender_and_a_timer_has_no_one(contends):
    """The timer interrupts another task, which has no part in it."""
    need_ebpf()
    on_one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    with started(*on_one_cpu, "sh", "-c", "echo; while :; do :; done"):
        sonde("record", "--off-cpu", *on_one_cpu, contends, "sockets")
    packet, timer = longest_in("receive"), longest_in("usleep")
    assert packet["waker"]["tid"] == packet["pid"]
    assert "send_late" in names(packet["waker"]["frames"])
    assert timer["waker"] is None and timer["runnable_ns"]


def test_a_waker_that_is_no_target_gives_its_name_and_no_stack():
    need_ebpf()
    with started("sh", "-c", "echo; read go; echo; read end") as target:
        with recorder("--off-cpu", "--off-cpu-threshold", 0, "-p", target.pid) as recording:
            # A wait from before the recording has a stack only if a probe comes in time.
            print(file=target.stdin, flush=True)
            target.stdout.readline()
            wait_until(lambda: "(sh) S" in Path(f"/proc/{target.pid}/stat").read_text(), "a read")
            time.sleep(0.05)
            target.communicate("\n")
            recording.wait()
    waker = longest_in("read")["waker"]
    assert (waker["pid"], waker["frames"], waker["meanwhile"]) == (os.getpid(), [], [])


def test_few_samples_give_each_site_its_time(contends):
    """Two of the sites have one stack pointer, and follow each other."""
    need_ebpf()
    if "sched_exit_tp" not in Path("/proc/kallsyms").read_text():
        pytest.skip("before Linux 6.16, a wait is chosen as it begins")
    command = ["record", "--off-cpu", "-o", "sampled.data", contends, "rhythm", 1000]
    # The inner recorder's own waits are in no such function.
    sonde("record", "--off-cpu", "--off-cpu-threshold", 0, "-F", 1, "-m", "64M", SONDE, *command)
    every, sampled = (read_samples(path, "--no-inline", "-e", "off-cpu", "--comm", "contends")
                      for path in ("sonde.data", "sampled.data"))
    if len(sampled) > 0.9 * len(every):
        pytest.skip("the machine was so busy that all waits were within the budget")
    assert blocked_ns(sampled) == pytest.approx(blocked_ns(every), rel=0.1)
    for function, error in [("nap", 0.3), ("rare", 0.6), ("slumber", 0.1)]:
        assert abs(blocked_ns(sampled, function) / blocked_ns(every, function) - 1) < error
    # What the sites were owed at the exit has their stacks too.
    unknown = [sample for sample in sampled if not sample["frames"]]
    assert blocked_ns(unknown) < blocked_ns(sampled) / 100
    assert [sample["wait_ns"] == sample["period"] for sample in sampled
            if "slumber" in callers(sample) and (sample["wait_ns"] or 0) >= 15 * MS] == [True] * 4


def test_a_probe_stands_for_the_waits_that_it_missed(contends):
    with ordinary_user(contends) as (directory, options):
        done = run("./sonde", "record", "--off-cpu", "./contends", "rhythm", 1500, **options)
        samples = read_samples(directory / "sonde.data", "--no-inline", "-e", "off-cpu")
    truth = {name: ns for (name, _), ns in reported(done.stdout).items()}
    assert blocked_ns(samples) == pytest.approx(sum(truth.values()), rel=0.25)
    brief = [sample for sample in samples if {"blink", "nap"} & set(callers(sample))]
    # On a busy machine most of the time is spent runnable, where no probe meets it.
    unknown = [sample for sample in samples if not sample["frames"]]
    assert blocked_ns(brief + unknown) > 0.6 * (truth["blink"] + truth["nap"])
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 1:
        assert blocked_ns(brief) > 1.2 * sum(sample["wait_ns"] for sample in brief)


@pytest.mark.parametrize("before", [[], WITHOUT_EBPF])
def test_three_states_add_up_to_wall_time_in_a_flood(contends, before):
    need_ebpf()
    need(*before[:1])
    done = with_tracefs(*before, SONDE, "record", "--off-cpu", "-m32M", contends, "flood", 10000)
    samples = read_samples("sonde.data", "--no-inline")
    assert_states_add_up(samples, done.stdout, TICK_NS)
    assert_ticks_show_what_they_interrupted(samples)
    waits = [sample for sample in samples if sample["event"] != "cpu-clock"]
    assert blocked_ns(waits, "volley") > 0


def test_no_event_of_a_flood_is_on_a_whole_cpu(contends, monkeypatch):
    """But for the outputs of the eBPF programs, which count nothing."""
    need_ebpf()
    need("strace")
    monkeypatch.setenv("ASAN_OPTIONS", os.environ["ASAN_OPTIONS"] + ":detect_leaks=0")
    run("strace", "-f", "--seccomp-bpf", "-o", "calls", "-e", "perf_event_open", SONDE, "record",
        "--off-cpu", "--span", "work", contends, "flood", 2000)
    opened = re.findall(r"config=(\w+).*\}, (-?\d+), -?\d+, ", Path("calls").read_text())
    assert {config for config, pid in opened if pid == "-1"} == {"PERF_COUNT_SW_BPF_OUTPUT"}


def test_a_tracepoint_gives_the_waker_without_ebpf(contends):
    need_ebpf()
    need("setpriv")
    with_tracefs(*WITHOUT_EBPF, SONDE, "record", "--off-cpu", contends, "mutex")
    wait = longest_in("take")
    waker = wait["waker"]
    assert 0 < wait["runnable_ns"] <= wait["duration_ns"] - 60 * MS
    assert (waker["tid"], waker["comm"], waker["frames"]) == (wait["pid"], "contends", [])
    assert "hold" in names(waker["meanwhile"])
    assert longest_in("usleep")["waker"] is None
    assert not sonde("waits").stderr


def test_waits_says_when_wakers_are_unknown(contends):
    need("setpriv")
    with_tracefs(*WITHOUT_EBPF, SONDE, "record", "--off-cpu", contends, "mutex", mounted=False)
    assert longest_in("take")["waker"] is None
    assert "the wakers are unknown" in sonde("waits").stderr


def test_a_wait_that_never_ends_lacks_no_waker():
    need_ebpf()
    with running("cat") as target:
        wait_until(lambda: "(cat) S" in Path(f"/proc/{target.pid}/stat").read_text(), "its read")
        sonde("record", "--off-cpu", "--duration", "0.1", "-p", target.pid)
    done = sonde("waits")
    assert " cat " in done.stdout and "wakers" not in done.stderr


def test_waiting_for_a_cpu_is_an_event_for_any_user():
    program = compile_program("waits", "waits.c")
    with ordinary_user(program) as (directory, options):
        run("./sonde", "record", "--off-cpu", "taskset", "-c", min(os.sched_getaffinity(0)),
            "sh", "-c", "echo | ./waits & echo | ./waits; wait", **options)
        samples = read_samples(directory / "sonde.data", "--comm", "waits")
    spent = {event: sum(sample["period"] for sample in samples if sample["event"].startswith(event))
             for event in ("cpu-clock", "preempted")}
    assert spent["preempted"] > spent["cpu-clock"] / 4 > 0


def test_no_program_outlives_a_killed_recorder():
    need_ebpf()
    need("bpftool")
    with running("cat") as target, recorder("--off-cpu", "-p", target.pid) as recording:
        # Some of its descriptors come and go.
        held = run("cat", *Path(f"/proc/{recording.pid}/fdinfo").iterdir(), status=None).stdout
        recording.send_signal(signal.SIGKILL)
    ids = set(re.findall(r"^(prog|map)_id:\s*(\d+)", held, re.M))
    assert len(ids) > 10
    for kind, number in ids:
        wait_until(lambda: run("bpftool", kind, "show", "id", number, status=None).returncode,
                   f"{kind} {number} to go")


def wait(time_ms, length_ms, frames, **fields):
    return sample(time_ms, frames, period=length_ms * MS, event="off-cpu", **fields)


def test_the_table_says_where_and_first_what_is_unknown():
    kernel = ["kernel|__x64_sys_futex", "kernel|futex_wait", "kernel|schedule", "kernel|__schedule"]
    lock = ["libc.so.6|pthread_mutex_lock", "libc.so.6|__lll_lock_wait", *kernel]
    write("sonde.data", [wait(100, 50, ["main", "insert", *lock]),
                         wait(200, 20, ["main", "erase", *lock]),
                         wait(300, 30, [], stop="not_caught")])
    lines = sonde("report").stdout.splitlines()
    assert lines[1].split()[:2] == ["30.0%", "unknown_waits:"]
    assert [" ".join(line.split()) for line in lines[-3:]] == [
        "50.00% 50.0 ms 1 futex_wait futex pthread_mutex_lock < insert < main",
        "30.00% 30.0 ms 1 [unknown]",
        "20.00% 20.0 ms 1 futex_wait futex pthread_mutex_lock < erase < main"]
    report = sonde_json("report")
    assert report["rows"][0]["symbol"] == "futex_wait"
    assert report["wait_sites"][0] == {
        "kernel": "futex_wait", "system_call": "futex", "samples": 1, "period": 50 * MS,
        "callers": ["pthread_mutex_lock", "insert", "main"]}


def test_slices_are_one_wait_and_the_longest_comes_first():
    write("sonde.data", [wait(1000, 1000, ["idle"]), wait(1400, 1200, ["other"], tid=101),
                         wait(1500, 500, ["idle"]), wait(1511, 10, ["idle"])])
    assert [(row["tid"], row["duration_ns"] // MS, row["waker"])
            for row in sonde_json("waits")["rows"]] == [
        (100, 1500, None), (101, 1200, None), (100, 10, None)]
    assert len(sonde_json("waits", "--limit", 1)["rows"]) == 1


def test_what_is_missing_is_named():
    write("sonde.data", [sample(1, ["main"])])
    assert "record with --off-cpu" in sonde("waits").stderr
    assert "needs --off-cpu" in sonde("record", "--off-cpu-threshold", "1ms", "true",
                                      status=2).stderr
