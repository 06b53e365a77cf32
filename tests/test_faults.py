"""Full disks, closed pipes, files that shrink, and targets that die."""

import json
import os
import resource
import shutil
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import made_up
from attaching import EVERY_FAULT, finish, launched, running, started, stopped
from configs import STACKS, config, fault, touched, wait_for
from endings import assert_one_line, is_running
from recording import callers, with_leaf
from support import (IS_ROOT, ROOT, SONDE, TIMEOUT, compile_program, need, read_samples, run, sonde,
                     sonde_json)
from symbol_support import addresses_in

FORMATS = ["folded", "pprof", "perfetto", "firefox", "speedscope", "perf", "html", "svg"]
DUMP = ROOT / "tests" / "data" / "version-1.reach"
NO_SPACE = "No space left on device"


@pytest.fixture(scope="module")
def batches(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("faults") / "batches", "batches.c", "-g")


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Large enough that each reader fills its buffer more than once."""
    return made_up.write(tmp_path_factory.mktemp("faults") / "made-up.data",
                         made_up.mixed({f"main;f{n * 7919}": 1 for n in range(900)}))


class Disk:
    """A small tmpfs at `disk`, for commands that run after `prefix`. Others see it at `path`."""

    def __init__(self, holder, namespaces):
        self.prefix = ["nsenter", "-t", holder.pid, "-w", "--preserve-credentials", *namespaces]
        self.path = Path(f"/proc/{holder.pid}/cwd/disk")

    def sonde(self, *arguments, **options):
        return run(*self.prefix, SONDE, *arguments, **options)

    def fill(self):
        with suppress(OSError):
            (self.path / "filler").write_bytes(bytes(1 << 20))
        assert shutil.disk_usage(self.path).free == 0

    def names(self):
        return {path.name for path in self.path.rglob("*") if path.is_file()} - {"filler"}


@pytest.fixture
def disk():
    need("unshare", "nsenter")
    own, namespaces = ("-m", ["-m"]) if IS_ROOT else ("-Urm", ["-U", "-m"])
    if run("unshare", own, "true", status=None).returncode:
        pytest.skip("a mount namespace of one's own is not allowed here")
    os.mkdir("disk")
    with started("unshare", own, "sh", "-c",
                 "mount -t tmpfs -o size=512k none disk && echo && exec cat") as holder:
        yield Disk(holder, namespaces)


def test_a_disk_that_fills_ends_the_recording_and_keeps_what_was_written(disk, batches):
    with launched(*disk.prefix, SONDE, "record", "-o", "disk/out", *EVERY_FAULT, batches,
                  output=disk.path / "out") as child:
        fault(child, 100)
        before = wait_for(lambda: touched(read_samples(disk.path / "out")))
        disk.fill()
        print(10 ** 12, file=child.stdin, flush=True)
        assert child.wait(TIMEOUT) == 1
        (line,) = child.stderr.readlines()
    assert "disk/out" in line and NO_SPACE in line and not is_running(before[0]["pid"])
    assert sonde_json("info", "-i", disk.path / "out")["interrupted"]
    assert touched(read_samples(disk.path / "out"))[:len(before)] == before


def test_a_full_disk_spares_the_earlier_recording(disk):
    (disk.path / "out").write_text("earlier")
    disk.fill()
    assert_one_line(disk.sonde("record", "-o", "disk/out", "touch", "ran", status=1), NO_SPACE)
    assert disk.names() == {"out"} and (disk.path / "out").read_text() == "earlier"
    assert not Path("ran").exists()


def test_a_full_disk_is_named_by_all_that_write_and_leaves_no_file(disk, recording, scenes):
    disk.fill()
    for command in [*(["export", "-f", name, "-i", recording, "-o", "disk/out"]
                      for name in FORMATS),
                    ["diff", recording, recording, "--svg", "disk/out"],
                    ["stat", "-o", "disk/out", "true"],
                    ["reach", "merge", DUMP, "-o", "disk/out"],
                    ["reach", "report", "--json", DUMP, "-o", "disk/out"],
                    ["reach", "record", "--exact", "-o", "disk/dumps", scenes, "chain", "0"],
                    ["reach", "record", "-o", "disk/dumps", scenes, "chain", "0"]]:
        assert NO_SPACE in disk.sonde(*command, status=1).stderr.splitlines()[-1]
        assert not disk.names(), command


def test_the_daemon_outlives_a_full_disk(disk, batches):
    """Without a limit of its own, it would make room by removing its oldest files."""
    path = config("timebase { counter: SW_PAGE_FAULTS period: 1 "
                  "modifiers: EVENT_MODIFIER_COUNT_USERSPACE } " + STACKS)

    def session(*arguments, **options):
        return sonde("session", arguments[0], "--socket", "socket", *arguments[1:], **options)

    with (started(*disk.prefix, batches) as target,
          started(*disk.prefix, SONDE, "daemon", "--socket", "socket", "--dir", "disk",
                  "--max-disk", "1G", "--ready-fd=1") as daemon):
        start = ["start", "--config", path, "-p", target.pid, "--name"]
        session(*start, "first", "--rotate", "0.1")
        fault(target, 3)
        wait_for(lambda: json.loads(session("list", "--json").stdout)["sessions"][0]["samples"] > 2)
        disk.fill()
        wait_for(lambda: "failed" in session("list").stdout)
        assert NO_SPACE in session("stop", "first", status=1).stderr
        assert NO_SPACE in session(*start, "refused", status=1).stderr
        (disk.path / "filler").unlink()
        session(*start, "second")
        fault(target, 3)
        daemon.terminate()
        finish(daemon)
    assert {name.split("-")[0] for name in disk.names()} == {"first", "second"}
    # No file is left that would make a reader of the whole directory fail.
    assert sonde_json("info", *disk.path.iterdir())["samples"] >= 3
    assert len(touched(read_samples(*disk.path.glob("second*")))) == 3


@pytest.mark.parametrize("name", FORMATS)
def test_an_export_beyond_the_size_limit_leaves_no_half(recording, name):
    done = sonde("export", "-f", name, "-i", recording, "-o", "out", status=1,
                 preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)))
    assert_one_line(done, "cannot write out: File too large")
    assert not os.listdir()


def test_a_size_limit_does_not_let_the_reach_library_kill_its_program(scenes):
    done = sonde("reach", "record", "--", "sh", "-c", f"ulimit -f 0; exec {scenes} chain 0")
    assert "File too large" in done.stderr and not os.listdir("sonde.reach")


def readers(recording):
    return [["info", recording], ["report", recording], ["report", "--tree", recording],
            ["script", recording], ["script", "--json", recording], ["diff", recording, recording],
            ["reach", "report", "--json", DUMP], ["list", "sw"], ["--help"],
            *(["export", "-f", name, recording] for name in FORMATS)]


def run_into(output, command, **options):
    return sonde(*command, capture_output=False, stdout=output, stderr=subprocess.PIPE, **options)


def test_no_reader_takes_a_full_device_for_success(recording):
    with open("/dev/full", "w") as full:
        for command in readers(recording):
            last = run_into(full, command, status=1).stderr.splitlines()[-1]
            assert last == f"sonde: cannot write standard output: {NO_SPACE}", command


def test_a_closed_pipe_ends_every_reader_as_it_ends_cat(recording):
    """Quietly by the signal, or with one line where that is ignored, as it is in this process."""
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as closed:
        for command in readers(recording):
            assert "pipe" not in run_into(closed, command, status=-signal.SIGPIPE).stderr
            done = run_into(closed, command, status=1, restore_signals=False)
            assert done.stderr.splitlines()[-1].endswith("output: Broken pipe"), command


def test_messages_to_a_closed_stream_do_not_land_in_the_recording():
    """The filter gives Sonde something to say: that the signal engine takes over."""
    seccomp = compile_program("seccomp", ROOT / "bench/without_perf_events.c")
    run("sh", "-c", 'exec "$@" <&- >&- 2>&-', "-", seccomp, SONDE, "record", "--",
        "sh", "-c", "test ! -e /proc/self/fd/2")
    assert not sonde_json("info")["interrupted"]


def test_a_long_input_from_a_pipe_waits_on_disk(disk):
    text = "main;work 1\n" * 400_000
    assert sonde_json("info", "-i", "-", input=text)["samples"] == 400_000
    small = {**os.environ, "TMPDIR": "disk"}
    assert_one_line(disk.sonde("info", "-i", "-", input=text, env=small, status=1),
                    f"copy of standard input in disk: {NO_SPACE}")
    disk.fill()
    disk.sonde("info", "-i", "-", input=text[:120_000], env=small)


def cut_points(whole):
    """Nothing left, whole pages left, and within the names of functions and of source files."""
    return [0, 4096, 12288, whole.index(b"main\0") + 2, whole.rindex(b"\0touch\0") + 3]


@pytest.mark.parametrize("cut", range(5))
def test_a_binary_that_shrinks_under_the_recorder_gives_no_wrong_name(batches, cut):
    """The recorder has it mapped, and has yet to unwind and name the samples in `touch`."""
    app = Path(shutil.copy(batches, "app")).absolute()
    with launched(SONDE, "record", *EVERY_FAULT, app) as child:
        wait_for(lambda: str(app) in sonde("script").stdout)
        pid = read_samples("sonde.data")[0]["pid"]
        with stopped(child):
            fault(child, 20)
            child.stdin.close()
            wait_for(lambda: not is_running(pid))
            os.truncate(app, cut_points(app.read_bytes())[cut])
        assert child.wait(TIMEOUT) == 0
    touch = addresses_in(batches, "touch")
    samples = [sample for sample in read_samples("sonde.data", "--no-inline")
               if sample["frames"][0]["module"] == str(app)
               and int(sample["frames"][0]["address"], 16) in touch]
    assert len(samples) == 20
    for sample in samples:
        assert all(name in (true, None) for name, true in zip(callers(sample), ["touch", "main"]))
        assert sample["stop"] != "root" or len(callers(sample)) > 2


def test_a_binary_that_shrinks_under_a_reader_gives_no_wrong_line():
    """The reader has it mapped, and waits for room in a pipe, before it comes to `light`."""
    app = compile_program("app", "scenes.c", "-g")
    whole = app.read_bytes()
    sonde("record", "-F", "2000", "--", app, "chain", "0.1")
    true_samples = read_samples("sonde.data")
    assert with_leaf(true_samples, "leaf")[-1]["frames"][0]["line"]
    for size in [0, 4096, *(whole.index(text) + 2 for text in (b"light\0", b"spin_here\0")),
                 *range(20000, len(whole), 5001)]:
        app.write_bytes(whole)
        with running(SONDE, "script", "--json") as reader:
            lines = [reader.stdout.readline()]
            assert str(app) in Path(f"/proc/{reader.pid}/maps").read_text()
            os.truncate(app, size)
            lines += reader.stdout.readlines()
            assert reader.wait(TIMEOUT) == 0
        for line, true in zip(lines, true_samples, strict=True):
            sample = json.loads(line)
            assert callers(sample) == callers(true)
            for frame in sample["frames"]:
                assert any(all(frame[key] in (other[key], None) for key in frame)
                           for other in true["frames"]) or not frame["line"], size


@pytest.mark.parametrize("command, scene", [("record", "idle"), ("record", "churn"),
                                            ("stat", "idle")])
def test_a_target_may_die_at_any_step_of_the_attach(command, scene):
    """Every other time it is reaped at once. Sonde must say that it is gone, or finish cleanly."""
    crowd = compile_program("crowd", "crowd.c")
    shim = compile_program("kills.so", "kills_target.c", "-shared", "-fPIC")
    statuses, step = set(), 1
    while True:
        with started(crowd, scene, 2) as target:
            if step % 2:
                threading.Thread(target=target.wait).start()
            done = sonde(command, "-p", target.pid, "--duration", "0.001", status=None,
                         env={**os.environ, "LD_PRELOAD": shim, "KILL_AT": str(step),
                              "VICTIM": str(target.pid)})
        if not os.path.exists("killed"):
            break
        os.remove("killed")
        statuses.add(done.returncode)
        if done.returncode:
            assert done.stderr in (f"sonde: there is no process {target.pid}\n",
                                   f"sonde: process {target.pid} has ended\n",
                                   "sonde: the target has ended\n"), step
        elif command == "record":
            assert not sonde_json("info")["interrupted"]
        step += 1 + step // (4 if scene == "churn" else 16)
    assert statuses == {0, 1}
