"""CPython, with 2to3 reading parts of the standard library. py-spy samples the same run."""

import math
import os
import re
import shutil
import statistics
import subprocess
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Iterator

from harness import BUILD, NOBODY, SONDE, Command, Figure, is_installed, measure
from runtimes import MIN_ROUNDS, PERF_FLOOR, agreement, samples_of

PYTHON = "/usr/bin/python3"
PERF, PY_SPY = "under perf, the floor", "py-spy --native"
SLOWDOWN_SECONDS = 90
LONG = ["argparse", "difflib", "inspect", "tarfile", "zipfile", "_pydecimal", "pickle", "doctest"]
SHORT = ["argparse"]
# It times itself, as profilers have a start and an end of their own.
PROGRAM = """
import importlib.util, os, sys, time
from lib2to3.main import main
paths = [importlib.util.find_spec(name).origin for name in sys.argv[2:]]
print(os.getpid(), flush=True)
sys.stdin.readline()
start = time.perf_counter()
main("lib2to3.fixes", ["--no-diffs", "-p", *paths])
with open(sys.argv[1], "w") as file:
    file.write(f"{time.perf_counter() - start} {time.process_time()}")
os._exit(0)
"""


def program(scratch: Path, modules: list[str]) -> list[Any]:
    return [PYTHON, "-W", "ignore", "-c", PROGRAM, scratch / "time", *modules]


def python_stacks(recording: Path) -> tuple[list[list[Any]], float]:
    """The Python frames of the samples within 2to3's main(), and the share of all at the root."""
    samples = samples_of(recording)
    stacks = [[frame for frame in sample["frames"] if frame["runtime"]] for sample in samples]
    first = next(index for index, stack in enumerate(stacks)
                 if any(frame["symbol"] == "main" for frame in stack))
    return ([stack for stack in stacks[first:] if stack],
            100 * statistics.mean(sample["stop"] == "root" for sample in samples))


def leaves_by_sonde(stacks: list[list[Any]]) -> Counter[str]:
    """py-spy has names without their class."""
    return Counter(f"{stack[0]['symbol'].rpartition('.')[2]} ({Path(stack[0]['file']).name})"
                   for stack in stacks if stack[0]["symbol"])


def leaves_by_py_spy(path: Path) -> Counter[str]:
    leaves: Counter[str] = Counter()
    for name, file, count in re.findall(r";main \(.*;(\S+) \(([^;]*):\d+\) (\d+)$",
                                        path.read_text(), re.M):
        leaves[f"{name} ({Path(file).name})"] += int(count)
    return leaves


def py_spy_rate() -> int:
    """It goes by the wall clock, and would find a process that waits for a CPU in one place."""
    return math.ceil(100 / max(1, os.getloadavg()[0] / (os.cpu_count() or 1)))


def record(scratch: Path, way: str) -> float:
    """With py-spy beside Sonde. Returns the recorder's CPU time for each second of Python's."""
    with ExitStack() as stack:
        def start(*command: Any) -> tuple["subprocess.Popen[str]", str]:
            """With its first line, which says that it is ready."""
            child = stack.enter_context(subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                text=True))
            assert child.stdout
            return child, child.stdout.readline().strip()

        sonde = [SONDE, "record", "-F", "999", "-o", scratch / way]
        target, pid = start(*(sonde + ["--"] if way == "launched" else []), *program(scratch, LONG))
        recorder = target if way == "launched" else start(*sonde, "--ready-fd", "1", "-p", pid)[0]
        spy = start("py-spy", "record", "-r", str(py_spy_rate()), "-f", "raw", "-o",
                    scratch / "spy", "-p", pid)[0] if is_installed("py-spy") else None
        print(file=target.stdin, flush=True)
        _, recorder.returncode, usage = os.wait4(recorder.pid, 0)
        target.wait()
        if spy:
            spy.communicate()
    python_seconds = float((scratch / "time").read_text().split()[1])
    return float(usage.ru_utime + usage.ru_stime) / python_seconds - (way == "launched")


def compare(scratch: Path, way: str) -> Iterator[Figure]:
    yield Figure(f"python: {way}, the recorder's CPU for each of Python's",
                 100 * record(scratch, way), "%", at_most=5)
    stacks, rooted = python_stacks(scratch / way)
    yield Figure(f"python: {way}, stacks that reach the root", rooted, "%", at_least=99)
    yield Figure(f"python: {way}, stacks with every Python frame named", 100 * statistics.mean(
        all(frame["symbol"] for frame in stack) for stack in stacks), "%",
        at_least=99 if way == "launched" else None, detail=f"{len(stacks)} samples")
    yield Figure(f"python: {way}, those with the innermost named",
                 100 * statistics.mean(bool(stack[0]["symbol"]) for stack in stacks), "%")
    if is_installed("py-spy"):
        ours, theirs = leaves_by_sonde(stacks), leaves_by_py_spy(scratch / "spy")
        for name, _ in theirs.most_common(10):
            yield agreement(f"python, {way}, from py-spy", name, ours, theirs)
    else:
        yield Figure(f"python: {way}, from py-spy", None, detail="py-spy is not installed")


def wall_seconds(scratch: Path, profiler: Command) -> float:
    (scratch / "time").unlink(missing_ok=True)
    measure([*profiler, *program(scratch, SHORT)])
    return float((scratch / "time").read_text().split()[0])


def profilers(scratch: Path) -> dict[str, Command]:
    sonde: Command = [SONDE, "record", "-F", "999", "-o", scratch / "cost"]
    # --no-inherit leaves the library out, and so costs what attaching does.
    found: dict[str, Command] = {"launched": [*sonde, "--"],
                                 "as if attached": [*sonde, "--no-inherit", "--"]}
    if os.geteuid() == 0:
        for file in SONDE, BUILD / "libsonde-sampler.so":
            shutil.copy(file, scratch)
        scratch.chmod(0o777)
        found["launched by a user"] = [
            "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "env",
            f"SONDE_CACHE_DIR={scratch / 'user'}", scratch / "sonde", "record", "-F", "999", "-o",
            scratch / "user.data", "--"]
    if is_installed("perf"):
        found[PERF] = PERF_FLOOR
    if is_installed("py-spy"):
        # Its status is at times a failure to find the child that has ended.
        found[PY_SPY] = ["sh", "-c", '"$@"; true', "-", "py-spy", "record", "-n", "-r", "999",
                         "-o", scratch / "spy.svg", "--"]
    return found


def slowdowns(scratch: Path) -> Iterator[Figure]:
    """The machine drifts, so each run is paired with one alone: before and after it by turns."""
    end = time.monotonic() + SLOWDOWN_SECONDS
    ways = profilers(scratch)
    percents: dict[str, list[float]] = {way: [] for way in ways}
    rounds = 0
    while rounds < MIN_ROUNDS or time.monotonic() < end:
        for way, profiler in ways.items():
            # One run of py-spy takes as long as three rounds of the others.
            if way == PY_SPY and rounds >= 2:
                continue
            order = [[], profiler] if rounds % 2 else [profiler, []]
            seconds = {bool(each): wall_seconds(scratch, each) for each in order}
            percents[way].append(100 * (seconds[True] / seconds[False] - 1))
        rounds += 1
    for way, values in percents.items():
        low, median, high = statistics.quantiles(values, method="inclusive")
        yield Figure(f"python: {way}, slowdown at 999 Hz", median, "%",
                     at_most=None if way in (PERF, PY_SPY) else 3,
                     detail=f"{len(values)} pairs, quartiles {low:.1f} and {high:.1f}%")


def run(scratch: Path) -> Iterator[Figure]:
    if subprocess.run([PYTHON, "-W", "ignore", "-c", "import lib2to3.main"]).returncode:
        yield Figure("python", None, detail="python3-lib2to3 is not installed")
        return
    # It also fills the cache, as for a user's second recording.
    yield from slowdowns(scratch)
    yield from compare(scratch, "launched")
    yield from compare(scratch, "attached")
