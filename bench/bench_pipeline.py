"""The pipeline under load: threads, what stays on one of them, and very many processes."""

import json
import statistics
import subprocess
from pathlib import Path
from typing import Iterator

from harness import (BUILD, SONDE, WORKLOADS, Command, Figure, info, measure, output_of,
                     peak_without_rings)

SCALED = BUILD / "bench" / "scaled"
EVERY_FAULT = ["-e", "page-faults:u", "-c", "1", "--call-graph", "dwarf,2048", "-m", "32M"]
SAMPLES = 50_000
PROFILE_HZ = 10_000


def repeated(runs: int) -> Command:
    return ["sh", "-c", f'for i in $(seq {runs}); do "$@"; done', "sh", *WORKLOADS["clang++"]]


def two_jobs() -> Iterator[Figure]:
    runs = round(SAMPLES / 1000 / measure(WORKLOADS["clang++"]).cpu_seconds)
    measure(["perf", "record", "-N", "-o", "perf.data", "-F", "999", "-m", "2048", "--call-graph",
             "dwarf,65528", "--", *repeated(runs)])
    subprocess.run(["sync", "perf.data"], check=True)
    samples = info(Path("perf.data"))["samples"]
    folded: Command = [SONDE, "export", "--format", "folded", "-i", "perf.data", "--jobs"]
    for cache in "filled", "empty":
        rounds = [[measure([*folded, jobs], empty_cache=cache == "empty").wall_seconds
                   for jobs in "12"] for _ in range(9)]
        one, two = (statistics.median(times) for times in zip(*rounds))
        yield Figure(f"folded stacks, {cache} cache: wall time of two jobs / one's",
                     statistics.median(pair[1] / pair[0] for pair in rounds),
                     at_most=0.6 if cache == "filled" else None,
                     detail=f"{two:.3f} s and {one:.3f} s for {samples} samples")
    Path("perf.data").unlink()


def serial_part(frequency: int, runs: int) -> Iterator[Figure]:
    """Sonde's profile of a recorder, after the first run of the workload has warmed it up."""
    script = '"$@"; echo; read go; ' + '"$@"; ' * runs
    with subprocess.Popen([SONDE, "record", "-q", "--jobs", "1", "-F", str(frequency), "--",
                           "sh", "-c", script, "sh", *WORKLOADS["clang++"]],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recorder:
        assert recorder.stdout and recorder.stdin
        recorder.stdout.readline()
        with subprocess.Popen([SONDE, "record", "-q", "-o", "own.data", "-F", str(PROFILE_HZ),
                               "--no-inherit", "-p", str(recorder.pid), "--ready-fd", "1"],
                              stdout=subprocess.PIPE) as profiler:
            assert profiler.stdout
            profiler.stdout.readline()
            recorder.stdin.close()
    seconds = {"unwind": 0.0, "drain": 0.0, "serial": 0.0}
    start_ns = 0
    for line in output_of([SONDE, "script", "--json", "-i", "own.data"]).splitlines():
        sample = json.loads(line)
        start_ns = start_ns or sample["time_ns"]
        names = {frame["symbol"] for frame in sample["frames"]}
        seconds["drain" if sample["tid"] != sample["pid"] else
                "unwind" if "unwind_stage_run" in names else "serial"] += 1 / PROFILE_HZ
    facts = output_of([SONDE, "info", "--json", "--time", f"{start_ns / 1e9},"])
    count = json.loads(facts)["samples"]
    each = {part: 1e6 * time / count for part, time in seconds.items()}
    busiest = max(each["serial"], each["drain"])
    yield Figure(f"{frequency} Hz: the busiest thread's part of a sample's cost",
                 busiest / sum(each.values()), at_most=1 / 6,
                 detail=", ".join(f"{part} {time:.2f} us" for part, time in each.items()))
    yield Figure(f"{frequency} Hz: busy CPUs at 999 Hz that this cost allows",
                 1e6 / 999 / busiest, at_least=256 if frequency > 999 else None)


def recorder_seconds(job: Command) -> float:
    with open("said", "w+") as said:
        cost = measure([SONDE, "record", *EVERY_FAULT, "--", *job], stdout=said)
        said.seek(0)
        return cost.cpu_seconds - float(said.read())


def many_processes() -> Iterator[Figure]:
    small, large = (min(recorder_seconds([SCALED, "forks", str(count), "1"]) for _ in range(2))
                    for count in (5_000, 50_000))
    yield Figure("5,000 to 50,000 processes with a library each: growth in CPU time",
                 large / small, "x", at_most=10, detail=f"{small:.2f} s to {large:.2f} s")
    peak = peak_without_rings([SONDE, "record", "-q", "--", SCALED, "forks", "3000", "3000"])
    yield Figure("3,000 living forks of a process with 3,000 mappings: peak memory", peak, " MB",
                 at_most=64)


def run(scratch: Path) -> Iterator[Figure]:
    yield from two_jobs()
    yield from serial_part(999, 3)
    # A machine with many busy CPUs fills the batches, and leaves the recorder's caches warm.
    yield from serial_part(16_000, 2)
    yield from many_processes()
