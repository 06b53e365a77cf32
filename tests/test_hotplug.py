"""Whole machines, cgroups, shards and CPUs that come and go: all in one guest."""

import json
import re

import pytest

import guest
from attaching import CROWD_PAGES, EVERY_FAULT, touches
from recording import callers, with_leaf
from support import read_samples, sonde_json
from test_waits import (assert_states_add_up, assert_ticks_show_what_they_interrupted,
                        assert_waker_is_named)

PAGES = 50
ROUNDS = 21
# Only CPU 0 is online at the start, and few are at any time: each one slows the emulator.
SCRIPT = f"""
set -e
cd /out
faults='{" ".join(EVERY_FAULT)} --call-graph dwarf,1024'
offline() {{ echo 0 >/sys/devices/system/cpu/cpu$1/online; }}
group=/sys/fs/cgroup/watched
mkdir $group $group/inner
inside="echo 0 >$group/inner/cgroup.procs; exec"

sonde record -o inherited.data $faults /work/replug 2 2 >inherited
offline 2
sonde record -o sparse.data $faults -C 0,2-3 /work/replug 3 1 >sparse
offline 3
sonde record -o many.data $faults -a /work/replug 1 {ROUNDS} >many
sonde record -o cgroup.data $faults --cgroup watched \\
    sh -c "/work/crowd idle 2; $inside /work/replug 1 2 >cgroup" >/dev/null
sonde stat -o machine.json --json -e page-faults:u -a --per-cpu /work/replug 1 3 >/dev/null
sonde stat -o command.json --json -e page-faults:u /work/replug 1 3 >/dev/null
offline 1

lists=/sys/devices/system/cpu
echo 0,2-3 >/tmp/online; mount --bind /tmp/online $lists/online
echo 0-31 >/tmp/possible; mount --bind /tmp/possible $lists/possible
sonde record -o stale.data $faults -a /work/crowd idle 2 </dev/null >stale
umount $lists/online $lists/possible

mkfifo go
/work/crowd fork 12 <go >shards &
exec 3>go
until [ -s shards ]; do usleep 10000; done
sonde record -o shards.data $faults -e cpu-clock/freq=99/u -a --shards 3 \\
    sh -c 'echo >go; until [ $(wc -l <shards) = 13 ]; do usleep 50000; done'
sonde record -o blocked.data --off-cpu --cgroup $group sh -c "$inside /work/naps 2 300 0" >blocked
sonde record -o mutex.data --off-cpu /work/contends mutex
sonde record -o flood.data --off-cpu -F 99 /work/contends flood 1000 >flood
sonde record -o group.data -e '{{page-faults,minor-faults}}:uS' -c 9 /work/naps >/dev/null
su user -c 'while :; do /work/hot_spot 100; done' & outsider=$!
sonde top -a -e cpu-clock:u -F 99 -d 0.2 \\
    sh -c 'until grep -q "hot_spot  *hot_spot" top; do usleep 50000; done' >top
kill $outsider
sonde record -o removed.data --cgroup watched --ready-file ready &
until [ -e ready ]; do usleep 10000; done
rmdir $group/inner $group
wait
echo 2 >/proc/sys/kernel/perf_event_paranoid
su user -c 'sonde record -o /tmp/refused -a true' 2>refused || true
rm go
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    guest.need("x86_64")
    directory = tmp_path_factory.mktemp("hotplug")
    files = [guest.compile_for("x86_64", directory / name, f"{name}.c")
             for name in ("replug", "crowd", "naps", "hot_spot", "contends")]
    return guest.run(SCRIPT, files=files, cpus=4, kernel=["maxcpus=1"], out=directory / "out").out


def assert_all_visits_seen(out, name, cpu, rounds):
    """Returns the samples, and the times at which the CPU came back."""
    visits = dict(map(int, line.split()) for line in (out / name).read_text().splitlines())
    samples = read_samples(out / f"{name}.data", "--no-inline")
    faults = [sample for sample in samples if sample["event"].startswith("page-faults")]
    assert len(visits) == rounds
    assert touches(faults) == dict.fromkeys(visits, PAGES)
    assert {sample["cpu"] for sample in with_leaf(faults, "touch")} == {cpu}
    assert all(callers(sample)[1] == "visit" for sample in with_leaf(faults, "touch"))
    return samples, list(visits.values())


def gaps_of(recording, cpu):
    return [note for note in sonde_json("info", "-i", recording)["notes"]
            if note["kind"] == "cpu_gap" and note["cpu"] == cpu]


def test_a_cpu_is_covered_when_it_first_comes_and_each_time_that_it_returns(out):
    _, returns = assert_all_visits_seen(out, "many", 1, ROUNDS)
    gaps = gaps_of(out / "many.data", 1)
    assert len(gaps) == ROUNDS
    for gap, back, earlier in zip(gaps, returns, [0] + returns):
        assert earlier < gap["time_ns"] < min(back, gap["end_ns"])


def test_a_command_is_covered_there_without_a_gap(out):
    assert_all_visits_seen(out, "inherited", 2, 2)
    assert not gaps_of(out / "inherited.data", 2)


def test_a_cgroup_and_nothing_else(out):
    samples, _ = assert_all_visits_seen(out, "cgroup", 1, 2)
    assert len({sample["pid"] for sample in samples}) == 1


def test_a_sparse_list_with_a_cpu_that_is_offline(out):
    samples, _ = assert_all_visits_seen(out, "sparse", 3, 1)
    assert {sample["cpu"] for sample in samples} <= {0, 3}


def test_cpus_that_are_listed_but_offline_or_merely_possible(out):
    workers = [int(tid) for tid in (out / "stale").read_text().split()[1:]]
    assert len(workers) == 2
    assert touches(read_samples(out / "stale.data")) == dict.fromkeys(workers, CROWD_PAGES)


def test_stat_keeps_the_counts_of_a_cpu_that_left(out):
    counters = json.loads((out / "machine.json").read_text())["counters"]
    (count,) = [counter["value"] for counter in counters if counter["cpu"] == 1]
    assert count >= 3 * PAGES
    (counter,) = json.loads((out / "command.json").read_text())["counters"]
    assert counter["value"] >= 3 * PAGES


def test_a_machine_in_shards(out):
    shard = sonde_json("info", "-i", out / "shards.data")["shard"]
    samples = read_samples(out / "shards.data", "--no-inline")
    assert shard["count"] == 3
    for sample in samples:
        assert (sample["stop"] != "out_of_scope") == (sample["pid"] % 3 == shard["chosen"])
    workers = [int(pid) for pid in (out / "shards").read_text().split()[1:]]
    assert set(workers) <= {sample["pid"] for sample in samples}
    # They are children of a process that ran before the recording, and all are gone at once.
    faults = [sample for sample in samples if sample["event"].startswith("page-faults")]
    assert touches(faults) == {pid: CROWD_PAGES for pid in workers if pid % 3 == shard["chosen"]}


def test_blocked_time_of_a_cgroup(out):
    waits = [sample for sample in read_samples(out / "blocked.data", "--no-inline")
             if sample["event"] == "off-cpu" and "nap" in callers(sample)]
    slept = int((out / "blocked").read_text().split()[0])
    assert sum(wait["period"] for wait in waits) == pytest.approx(slept, rel=0.1)


def test_wakers_and_a_flood_where_waits_are_chosen_as_they_begin(out):
    assert_waker_is_named(out / "mutex.data")
    samples = read_samples(out / "flood.data", "--no-inline")
    assert_states_add_up(samples, (out / "flood").read_text(), 10**9 / 99)
    assert_ticks_show_what_they_interrupted(samples)


def test_top_sees_a_process_of_another_user(out):
    assert re.search(r"% +hot_spot +hot_spot\n", (out / "top").read_text())


def test_an_old_kernel_samples_each_member_of_an_inherited_group(out):
    info = sonde_json("info", "-i", out / "group.data")
    assert all(event["samples"] for event in info["events"]) and len(info["events"]) == 2
    assert "Linux 6.12" in info["notes"][0]["text"]


def test_a_recording_ends_with_its_cgroup(out):
    assert not sonde_json("info", "-i", out / "removed.data")["interrupted"]


def test_an_ordinary_user_is_told_what_a_whole_machine_takes(out):
    assert "perf_event_paranoid" in (out / "refused").read_text()
