"""Timing calls, marker files, and what the slow ones did."""

import json
import os
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import guest
from export_readers import perfetto_packets
from made_up import MS, sample, write
from recording import callers, ordinary_user
from remote_support import wait_until
from support import (IS_ROOT, PROGRAMS, SONDE, WORKLOADS, compile_program, need, read_samples,
                     run, sonde, sonde_json)

NAP_NS = 20 * MS
needs_uprobes = pytest.mark.skipif(
    not IS_ROOT or not Path("/sys/bus/event_source/devices/uprobe").exists(),
    reason="uprobes take root, and the kernel's uprobe PMU")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("spans") / "requests", "-g", "requests.c")


def kinds(*options):
    return {row["name"]: row for row in sonde_json("spans", *options)["rows"]}


def share_of(symbol, *options):
    folded = sonde("export", "--format", "folded", "-e", "cpu-clock", *options).stdout
    stacks = [line.rsplit(" ", 1) for line in folded.splitlines()]
    return (sum(int(weight) for stack, weight in stacks if symbol in stack.split(";"))
            / sum(int(weight) for _, weight in stacks))


def assert_slow_calls_show_the_rare_path(name, *options):
    """Preemption can make a usual request as slow, but adds no CPU time to it."""
    assert share_of("rare_path") < 0.1
    assert share_of("rare_path", *options, "--in-span", name, "--slower-than", "190ms") > 0.8


@needs_uprobes
def test_every_call_of_a_thread_and_a_child_is_timed(server):
    sonde("record", "--span", "handle", "--off-cpu", "-F", 8000, "--call-graph", "dwarf,2048",
          server, "serve", 1000)
    row = kinds()["handle"]
    assert row["count"] == 2000 and row["median_ns"] < NAP_NS <= row["max_ns"]
    assert_slow_calls_show_the_rare_path("handle")
    waits = read_samples("sonde.data", "-e", "off-cpu", "--in-span", "handle")
    assert sum(wait["period"] for wait in waits if "rare_path" in callers(wait)) > 80 * NAP_NS
    assert sum(wait["period"] for wait in waits) <= row["total_ns"]


def test_a_marker_file_needs_no_privilege(server):
    with ordinary_user(server) as (directory, options):
        run("./sonde", "record", "-F", 8000, "--call-graph", "dwarf,2048", "./requests", "serve",
            1000, "markers", **options)
        for name in "sonde.data", "markers":
            Path(name).write_bytes((directory / name).read_bytes())
        refusal = run("./sonde", "record", "--span", "handle", "./requests", "shapes", status=1,
                      **options).stderr
    assert "takes root" in refusal and "--markers" in refusal
    assert {name: row["count"] for name, row in kinds("--markers", "markers").items()} == {
        "GET /usual": 1990, "GET /rare": 10}
    assert_slow_calls_show_the_rare_path("GET /*", "--markers", "markers")


SHAPES = {"recurse": 6, "jump_out": 5, "into_library": 2, "by_pointer": 2, "unseen_caller": 2,
          "loop_at_entry": 1, "choose": 7}


def assert_shapes_are_timed(path, said):
    rows = kinds(path)
    assert {name: row["count"] for name, row in rows.items()} == SHAPES
    assert all(rows[name]["min_ns"] >= NAP_NS for name in ("recurse", "into_library", "by_pointer"))
    assert rows["choose"]["max_ns"] >= NAP_NS
    assert "5 calls of jump_out ended by an exception or a longjmp" in said
    assert "2 calls of unseen_caller ended in a jump" in said and said.count("calls of") == 2


@needs_uprobes
def test_recursion_longjmp_loops_switches_and_tail_calls(server):
    done = sonde("record", *(f"--span={name}" for name in SHAPES), server, "shapes")
    assert_shapes_are_timed("sonde.data", done.stderr)


@needs_uprobes
def test_samples_within_a_trap_have_their_stacks():
    program = compile_program("calls", WORKLOADS / "calls.c")
    # Two on one CPU, so that they are also preempted there.
    sonde("record", "--span", f"{program}:triple", "-F", 4000, "--call-graph", "dwarf,8192",
          "--off-cpu", "taskset", "-c", min(os.sched_getaffinity(0)),
          "sh", "-c", f"{program} 1500 & {program} 1500; wait")
    samples = read_samples("sonde.data", "--in-span", "triple")
    assert not [sample for sample in samples for frame in sample["frames"]
                if frame["module"] == "[uprobes]"]
    samples = [sample for sample in samples if sample["event"] == "cpu-clock"]
    whole = [sample for sample in samples if sample["stop"] == "root"
             and callers(sample)[:2] == ["triple", "main"]]
    assert len(whole) > 0.95 * len(samples) > 0


@needs_uprobes
def test_exceptions_pass_through_a_timed_function():
    Path("a.cc").write_text("""
        namespace shop {
            __attribute__((noipa)) int pay(int sum) { if (sum % 4) return sum; throw sum; }
            __attribute__((noipa)) int pay(double sum) { return sum; }
        }
        int main() {
            int caught = 0;
            for (int i = 0; i < 40; i++)
                try { shop::pay(i); } catch (int) { caught++; }
            return shop::pay(caught * 1.0);
        }""")
    program = compile_program("a", Path("a.cc").absolute(), compiler="g++")
    sonde("record", "--span", "shop::pay", "--span", "a:shop::pay(double)", program, status=10)
    assert {name: row["count"] for name, row in kinds().items()} == {
        "shop::pay": 31, "shop::pay(double)": 1}


@needs_uprobes
def test_go_moves_stacks_and_goroutines_under_a_timed_function():
    need("go")
    Path("a.go").write_text("""package main
        import "time"
        //go:noinline
        func grow(depth int) int {
            var room [200]int
            room[depth%200] = depth
            if depth == 0 { time.Sleep(20 * time.Millisecond); return 0 }
            return grow(depth-1) + room[(depth+200)%200]
        }
        func main() {
            sums := make(chan int)
            for i := 0; i < 8; i++ { go func() { sums <- grow(49) }() }
            for i := 0; i < 8; i++ { if <-sums != 1225 { panic("harmed") } }
        }""")
    run("go", "build", "-o", "a", "a.go")
    sonde("record", "--span", "main.grow", "./a")
    row = kinds()["main.grow"]
    assert row["count"] == 400 and row["min_ns"] >= NAP_NS


def assert_arguments_are_fields(samples):
    assert sorted([field["value"] for field in sample["fields"]] for sample in samples
                  if sample["event"] == "usdt:shop:done") == sorted(
        [[number, -number, -7] for number in range(200)] * 2)


@needs_uprobes
@pytest.mark.parametrize("stacks", ["dwarf,8192", "fp"])
def test_samples_at_a_function_and_at_a_static_probe(server, stacks):
    sonde("record", "--call-graph", stacks, "-e",
          f"usdt:shop:done,page-faults,uprobe:{server}:rare_path", server, "serve", 200)
    samples = [sample for sample in read_samples("sonde.data") if sample["event"] != "page-faults"]
    assert stacks == "fp" or {sample["stop"] for sample in samples} == {"root"}
    assert Counter((sample["event"], callers(sample)[0]) for sample in samples) == {
        ("usdt:shop:done", "serve"): 400, (f"uprobe:{server}:rare_path", "rare_path"): 2}
    assert_arguments_are_fields(samples)


class Waiting:
    """A server that handles a request for each byte, and then tells its semaphore."""

    def __init__(self, server):
        self.process = subprocess.Popen([server, "wait"], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, bufsize=0)
        self.process.stdout.readline()

    def ask(self):
        self.process.stdin.write(b"x")
        return int(self.process.stdout.readline())

    def code(self):
        maps = Path(f"/proc/{self.process.pid}/maps").read_text()
        line = next(line for line in maps.splitlines() if "r-xp" in line)
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        with open(f"/proc/{self.process.pid}/mem", "rb", buffering=0) as memory:
            memory.seek(start)
            return memory.read(end - start)


@pytest.fixture
def two_waiting(server):
    both = Waiting(server), Waiting(server)
    with both[0].process, both[1].process:
        yield both


def attach(target, *options):
    recorder = subprocess.Popen(
        [SONDE, "record", "-p", str(target.process.pid), "--ready-fd", "1", *options],
        stdout=subprocess.PIPE, start_new_session=True)
    assert recorder.stdout.readline()
    return recorder


@needs_uprobes
@pytest.mark.parametrize("confines", [False, True])
def test_another_process_of_the_same_program_does_not_trap(two_waiting, confines):
    target, other = two_waiting
    before = other.code()
    with attach(target, "--span", "handle", *["--no-inherit"] * confines) as recorder:
        for server in target, other, target, other, target:
            server.ask()
        assert other.code() == before != target.code()
        recorder.terminate()
    assert kinds()["handle"]["count"] == 3


# Before Linux 6.12, the recorder needs a moment to open two anchors on each child.
SIBLINGS = """mkfifo go
    {sonde} record -F 9 --span take_turn -o siblings {server} siblings <go >ready &
    exec 3>go
    rm go
    events() {{ ls -l /proc/$!/fd 2>/dev/null | grep -c perf_event; }}
    until [ -s ready ]; do sleep 0.02; done
    wanted=$(($(events) + {anchors}))
    printf x >&3
    until [ $(events) -ge $wanted ]; do sleep 0.02; done
    printf x >&3
    wait $!"""


@needs_uprobes
def test_children_that_take_turns_keep_their_probes_as_their_siblings_end(server):
    is_old = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 12)
    run("sh", "-ec", SIBLINGS.format(sonde=SONDE, server=server, anchors=16 * is_old))
    assert kinds("siblings")["take_turn"]["count"] == 360


def probes_named_by(pid):
    listed = run("unshare", "-m", "sh", "-c", "mount -t tracefs none /mnt; cat /mnt/uprobe_events")
    return re.findall(rf"^p:sonde_{pid}_", listed.stdout, re.M)


@needs_uprobes
def test_no_probe_outlives_a_killed_recorder(two_waiting):
    target, _ = two_waiting
    before = target.code()
    with attach(target, "--span", "handle", "-e", "usdt:shop:done") as recorder:
        assert target.ask() > 0 and target.code() != before and probes_named_by(recorder.pid)
        os.killpg(recorder.pid, signal.SIGKILL)
    assert target.ask() == 0 and target.code() == before
    wait_until(lambda: not probes_named_by(recorder.pid), "the names to go")


def test_calls_are_timed_on_aarch64():
    sdt = next(Path("/usr/include").glob("**/sys/sdt.h")).parent
    Path("sys").mkdir()
    for name in "sdt.h", "sdt-config.h":
        Path("sys", name).write_bytes((sdt / name).read_bytes())
    program = guest.compile_for("aarch64", "requests", "-I", Path.cwd(), PROGRAMS / "requests.c")
    spans = " ".join(f"--span {name}" for name in SHAPES)
    done = guest.run(f"""set -e
        cd /out
        echo 'p:sonde_1_stale/p0 /work/requests:0' >/sys/kernel/tracing/uprobe_events
        sonde record {spans} -o a /work/requests shapes
        sonde record -q --call-graph fp -e usdt:shop:done -o b /work/requests serve 200
        {SIBLINGS.format(sonde="sonde", server="/work/requests", anchors=16)}
        cp /sys/kernel/tracing/uprobe_events left""", arch="aarch64", files=[program])
    assert kinds(done.out / "siblings")["take_turn"]["count"] == 360
    assert not (done.out / "left").read_text()
    assert_arguments_are_fields(read_samples(done.out / "b"))
    assert_shapes_are_timed(done.out / "a", done.stdout + done.stderr)


@pytest.mark.parametrize("option, message", [
    ("--span=absent", "there is no function 'absent' in"),
    ("--span=count_to", "inlined everywhere"),
    ("--span=never_returns", "it never returns"),
    ("--span=memcpy", "IFUNC"),
    ("--span=no/file:main", "cannot open no/file"),
    ("--event=uprobe:requests:absent", "there is no function 'absent' in"),
    ("--event=usdt:shop:absent", "there is shop:done"),
])
def test_what_cannot_be_probed(server, option, message):
    assert message in sonde("record", option, server, "shapes", status=1).stderr
    assert not Path("sonde.data").exists()


@pytest.fixture
def marked():
    """A sample each millisecond in two threads, and spans of which the last two overlap."""
    write("in", [sample(ms, ["main", f"f{ms // 10}"], tid=tid) for ms in range(100)
                 for tid in (100, 101)])
    first = read_samples("in")[0]["time_ns"]
    spans = [(0, 9.5, 100, "get a"), (20, 24.5, 100, "get a"), (21, 22, 100, "query"),
             (50, 79.5, 101, "get a"), (70, 90, 101, "put"), (5, 6, 777, "unsampled")]
    Path("m").write_text("# a comment\n\n" + "".join(
        f"{first + int(start * MS)} {first + int(end * MS)}\t{tid} {name}\r\n"
        for start, end, tid, name in spans))
    return first, {(int(start * MS), int(end * MS), tid, name) for start, end, tid, name in spans}


def test_percentiles_and_filters(marked):
    options = "-i", "in", "--markers", "m"
    row = kinds(*options)["get a"]
    assert [row[key] / MS for key in ("min_ns", "median_ns", "p99_ns", "max_ns")] == [
        4.5, 9.5, 29.5, 29.5]
    assert set(kinds(*options, "--tid", 101)) == {"get a", "put"}
    assert set(kinds(*options, "--elapsed", "0.021,0.03")) == {"get a", "query"}
    assert set(kinds(*options, "--in-span", "get*")) == {"get a", "query"}
    assert sonde_json("spans", *options, "--slowest", 1)["slowest"][0]["tid"] == 101
    slow = read_samples("in", "--markers", "m", "--in-span", "get a", "--slower-than", "5ms")
    assert Counter((sample["tid"], callers(sample)[0]) for sample in slow) == {
        (100, "f0"): 10, (101, "f5"): 10, (101, "f6"): 10, (101, "f7"): 10}
    assert "the longest took 29.5 ms" in sonde(
        "report", *options, "--in-span", "get a", "--slower-than", "1s").stderr
    assert "no span 'got'" in sonde("report", *options, "--in-span", "got", status=1).stderr
    assert "needs --in-span" in sonde("report", *options, "--slower-than", "1", status=2).stderr


@pytest.mark.parametrize("line, cause", [
    ("1 2 3", "NAME is missing"), ("1 2", "TID is missing"), ("2 1 3 a", "ends before it starts"),
    ("1.5 2 3 a", "START_NS is '1.5'"), ("1 2 -3 a", "TID is '-3'"), ("1 2 3 a\0", "not text"),
])
def test_a_malformed_marker_line(line, cause):
    write("in", [sample(0, ["main"])])
    Path("m").write_text(f"1 2 3 fine\n\n{line}\n")
    said = sonde("spans", "-i", "in", "--markers", "m", status=1).stderr
    assert "m: line 3 " in said and cause in said


def test_spans_are_slices_in_perfetto(marked):
    first, spans = marked
    sonde("export", "-i", "in", "--markers", "m", "--format", "perfetto", "-o", "out")
    tids, begun, found = {}, {}, set()
    for packet in perfetto_packets("out"):
        for track in packet["track"]:
            tids[track["uuid"][0]] = (track["thread"][0]["tid"][0] if track["thread"]
                                      else tids[track["parent"][0]])
        for event in packet["track_event"]:
            track, time = event["track"][0], packet["timestamp"][0] - first
            if event["type"] == [1]:
                begun.setdefault(track, []).append((time, event["name"][0].decode()))
            else:
                start, name = begun[track].pop()
                found.add((start, time, tids[track], name))
    assert found == spans


def test_spans_are_markers_in_firefox(marked):
    text = sonde("export", "-i", "in", "--markers", "m", "--format", "firefox").stdout
    assert marked[1] == {
        (round(start * MS), round(end * MS), thread["tid"], thread["stringArray"][name])
        for thread in json.loads(text)["threads"]
        for start, end, name in zip(*(thread["markers"][key]
                                      for key in ("startTime", "endTime", "name")), strict=True)}
