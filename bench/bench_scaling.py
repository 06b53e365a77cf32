"""Ten times the samples, threads or processes: how much more CPU time and memory it takes.

Each page fault of bench/scaled.c is a sample, so the sizes are exact and the stacks the same.
"""

from pathlib import Path
from typing import Iterator

from harness import BUILD, SONDE, Command, Figure, info, is_installed, measure, median_cost

SCALED = BUILD / "bench" / "scaled"
SIZES = {"samples": 20_000, "threads": 500, "processes": 200}
FACTOR = 10
RUNS = 3
EVERY_FAULT = ["-e", "page-faults:u", "-c", "1", "--call-graph", "dwarf,2048", "-m", "32M"]
FORMATS = ["folded", "pprof", "perfetto", "firefox", "speedscope", "perf", "html", "svg"]
READERS = {"report": ["report"], "script": ["script"],
           **{f"export {name}": ["export", "--format", name] for name in FORMATS}}


def recorder_seconds(job: Command, recording: Path) -> float:
    """The least of its runs, without the job's own time."""
    seconds = []
    for _ in range(RUNS):
        with open(recording.with_suffix(".said"), "w+") as said:
            cost = measure([SONDE, "record", "-o", recording, *EVERY_FAULT, *job], stdout=said)
            said.seek(0)
            seconds.append(cost.cpu_seconds - float(said.read()))
    return min(seconds)


def reader_seconds(words: Command, recording: Path) -> float:
    """Without inlined frames: reading libc's debug information would hide the growth."""
    command = [SONDE, *words, "--no-inline", "-i", recording]
    return min(measure(command).cpu_seconds for _ in range(RUNS))


def growth(name: str, seconds: list[float], detail: str = "") -> Figure:
    return Figure(f"scaling: {name}", seconds[1] / seconds[0], "x", at_most=FACTOR,
                  detail=f"CPU {seconds[0] * 1000:.1f} ms to {seconds[1] * 1000:.1f} ms{detail}")


def memory_growth(name: str, recordings: list[Path]) -> Figure:
    small, large = (median_cost([SONDE, "report", "-i", path], RUNS).peak_megabytes
                    for path in recordings)
    return Figure(f"scaling: 10x samples, memory of {name}", large / small, "x", at_most=1.2,
                  detail=f"{small:.1f} MB to {large:.1f} MB")


def importing(what: str, jobs: list[Command], scratch: Path) -> Iterator[Figure]:
    name = f"10x {what}, perf.data to folded stacks"
    if not is_installed("perf"):
        yield Figure(f"scaling: {name}", None, detail="perf is not installed")
        return
    files = [scratch / "small.perf", scratch / "large.perf"]
    for job, path in zip(jobs, files):
        measure(["perf", "record", "--no-buildid-cache", "--no-bpf-event", "-o", path, *EVERY_FAULT,
                 "--", *job])
    yield growth(name, [reader_seconds(READERS["export folded"], path) for path in files])
    if what == "samples":
        yield memory_growth("report on a perf.data", files)
    for path in files:
        path.unlink()


def run(scratch: Path) -> Iterator[Figure]:
    recordings = [scratch / "small.data", scratch / "large.data"]
    for what, size in SIZES.items():
        jobs: list[Command] = [[SCALED, what, str(count)] for count in (size, size * FACTOR)]
        seconds = [recorder_seconds(job, path) for job, path in zip(jobs, recordings)]
        small, large = map(info, recordings)
        yield growth(f"10x {what}, record", seconds,
                     f"; {small['samples']} to {large['samples']} samples, "
                     f"{small['lost'] + large['lost']} lost")
        for name, words in READERS.items():
            seconds = [reader_seconds(words, path) for path in recordings]
            yield growth(f"10x {what}, {name}", seconds)
        if what == "samples":
            yield memory_growth("report", recordings)
        yield from importing(what, jobs, scratch)
