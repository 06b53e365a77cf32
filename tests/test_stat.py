"""`sonde stat` against perf, getrusage, and a program whose page faults are known."""

import contextlib
import csv
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from recording import ordinary_user
from support import SONDE, TIMEOUT, compile_program, need, run, sonde, with_tracefs

# What loading a program or starting a thread may add to the pages that it touches.
SLACK = 200


@pytest.fixture(scope="module")
def toucher(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("stat") / "toucher", "stat_toucher.c")


def counters(text):
    return json.loads(text)["counters"]


def stat(*arguments, **options):
    return counters(sonde("stat", "--json", *arguments, **options).stderr)


def values(rows, key="event"):
    return {str(row[key]).removesuffix(":u"): row["value"] for row in rows}


@contextlib.contextmanager
def started(*command, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([str(word) for word in command], text=True, **pipes, **options) as child:
        try:
            yield child
        finally:
            child.kill()


@contextlib.contextmanager
def counting(*arguments):
    with started(SONDE, "stat", "--json", "--ready-fd", 1, *arguments) as child:
        assert child.stdout.readline() == "STARTED\n"
        yield child


def test_agrees_with_getrusage(toucher):
    done = sonde("stat", "--json", "--", toucher, 10000, 20000)
    faults, cpu_ns = map(int, done.stdout.split())
    counted = values(counters(done.stderr))
    assert counted["page-faults"] == pytest.approx(faults, abs=SLACK)
    # getrusage leaves out the time that a hypervisor or interrupts take from the program.
    assert 0.9 * cpu_ns < counted["task-clock"] < 2 * cpu_ns


def test_agrees_with_perf_on_the_same_run(toucher):
    need("perf")
    with started(toucher, "wait", 20000) as target:
        assert target.stdout.readline() == "ready\n"
        with counting("-e", "faults,task-clock", "-p", target.pid) as ours:
            # perf counts for as long as its own command runs, which lets the target go.
            release = f"echo >/proc/{target.pid}/fd/0; cat /proc/{os.getpid()}/fd/$0"
            perf = run("perf", "stat", "-x,", "-e", "faults,task-clock", "-p", target.pid, "--",
                       "sh", "-c", release, target.stdout.fileno())
            counted = values(counters(ours.communicate(timeout=TIMEOUT)[1]))
    faults, milliseconds = (float(row[0]) for row in csv.reader(perf.stderr.splitlines()))
    assert counted["faults"] == pytest.approx(faults, abs=10) and faults >= 20000
    assert counted["task-clock"] == pytest.approx(milliseconds * 1e6, rel=0.05)


def test_default_table_has_perfs_events_and_rates():
    done = sonde("stat", "--", "echo", "hello")
    assert done.stdout == "hello\n"
    for event in "context-switches", "cpu-migrations", "cycles", "instructions", "branch-misses":
        assert event in done.stderr
    assert re.search(r"[\d.]+ msec task-clock\S* +# +[\d.]+ CPUs utilized", done.stderr)
    assert re.search(r"\d+ +page-faults\S* +# +[\d.]+ K?/sec", done.stderr)
    assert "seconds time elapsed" in done.stderr and "seconds user" in done.stderr


def test_a_user_is_not_told_that_there_were_no_switches():
    with ordinary_user() as (_, options):
        table = run("./sonde", "stat", "sleep", 0.01, **options).stderr
        done = run("./sonde", "stat", "--json", "-e", "cs,faults", "sleep", 0.01, **options)
    switches, faults = counters(done.stderr)
    is_forbidden = faults["event"] == "faults:u"
    assert faults["value"] > 0
    assert switches["value"] is None if is_forbidden else switches["value"] > 0
    assert ("To count them" in table) == is_forbidden


def test_unsupported_leader_stops_no_other_event(toucher):
    absent, faults = stat("-e", "{software/config=999/,faults}", toucher, 1000)
    assert (absent["value"], absent["supported"]) == (None, False)
    assert 1000 <= faults["value"] < 1000 + SLACK
    assert "<not supported>" in sonde("stat", "-e", "software/config=999/", "true").stderr


def test_per_cpu_counts_are_not_taken_for_multiplexed(toucher):
    cpus = sorted(os.sched_getaffinity(0))
    script = f"taskset -c {cpus[0]} {toucher} 3000; taskset -c {cpus[-1]} {toucher} 5000"
    rows = stat("-e", "faults", "--per-cpu", "sh", "-c", script)
    assert all(row["enabled_ns"] == row["running_ns"] for row in rows)
    by_cpu = values(rows, "cpu")
    assert by_cpu[str(cpus[0])] >= 3000 and by_cpu[str(cpus[-1])] >= 5000
    assert sum(by_cpu.values()) < 8000 + 5 * SLACK


def test_per_thread_of_a_command_has_its_new_threads(toucher):
    # On one CPU the kernel trades the threads' events at each switch.
    done = run("taskset", "-c", min(os.sched_getaffinity(0)), SONDE, "stat", "--json",
               "-e", "faults,task-clock,cs", "--per-thread", toucher, 3000, 6000)
    if "does not report" in done.stderr:
        pytest.skip("this kernel sends no counts when a thread exits")
    rows = counters(done.stderr)
    faults = values([row for row in rows if row["event"].startswith("faults")], "comm")
    assert faults == pytest.approx({"toucher": 0, "touch-3000": 3000, "touch-6000": 6000},
                                   abs=SLACK)


def test_per_thread_of_a_process_ends_with_it(toucher):
    with started(toucher, "wait", 1000, 2000) as target:
        assert target.stdout.readline() == "ready\n"
        tids = {int(name) for name in os.listdir(f"/proc/{target.pid}/task")}
        with counting("-e", "faults", "--per-thread", "-p", target.pid) as child:
            target.communicate("\n", timeout=TIMEOUT)
            rows = counters(child.communicate(timeout=TIMEOUT)[1])
    assert {row["tid"] for row in rows} == tids
    assert values(rows, "comm") == pytest.approx(
        {"toucher": 0, "touch-1000": 1000, "touch-2000": 2000}, abs=SLACK)


def test_intervals_add_up_to_the_whole(toucher):
    lines = sonde("stat", "--json", "-I", 10, "-e", "faults", toucher, 30000).stderr.splitlines()
    assert 30000 <= sum(counters(line)[0]["value"] for line in lines) < 30000 + SLACK
    lines = sonde("stat", "-x,", "-I", 10, "--interval-count", 3, "-e", "cs", "sleep", 1000).stderr
    times = [float(line.split(",")[0]) for line in lines.splitlines()]
    assert len(times) == 3 and times == sorted(times) and times[2] >= 0.03


def test_repeats_give_mean_and_spread(toucher):
    Path("pages").write_text("0")
    script = f"read n <pages; echo $((n + 10000)) >pages; exec {toucher} $n"
    (row,) = stat("-r", 3, "-e", "faults", "sh", "-c", script)
    assert 10000 <= row["value"] < 10000 + 2 * SLACK
    assert row["spread_percent"] == pytest.approx(100 / 3 ** 0.5, rel=0.05)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_prints_the_counts_and_ends_the_command(number):
    script = "echo $$; exec sleep 1000"
    with started(SONDE, "stat", "--json", "-e", "faults", "sh", "-c", script) as child:
        pid = int(child.stdout.readline())
        child.send_signal(number)
        assert counters(child.communicate(timeout=TIMEOUT)[1])[0]["value"] > 0
        assert child.returncode == 0 and not Path(f"/proc/{pid}").exists()


def test_exit_status():
    sonde("stat", "sh", "-c", "exit 7", status=7)
    sonde("stat", "--duration", 0.01, "sleep", 1000)
    assert "cannot run" in sonde("stat", "./absent", status=127).stderr
    assert "No space" in sonde("stat", "-o", "/dev/full", "true", status=1).stderr


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_csv_keeps_outside_text_as_text(separator):
    name = '=1+2,"a;\x1b\nb'
    os.symlink("/bin/true", name)
    sonde("stat", "-x", separator, "-o", "out.csv", "--per-thread", "-e",
          "software/config=2,config1=0/u", f"./{name}")
    with open("out.csv", newline="", encoding="utf-8") as file:
        (row,) = csv.reader(file, delimiter=separator)
    assert re.fullmatch("'=1\\+2,\"a;\ufffd\ufffdb-\\d+", row[0])
    assert int(row[1]) > 0 and row[3] == "software/config=2,config1=0/u" and len(row) == 8


def test_tracepoint_with_a_filter():
    done = with_tracefs(SONDE, "stat", "--json",
                        "-e", "syscalls/sys_enter_write", "--filter", "count == 7",
                        "-e", "syscalls:sys_enter_write", "--filter", "count == 8",
                        "dd", "if=/dev/zero", "of=/dev/null", "bs=7", "count=123", "status=none")
    assert [row["value"] for row in counters(done.stderr)] == [123, 0]


@pytest.mark.parametrize("arguments, cause", [
    ([], "name a command"),
    (["-e", "cycels", "true"], "unknown event 'cycels'"),
    (["-a", "-p", "1"], "exclude each other"),
    (["-r", "2", "-I", "10", "true"], "exclude each other"),
    (["-x,", "--json", "true"], "exclude each other"),
    (["-x", '"', "true"], "cannot separate"),
    (["-I", "0", "true"], "above 0"),
    (["-e", "cs", "--filter", "a", "true"], "tracepoint"),
])
def test_wrong_calls(arguments, cause):
    (line,) = sonde("stat", *arguments, status=2).stderr.splitlines()
    assert cause in line
