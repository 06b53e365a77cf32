"""Recording: complete stacks, file size, losses, start-up, and what it costs."""

import ctypes
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any, Iterator

from harness import (BUILD, SONDE, WORKLOADS, Command, Figure, info, measure,
                     median_cost, output_of, peak_without_rings, unprivileged)


def perf_bytes_per_sample(command: Command) -> float:
    measure(["perf", "record", "-No", "perf.data", "-F", "999", "--call-graph=dwarf", *command])
    size = Path("perf.data").stat().st_size / int(info(Path("perf.data"))["samples"])
    Path("perf.data").unlink()
    return size


def workload_figures(name: str, command: Command) -> Iterator[Figure]:
    recording = Path("sonde.data")
    measure([SONDE, "record", "--", *command])
    facts = info(recording)
    samples, stops = facts["samples"], facts["stops"]
    yield Figure(f"{name}: stacks that reach the root", 100 * stops["root"] / samples, "%",
                 at_least=96 if name == "clang++" else 99, detail=f"{stops}")
    ours, theirs = recording.stat().st_size / samples, perf_bytes_per_sample(command)
    yield Figure(f"{name}: bytes a sample / perf's", ours / theirs, at_most=1 / 100,
                 detail=f"{ours:.1f} and {theirs:.0f}")


def recorder_seconds(command: Command, options: dict[str, Any]) -> tuple[float, float]:
    """The CPU time of the recorder's own threads, and of what it waited for."""
    with subprocess.Popen([SONDE, "record", "-q", "--", *command], **options) as recorder:
        clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(recorder.pid, ctypes.byref(clock))
        os.waitid(os.P_PID, recorder.pid, os.WEXITED | os.WNOWAIT)
        own = time.clock_gettime(clock.value)
        _, recorder.returncode, usage = os.wait4(recorder.pid, 0)
    if recorder.returncode:
        raise RuntimeError(f"recording {command} failed")
    return own, usage.ru_utime + usage.ru_stime - own


def recorder_memory() -> Iterator[Figure]:
    command = WORKLOADS["clang++"]
    yield Figure("clang++: recorder's peak memory, rings aside",
                 peak_without_rings([SONDE, "record", "-q", "--", *command]), " MB", at_most=64)


def recorder_cpu(scratch: Path, as_root: bool) -> Iterator[Figure]:
    """In a home of its own, where perf has left no copy of the kernel's symbols."""
    home = scratch / f"home-{as_root}"
    home.mkdir()
    options = {} if as_root else unprivileged(scratch)
    os.chown(home, options.get("user", -1), -1)
    options.update(cwd=home, env={**os.environ, "HOME": str(home),
                                  "SONDE_CACHE_DIR": str(home / "cache")})
    for cache, goal in ("empty", 3), ("filled", 2):
        runs = []
        for _ in range(3):
            if cache == "empty":
                shutil.rmtree(home / "cache", ignore_errors=True)
            runs.append(recorder_seconds(WORKLOADS["clang++"], options))
        own, children = sorted(runs, key=lambda run: run[0] / run[1])[len(runs) // 2]
        who = "root" if as_root else "a user"
        yield Figure(f"clang++ as {who}, {cache} cache: recorder's CPU time / the workload's",
                     100 * own / children, "%", at_most=goal,
                     detail=f"{own:.3f} s and {children:.2f} s")


def lost_share(title: str, scratch: Path, options: list[str], command: list[str]) -> Figure:
    subprocess.run(["./sonde", "record", "-q", *options, "-o", "busy.data", "--", *command],
                   check=True, stdout=subprocess.DEVNULL, **unprivileged(scratch))
    facts = info(Path("busy.data"))
    causes = {cause: count for cause, count in facts["losses"].items() if count}
    return Figure(f"{title}, unprivileged: samples lost",
                  100 * facts["lost"] / (facts["samples"] + facts["lost"]), "%", at_most=0.1,
                  detail=f"{facts['lost']} lost {causes}, {facts['stops']}")


def losses(scratch: Path) -> Iterator[Figure]:
    for program in (SONDE, BUILD / "bench" / "spinner"):
        shutil.copy(program, scratch)
    yield lost_share("two busy threads at 4 kHz", scratch, ["-F", "4000"],
                     ["./spinner", "2", "5", "40"])
    yield lost_share("two busy threads at 15 kHz, no stacks", scratch,
                     ["-F", "15000", "--call-graph", "none"], ["./spinner", "2", "2", "1"])
    yield lost_share("each page fault of Python filling 200 MB", scratch,
                     ["-e", "page-faults", "-c", "1"],
                     ["/usr/bin/python3", "-c", "[b'x' * (48_000 + n) for n in range(4000)]"])


def start_up() -> Figure:
    ours = median_cost([SONDE, "record", "--", "true"], runs=11).wall_seconds
    theirs = median_cost(["perf", "record", "-o", "perf.data", "--", "true"], runs=3).wall_seconds
    return Figure("record -- true: time / perf's", ours / theirs, at_most=1 / 10,
                  detail=f"{1000 * ours:.0f} ms and {1000 * theirs:.0f} ms")


def steady_state() -> Figure:
    """What the second half of a run adds, when it repeats the work of the first."""
    sizes = []
    for repeats in (6, 12):
        script = f'for i in $(seq {repeats}); do "$@"; done'
        measure([SONDE, "record", "--", "sh", "-c", script, "sh", *WORKLOADS["sqlite"]])
        sizes.append((Path("sonde.data").stat().st_size, info(Path("sonde.data"))["samples"]))
    return Figure("sqlite, repeated: bytes for each further sample",
                  (sizes[1][0] - sizes[0][0]) / (sizes[1][1] - sizes[0][1]), at_most=8)


def time_taken_from_thread() -> Figure:
    spinner: Command = ["--", BUILD / "bench" / "spinner", "1", "0.3", "40"]
    options = ["-q", "-o", "gaps.data", "-F", "4000", "--call-graph", "dwarf,65528"]
    gaps: dict[str, list[float]] = {"sonde": [], "perf": []}
    for _ in range(21):
        gaps["sonde"].append(float(output_of([SONDE, "record", *options, *spinner])))
        gaps["perf"].append(float(output_of(["perf", "record", "-N", *options, *spinner])))
    ours, theirs = statistics.median(gaps["sonde"]), statistics.median(gaps["perf"])
    # The machine's speed drifts, so each run is compared with its neighbour.
    ratios = [one / other for one, other in zip(gaps["sonde"], gaps["perf"])]
    low, middle, high = statistics.quantiles(ratios)
    return Figure("time taken from the thread for a sample / perf's", middle, at_most=1,
                  detail=f"{ours:.1f} us and {theirs:.1f} us, with a 40 KB stack; "
                         f"quartiles {low:.2f} and {high:.2f}")


def run(scratch: Path) -> Iterator[Figure]:
    for name, command in WORKLOADS.items():
        yield from workload_figures(name, command)
    yield from recorder_memory()
    if os.geteuid() == 0:
        yield from recorder_cpu(scratch, as_root=True)
    yield from recorder_cpu(scratch, as_root=False)
    yield from losses(scratch)
    yield start_up()
    yield steady_state()
    yield time_taken_from_thread()
