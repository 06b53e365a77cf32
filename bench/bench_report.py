"""`sonde report` on a million samples, against `perf report` on the same samples as a perf.data."""

from pathlib import Path
from typing import Iterator

from harness import SONDE, WORKLOADS, Figure, info, is_installed, measure, median_cost

SAMPLES = 1_000_000
NAME = "report: time for a million samples, as a share of perf report's"


def record_at_least(samples: int, scratch: Path) -> Path:
    """One recording of as many runs of a real program as it takes."""
    recording, runs = scratch / "million.data", 1
    while True:
        repeat = f'for run in $(seq {runs}); do "$@"; done'
        measure([SONDE, "record", "-F", "20000", "-o", recording, "--", "sh", "-c", repeat, "sh",
                 *WORKLOADS["sqlite"]], cwd=scratch)
        recorded = info(recording)["samples"]
        if recorded >= samples:
            return recording
        runs = int(runs * 1.1 * samples / recorded) + 1


def run(scratch: Path) -> Iterator[Figure]:
    if not is_installed("perf") or not is_installed("sqlite3"):
        yield Figure(NAME, None, detail="perf or sqlite3 is not installed")
        return
    recording, exported = record_at_least(SAMPLES, scratch), scratch / "million.perf"
    measure([SONDE, "export", "--format", "perf", "-o", exported, recording])
    ours = median_cost([SONDE, "report", "-i", recording])
    theirs = measure(["perf", "report", "--stdio", "-i", exported])
    exported.unlink()
    yield Figure(NAME, ours.wall_seconds / theirs.wall_seconds, at_most=1 / 20,
                 detail=f"{ours.wall_seconds:.2f} s against {theirs.wall_seconds:.1f} s; CPU "
                        f"{ours.cpu_seconds:.2f} s against {theirs.cpu_seconds:.1f} s; "
                        f"{info(recording)['samples']} samples")
