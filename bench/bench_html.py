"""The size of the HTML report of a million samples, and the time until it is drawn."""

from pathlib import Path
from typing import Iterator

import browser
from harness import SONDE, WORKLOADS, Figure, info, is_installed, measure

SAMPLES = 1_000_000
FREQUENCY = 20_000
LOADS = 5


def record_a_million() -> tuple[list[Path], int]:
    """A compiler's stacks are deep and seldom repeat, which is the hard case."""
    recordings: list[Path] = []
    samples = 0
    while samples < SAMPLES:
        recordings.append(Path(f"{len(recordings)}.data"))
        measure([SONDE, "record", "-F", str(FREQUENCY), "-o", recordings[-1], "--",
                 *WORKLOADS["clang++"]])
        samples += info(recordings[-1])["samples"]
    return recordings, samples


def run(scratch: Path) -> Iterator[Figure]:
    recordings, samples = record_a_million()
    page = scratch / "report.html"
    cost = measure([SONDE, "export", "--format", "html", "-o", page, *recordings])
    yield Figure("clang++, a million samples: size of the page", page.stat().st_size / 1e6, " MB",
                 at_most=10, detail=f"{samples} samples")
    yield Figure("clang++, a million samples: CPU time of the export", cost.cpu_seconds, " s",
                 detail=f"{cost.peak_megabytes:.0f} MB at its peak")
    name = "clang++, a million samples: from opening the page to drawn"
    if not all(map(is_installed, browser.TOOLS)):
        yield Figure(name, None, detail="Chromium or its driver is not installed")
        return
    with browser.start() as driver:
        times = sorted(browser.load(driver, page) for _ in range(LOADS))
    yield Figure(name, times[LOADS // 2], " s", at_most=1,
                 detail=f"median of {LOADS}; the slowest {times[-1]:.2f} s")
