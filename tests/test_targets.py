"""What `record` attaches to, and the events that it opens there."""

import os
import resource
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from attaching import (CROWD_PAGES, EVERY_FAULT, finish, launched, recorder, running, started,
                       threads_of, touches)
from recording import assert_stacks, callers, record, with_leaf
from remote_support import wait_until
from support import (SONDE, compile_program, need_own_mounts, read_samples, sonde, sonde_json,
                     with_tracefs)


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("targets") / "crowd", "crowd.c")


@pytest.fixture(scope="module")
def naps(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("targets") / "naps", "naps.c")


def watch_to_the_end(target, *options, **popen_options):
    """Returns the threads that touched pages, and the samples. The recorder must end by itself."""
    with recorder(*options, **popen_options) as recording:
        workers = [int(line) for line in finish(target).split()]
        finish(recording)
    info = sonde_json("info")
    assert info["lost"] == 0 and "attach" not in [note["kind"] for note in info["notes"]]
    return workers, read_samples("sonde.data", "--no-inline")


def descriptor_limit(soft, hard=None):
    hard = hard or resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_a_thousand_threads_under_a_low_soft_limit(crowd):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 2100 * os.cpu_count():
        pytest.skip("the hard limit on descriptors is too low for 1,000 threads")
    with started(crowd, "idle", 1000) as target, recorder(
            "-p", target.pid, *EVERY_FAULT, "--call-graph", "none",
            preexec_fn=descriptor_limit(256)) as recording:
        workers = [int(line) for line in finish(target).split()]
        finish(recording)
    # No name is asked for: so many busy threads can starve the read of the mappings.
    faults = Counter(sample["tid"] for sample in read_samples("sonde.data"))
    assert len(set(workers)) == 1000 and min(faults[tid] for tid in workers) >= CROWD_PAGES


def test_a_low_hard_limit_says_how_many_are_needed(crowd):
    with started(crowd, "idle", 300) as target:
        done = sonde("record", "-p", target.pid, status=1, preexec_fn=descriptor_limit(256, 256))
    assert "ulimit" in done.stderr and "256" in done.stderr
    assert max(int(word) for word in done.stderr.split() if word.isdigit()) >= 600
    assert not Path("sonde.data").exists()


@pytest.mark.parametrize("attempt", range(5))
def test_churning_threads_are_neither_missed_nor_counted_twice(crowd, attempt):
    with started(crowd, "churn", 400) as target:
        workers, samples = watch_to_the_end(target, "-p", target.pid, *EVERY_FAULT, "--call-graph",
                                            "none")
    assert len(workers) == 400
    assert touches(samples) == dict.fromkeys(workers, CROWD_PAGES)


@pytest.mark.parametrize("scene", ["idle", "orphan", "fork"])
def test_a_target_that_ends_at_once_has_complete_stacks(crowd, scene):
    with started(crowd, scene, 8) as target:
        workers, samples = watch_to_the_end(target, "-p", f"{target.pid},{target.pid}",
                                            *EVERY_FAULT)
    assert touches(samples) == dict.fromkeys(workers, CROWD_PAGES)
    assert_stacks(with_leaf(samples, "touch"), ["touch", "work"])
    assert {sample["comm"] for sample in samples} == {"crowd"}


def test_threads_alone(crowd):
    with started(crowd, "idle", 6) as target:
        chosen = [tid for tid in threads_of(target.pid) if tid != target.pid][1:3]
        _, samples = watch_to_the_end(target, "-t", f"{chosen[0]},{chosen[1]}", *EVERY_FAULT)
    assert touches(samples) == dict.fromkeys(chosen, CROWD_PAGES)
    assert {sample["tid"] for sample in samples} == set(chosen)


def test_no_inherit_leaves_children_out(crowd):
    with started(crowd, "fork", 3) as target:
        _, samples = watch_to_the_end(target, "-p", target.pid, "--no-inherit", *EVERY_FAULT)
    assert {sample["pid"] for sample in samples} == {target.pid}


def test_recording_lasts_until_the_last_target_ends(crowd):
    with started(crowd, "idle", 1) as first, started(crowd, "idle", 1) as second:
        with recorder("-p", f"{first.pid},{second.pid}", *EVERY_FAULT) as recording:
            workers = [int(finish(first))]
            time.sleep(0.2)
            workers.append(int(finish(second)))
            finish(recording)
    assert touches(read_samples("sonde.data")) == dict.fromkeys(workers, CROWD_PAGES)


def test_chosen_cpus_of_a_process(crowd):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("there is only one CPU")
    for cpu, expected in (cpus[0], 2), (cpus[1], 0):
        with started(crowd, "idle", 2, preexec_fn=lambda: os.sched_setaffinity(0, cpus[:1])) as one:
            _, samples = watch_to_the_end(one, "-p", one.pid, "-C", cpu, *EVERY_FAULT)
        assert len(touches(samples)) == expected


def test_code_that_was_mapped_on_another_cpu_has_names(crowd):
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("CPUs 0 and 1 are not both at hand")
    with started("taskset", "-c", "0", "sh", "-c", f"echo; read line; exec {crowd} fork 3") as one:
        with recorder("-p", one.pid, "-C", "1", *EVERY_FAULT) as recording:
            print(file=one.stdin, flush=True)
            assert one.stdout.readline() == "ready\n"
            os.sched_setaffinity(one.pid, [1])
            workers = [int(line) for line in finish(one).split()]
            finish(recording)
    assert touches(read_samples("sonde.data")) == dict.fromkeys(workers, CROWD_PAGES)


def test_a_cpu_that_is_added_covers_threads_and_children_born_since(crowd):
    """Sonde alone is shown lists of CPUs that lack one at first."""
    need_own_mounts()
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("CPUs 0 and 1 are not both at hand")
    Path("cpus").write_text("0-0\n")
    script = ('for list in online present; do mount --bind cpus /sys/devices/system/cpu/$list; '
              'done; exec "$@"')
    with launched("unshare", "-m", "sh", "-c", script, "-", SONDE, "record", *EVERY_FAULT, "sh",
                  "-c", f"taskset -c 1 {crowd} stay 100; true") as recording:
        with open("cpus", "r+") as cpus:
            cpus.write("0-1")
        while not any(note["kind"] == "cpu_gap" for note in sonde_json("info")["notes"]):
            assert recording.poll() is None
            time.sleep(0.1)
        print(file=recording.stdin, flush=True)
        workers = [int(recording.stdout.readline()) for _ in range(100)]
        # Its exec went unseen, so its mappings must be read before it ends.
        wait_until(lambda: "touch" in sonde("script", status=None).stdout, "a name")
        finish(recording)
    assert touches(read_samples("sonde.data")) == dict.fromkeys(workers, CROWD_PAGES)


@pytest.mark.parametrize("ending, status", [(["--duration", "0.1"], 0),
                                            (["--", "sh", "-c", "exit 3"], 3)])
def test_a_duration_or_a_command_ends_it_and_spares_the_target(crowd, ending, status):
    with started(crowd, "idle", 1) as target:
        sonde("record", "-p", target.pid, *EVERY_FAULT, *ending, status=status)
        assert {sample["pid"] for sample in read_samples("sonde.data")} <= {target.pid}
        assert finish(target)


def test_an_interrupt_spares_a_real_program():
    script = "print(flush=True)\nwhile True: sum(range(1000))"
    with started("/usr/bin/python3", "-c", script) as target:
        with recorder("-p", target.pid) as recording:
            while sonde_json("info")["samples"] < 50:
                time.sleep(0.1)
            recording.send_signal(signal.SIGINT)
            finish(recording)
        assert target.poll() is None
    samples = read_samples("sonde.data", "--native")
    assert all(sample["stop"] == "root" and "Py_BytesMain" in callers(sample) for sample in samples)


@pytest.mark.parametrize("options, status, complaint", [
    (["-a", "-p", "1"], 2, "-a and -p exclude each other"),
    (["-a", "-t", "1"], 2, "-a and -t exclude each other"),
    (["--cgroup", "x", "-p", "1"], 2, "--cgroup and -p exclude each other"),
    (["-p", "2147483647"], 1, "there is no process 2147483647"),
    (["-t", "0"], 1, "there is no thread 0"),
    (["-p", "1,,2"], 2, "not a list of numbers"),
    (["--cgroup", "/no/such/group"], 1, "there is no cgroup /no/such/group"),
    (["-p", os.getpid(), "-C", "8000"], 1, "there is no CPU 8000"),
    (["-C", "3-1"], 2, "not a list of CPUs"),
    (["--pid", "1"], 2, "attach with -p"),
    (["--filter", "x", "true"], 2, "must follow the -e"),
    (["-e", "cpu-clock", "--filter", "x", "true"], 2, "--filter: it must follow an -e that"),
    (["--clockid", "sundial", "true"], 2, "not one of monotonic"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_refusals(options, status, complaint):
    done = sonde("record", *options, status=status)
    assert complaint in done.stderr and done.stderr.count("\n") == 1


def test_a_process_that_has_ended_is_refused():
    with running("true") as zombie:
        os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
        assert "has ended" in sonde("record", "-p", zombie.pid, status=1).stderr


def test_several_events_each_have_their_samples(crowd):
    options = ["-e", "page-faults/period=1/u,{minor-faults:u,cpu-clock}", "-c", "5", "-e",
               "task-clock/period=1000000/", "--call-graph", "none"]
    samples = record(crowd, "fork", 20, options=options)
    by_event = Counter(sample["event"].split("/")[0].split(":")[0] for sample in samples)
    assert by_event["page-faults"] > 3 * by_event["minor-faults"] > 0 < by_event["cpu-clock"]
    assert len(sonde_json("info")["events"]) == 4


def test_a_leader_reads_its_followers(naps):
    options = ["-e", "{page-faults,minor-faults,task-clock}:uS", "-c", "3", "--no-inherit"]
    samples = record(naps, 1, 0, 1, options=options)
    assert len(samples) > 10 and {sample["event"] for sample in samples} == {"page-faults:u"}
    faults = [sample["counters"][0]["value"] for sample in samples]
    assert Counter(faults).most_common(1)[0][0] == 3
    assert all(sample["counters"][1]["value"] > 0 for sample in samples)


def test_a_tracepoint_with_a_filter(crowd):
    record = SONDE, "record", "-e", "sched:sched_process_fork", "--filter"
    for expression, expected in ('parent_comm == "crowd"', 7), ('parent_comm == "other"', 0):
        with_tracefs(*record, expression, crowd, "fork", 7)
        samples = read_samples("sonde.data", "--no-inline")
        assert len(samples) == expected and all("main" in callers(sample) for sample in samples)
    assert "refuses the filter" in with_tracefs(*record, "no_field == 1", "true", status=1).stderr


@pytest.mark.parametrize("name, clock", [("realtime", time.CLOCK_REALTIME),
                                         ("CLOCK_MONOTONIC_RAW", time.CLOCK_MONOTONIC_RAW)])
def test_samples_are_stamped_by_the_chosen_clock(crowd, name, clock):
    before = time.clock_gettime_ns(clock)
    samples = record(crowd, "idle", 1, options=["--clockid", name, *EVERY_FAULT])
    assert before < samples[0]["time_ns"] <= samples[-1]["time_ns"] < time.clock_gettime_ns(clock)
    assert sonde_json("info")["properties"]["clock"] == str(clock)
