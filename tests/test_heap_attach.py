"""`record --heap -p`, on programs that `sonde preload` has started."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen

import pytest
from configs import source
from heap_support import MB, own_bytes, rows, server, serving
from recording import callers, ordinary_user
from remote_support import wait_until
from support import (BUILD, IS_ROOT, SANITIZED, SONDE, TIMEOUT, need, read_samples, run, sonde,
                     sonde_json)

YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
IS_RESTRICTED = YAMA.exists() and int(YAMA.read_text()) > 0
pytestmark = pytest.mark.skipif(IS_RESTRICTED and not IS_ROOT,
                                reason="kernel.yama.ptrace_scope lets only root attach")


@contextmanager
def dormant(*command, program=SONDE, **options):
    """Its pid, once it has served a request, and the function for more."""
    with server(program, "preload", *command, **options) as (process, request):
        request()
        yield process.pid, request
    assert process.returncode == 0


@contextmanager
def attached(pid, *options, stop=signal.SIGTERM, program=SONDE, **popen_options):
    with Popen([program, "record", "-p", str(pid), "--ready-fd", "1", *(options or ["--heap=4k"])],
               stdout=PIPE, **popen_options) as recorder:
        try:
            assert recorder.stdout.readline()
            yield recorder
        finally:
            recorder.send_signal(stop)
    assert recorder.returncode == (-stop if stop == signal.SIGKILL else 0)


def refusal(pid, **options):
    errors = run(options.pop("program", SONDE), "record", "--heap", "-p", pid, "-o", "refused",
                 status=1, **options).stderr
    assert f"process {pid}" in errors and "-e page-faults" in errors
    return errors


def test_each_recording_has_what_was_allocated_during_it(allocations):
    with dormant(allocations, "serve") as (pid, request):
        descriptors, channels = os.listdir(f"/proc/{pid}/fd"), []
        for count, interval in (2, "4k"), (1, "1G"), (3, "1"), (1, "4k"):
            with attached(pid, f"--heap={interval}"):
                for _ in range(count):
                    request(7)
            request()
            if interval != "1G":
                assert own_bytes("live") == {"early": count * MB}
            if interval == "1":
                assert own_bytes("alloc")["small"] == 3 * 700
            channels.append(Path(f"/proc/{pid}/maps").read_text().count("sonde-sampler"))
        assert channels == [1, 2, 2, 2] and os.listdir(f"/proc/{pid}/fd") == descriptors
        assert os.listdir(f"/proc/{pid}/task") == [str(pid)]
    assert "before the recording attached is unknown" in sonde("report").stdout.splitlines()[1]
    [sample] = read_samples("sonde.data", "-e", "live", "-S", "early")
    assert sample["stop"] == "root" and "main" in callers(sample)
    assert [row["cmdline"] for row in sonde_json("ps")["rows"]] == [f"{allocations} serve"]


def test_a_dormant_library_makes_no_system_call(allocations):
    need("strace")
    counts = []
    for requests in "0\n", "300000\n":
        run("strace", "-o", "calls", "env", *sonde("preload").stdout.split(), allocations, "serve",
            input=requests)
        assert "libsonde-heap.so" in Path("calls").read_text()
        counts.append(len(Path("calls").read_text().splitlines()))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("options, expected", [
    ((), {"in_child": 2 * MB, "late": 5 * MB}), (("--no-inherit",), {})])
def test_later_children_are_followed(allocations, options, expected):
    with dormant(allocations, "serve") as (pid, request), attached(pid, "--heap=4k", *options):
        request("children")
    assert own_bytes("live") == {"early": MB, "in_parent": MB, **expected}


def test_busy_threads_outlive_recorders_that_are_killed_or_stopped(allocations):
    with dormant(allocations, "busy") as (pid, request):
        for stop in signal.SIGKILL, signal.SIGTERM, signal.SIGKILL:
            with attached(pid, "--heap=1", stop=stop):
                request(500)
            request(5000)
        with attached(pid, "--heap=1"):
            wait_until(lambda: len({sample["tid"] for sample in read_samples(
                "sonde.data", "-e", "alloc", "-S", "in_thread")}) == 3, "all threads")
    assert list(sonde_json("info")["stops"]) == ["root"]
    # The shared one, and for each thread one that it has not yet put there or freed.
    assert own_bytes("live")["in_thread"] <= 4 * 10000


def test_a_recording_ends_with_its_target_and_can_have_the_cpu_too(allocations):
    with dormant(allocations, "serve") as (pid, request):
        recorder = Popen([SONDE, "record", "--heap=4k", "-e", "page-faults:u", "-c", "16", "-p",
                          str(pid), "--ready-fd", "1"], stdout=PIPE)
        assert recorder.stdout.readline()
        request()
    recorder.communicate(timeout=TIMEOUT)
    assert recorder.returncode == 0 and own_bytes("live")["early"] == MB
    assert rows("page-faults")["main"]["total"]


def test_the_command_of_a_killed_recorder_takes_another(allocations):
    with serving(allocations, "--heap=4k", "-o", "first") as (first, request):
        request()
        pid = int(Path(f"/proc/{first.pid}/task/{first.pid}/children").read_text())
        assert "another Sonde is recording" in refusal(pid)
        first.kill()
        first.wait()
        with attached(pid):
            request("children")
            request("shell")
    assert own_bytes("live")["early"] == 2 * MB and own_bytes("live")["late"] == 10 * MB


def test_python_has_its_frames_and_small_objects():
    need("/usr/bin/python3")
    Path("server.py").write_text("import sys\n"
                                 "kept = []\n"
                                 "def handle(count):\n"
                                 "    kept.append([i + 0.5 for i in range(count)])\n"
                                 "for line in sys.stdin:\n"
                                 "    handle(int(line))\n"
                                 "    print('done', flush=True)\n")
    with dormant("/usr/bin/python3", "-S", "server.py") as (pid, request):
        for _ in range(2):
            with attached(pid, "--heap=16k"):
                request(100000)
            row = rows("live")["handle"]
            assert abs(row["total_period"] - 100000 * 32) < 3 * row["total_error"] + MB // 4


@pytest.mark.skipif(not IS_ROOT, reason="it takes root to be two users")
@pytest.mark.skipif(IS_RESTRICTED, reason="kernel.yama.ptrace_scope lets only root attach")
def test_only_the_same_user_or_root_may_attach(allocations):
    with ordinary_user(allocations, BUILD / "libsonde-heap.so") as (directory, as_user):
        as_other = {**as_user, "user": as_user["user"] + 1}
        with dormant("./allocations", "serve", program="./sonde", **as_user) as (pid, request):
            assert "only root may attach" in refusal(pid, program="./sonde", **as_other)
            with attached(pid) as recorder:
                request("children")
                assert "another Sonde" in refusal(pid, program="./sonde", **as_user)
                holder = Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text()
                holder = Path("/proc", holder.strip())
                assert sorted(os.listdir(holder / "fd")) == ["0", "1", "2", "3"]
                assert not (holder / "environ").read_bytes()
            assert own_bytes("live")["late"] == 5 * MB and not holder.exists()
            with attached(pid, program="./sonde", **as_user):
                request()
            assert own_bytes("live", "-i", directory / "sonde.data")["early"] == MB


def test_what_cannot_be_attached_to_is_refused(allocations):
    assert "sonde preload" in refusal(os.getpid())
    with dormant(allocations, "filtered") as (pid, _):
        assert "seccomp filter" in refusal(pid)
        assert "no other target" in sonde("record", "--heap", "-t", pid, status=2).stderr
    assert not Path("refused").exists()


def test_a_config_with_other_sources_goes_on_without_a_heap(allocations):
    Path("config").write_text('data_sources { config { name: "android.heapprofd" } }\n'
                              + source("timebase { frequency: 99 counter: SW_CPU_CLOCK }"))
    with server(allocations, "serve") as (process, request):
        request()
        errors = sonde("record", "--config", "config", "-p", process.pid, "true").stderr
    assert "sonde preload" in errors and "answered" not in errors


@pytest.mark.skipif(SANITIZED, reason="Sonde is the command, and gets a library before ASan's")
def test_the_signal_engine_works_beside_a_dormant_library(scenes):
    sonde("record", "--engine", "signal", SONDE, "preload", scenes, "chain", "0.1")
    samples = read_samples("sonde.data", "--comm", "scenes", "-S", "main")
    assert samples and all(sample["stop"] == "root" for sample in samples)


def test_preload_becomes_the_command():
    assert sonde("preload", "sh", "-c", "exit 7", status=7).stderr == ""
    assert "cannot run absent" in sonde("preload", "absent", status=127).stderr
