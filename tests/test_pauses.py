"""When Sonde samples, and what it keeps: --delay, --control and --keep-last."""

import os
import re
import signal
import subprocess
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from attaching import running
from recording import callers
from remote_support import HERE, background, finish, loopback, wait_for_file, wait_until
from support import SONDE, compile_program, read_samples, sonde, sonde_json

SECOND = 10**9


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("steps") / "steps", "steps.c")


class Recorder:
    """It runs a program that spins in the function that each byte names."""

    def __init__(self, program, *options):
        env = loopback() if "--remote" in options else None
        os.mkfifo("control")
        os.mkfifo("ack")
        self.process = subprocess.Popen(
            [SONDE, "record", "--control", "fifo:control,ack", *options, program], bufsize=0,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=env)
        self.control, self.ack = open("control", "wb", buffering=0), open("ack", "rb", buffering=0)

    def spin(self, letter):
        self.process.stdin.write(letter.encode())
        assert self.process.stdout.read(1) == letter.encode()

    def tell(self, command):
        self.control.write(command.encode())
        assert self.ack.read(5) == b"ack\n\0"

    def finish(self):
        with self.control, self.ack:
            said = self.process.communicate()[1].decode()
        assert self.process.returncode == 0, said
        return said


def steps_in(path, *options):
    return {name[-1] for sample in read_samples(path, *options) for name in callers(sample)
            if name and name.startswith("step_")}


@pytest.mark.parametrize("options", [[], ["--engine", "signal"], ["--off-cpu"],
                                     ["--remote", HERE]])
def test_pause_and_resume(program, options):
    recorder = Recorder(program, "--delay", "-1", *options)
    for letter, command in zip("abcd", ["enable\n", "disable", "enable\0", "ping\n"]):
        recorder.spin(letter)
        recorder.tell(command)
    recorder.tell("nonsense\n")
    said = recorder.finish()
    assert "'nonsense' is not one of enable" in said and "sampling was paused for" in said
    assert steps_in("sonde.data") == {"b", "d"}


def test_stop_ends_the_command(program):
    recorder = Recorder(program)
    recorder.spin("a")
    recorder.tell("stop\n")
    recorder.process.wait()
    recorder.finish()
    assert steps_in("sonde.data") == {"a"}
    assert sonde_json("info")["properties"]["ended"] == "stopped"


@pytest.mark.parametrize("option", [["--delay", "200ms"], ["-D", "200"]])
def test_a_delay_comes_before_the_duration(option):
    sonde("record", *option, "--duration", 0.3, "--off-cpu", "sh", "-c", "while :; do :; done")
    properties = sonde_json("info")["properties"]
    start, end = int(properties["start_ns"]), int(properties["end_ns"])
    assert end - start >= 0.5 * SECOND
    assert min(sample["time_ns"] - (sample["period"] if sample["event"] == "off-cpu" else 0)
               for sample in read_samples("sonde.data")) >= start + 0.2 * SECOND


def test_the_flight_recorder(program):
    recorder = Recorder(program, "--keep-last", "3s")
    recorder.spin("a")
    recorder.process.send_signal(signal.SIGUSR2)
    said = recorder.process.stderr.readline().decode()
    first = re.search(r"samples of the last .* s in (sonde\.data\.\S+)", said)[1]
    assert Path(first).read_bytes() == Path("sonde.data").read_bytes()
    recorder.spin("b")
    time.sleep(3)
    recorder.spin("c")
    recorder.tell("snapshot\n")
    second = max(Path().glob("sonde.data.*"))
    recorder.spin("d")
    recorder.finish()
    assert steps_in(first) == {"a"} and steps_in(second) == {"c"}
    assert {"d"} <= steps_in("sonde.data") <= {"c", "d"}
    info = sonde_json("info", second)
    start, end = (int(info["properties"][key]) for key in ("start_ns", "end_ns"))
    samples = read_samples(second)
    assert end - start == 3 * SECOND and not info["interrupted"]
    assert all(start <= sample["time_ns"] <= end for sample in samples)
    assert {sample["stop"] for sample in samples} == {"root"}
    assert [row["cmdline"] for row in sonde_json("ps", second)["rows"]] == [str(program)]


def test_snapshots_of_a_remote_flight_recorder_are_files_here(program):
    recorder = Recorder(program, "--keep-last", "1h", "--remote", HERE)
    recorder.spin("a")
    recorder.process.send_signal(signal.SIGUSR2)
    wait_until(lambda: list(Path().glob("sonde.data.2*")), "a snapshot")
    recorder.spin("b")
    recorder.tell("snapshot\n")
    first, second = sorted(Path().glob("sonde.data.2*"))
    assert second.read_bytes() == Path("sonde.data").read_bytes()
    recorder.spin("c")
    recorder.tell("stop\n")
    recorder.process.wait()
    assert f"a snapshot is in {first}\n" in recorder.finish()
    assert [steps_in(path) for path in (first, second, "sonde.data")] == [
        {"a"}, {"a", "b"}, {"a", "b", "c"}]
    assert not list(Path("far").glob("sonde.data*"))


def test_a_remote_flight_recorder_without_a_command():
    with running("cat") as target, background(
            "record", "--keep-last", 5, "--remote", HERE, "-p", target.pid, "--ready-file", "ready",
            env=loopback()) as child:
        wait_for_file("ready", child)
        child.send_signal(signal.SIGUSR2)
        wait_until(lambda: list(Path().glob("sonde.data.2*")), "a snapshot")
        child.terminate()
        finish(child)
    assert not sonde_json("info", *Path().glob("sonde.data.2*"))["interrupted"]


def test_filters_take_wall_clock_times(program):
    recorder = Recorder(program)
    times = []
    for letter in "abc":
        recorder.spin(letter)
        time.sleep(0.02)
        times.append(datetime.now(timezone.utc))
        time.sleep(0.02)
    recorder.finish()
    for form in (datetime.isoformat, datetime.timestamp, lambda moment: moment.time(),
                 lambda moment: moment.astimezone(timezone(timedelta(hours=-9))).timetz()):
        start, end = form(times[0]), form(times[1])
        assert steps_in("sonde.data", "--time", f"{start},{end}") == {"b"}
        assert steps_in("sonde.data", "--since", end) == {"c"}
    assert steps_in("sonde.data", "--since", "1h", "--until", start) == {"a"}
    Path("folded").write_text("main 1\n")
    assert "does not say when" in sonde("report", "folded", "--since", "1h", status=1).stderr


@pytest.mark.parametrize("words, message", [
    ("--delay -1", "needs --control"), ("--delay soon", "a time such as 50ms"),
    ("--control pipe:a", "neither fifo:"), ("--control fd:99", "not an open descriptor"),
    ("--control fifo:.", "no named pipe"), ("--keep-last 1 -o -", "is a stream"),
    ("--keep-last 1 -o - --remote ssh://127.0.0.1:1", "is a stream"),
])
def test_wrong_calls(words, message):
    assert message in sonde("record", *words.split(), "true", status=2).stderr
