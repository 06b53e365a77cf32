"""Whether `sonde diff` tells changes from noise, on real runs."""

import json
import statistics
import subprocess
from pathlib import Path
from typing import Any, Iterator

from harness import INPUTS, SONDE, WORKLOADS, Command, Figure, measure, output_of

UNCHANGED_PAIRS = 20
SLOWER_PAIRS = 10
CI_GATE = ["--fail-above", "1.5", "--fail-total-above", "10"]  # the line in docs/diff.md
STAGE_SECONDS = {"parse": 0.29, "hash": 0.25, "look_up": 0.2, "divide": 0.16, "smooth": 0.1}
TRIAL_STEPS = 400_000


def record(name: str, command: Command, runs: int) -> Path:
    measure([SONDE, "record", "--repeat", str(runs), "-o", name, "--", *command])
    return Path(name)


def compare(before: Path, after: Path, gate: list[str]) -> Any:
    done = subprocess.run([SONDE, "diff", "--json", *gate, before, after], capture_output=True)
    return json.loads(done.stdout)


def false_alarms(name: str, reports: list[Any]) -> Figure:
    detectable = statistics.median(report["detectable"] for report in reports)
    return Figure(f"{name}: not passed, of {len(reports)}",
                  sum(report["verdict"] != "passed" for report in reports), at_most=1,
                  detail=f"could have seen {detectable:.1f} points")


def caught(name: str, symbol: str, reports: list[Any]) -> Figure:
    """A failure for another function's sake is no catch."""
    rows = [next(row["growth"] for row in report["rows"] if row["symbol"] == symbol)
            for report in reports]
    count = sum(report["verdict"] == "regressed" and row["verdict"] == "grew"
                for report, row in zip(reports, rows))
    before, change = (statistics.median(row[key] for row in rows) for key in ("before", "change"))
    return Figure(f"{name}: caught, of {len(reports)}", count, at_least=len(reports) - 1,
                  detail=f"it was {before:.1f}% and grew by {change:.1f} points")


def trials(same: Command, slower: Command, runs: int,
           gate: list[str]) -> tuple[list[Any], list[Any]]:
    """Each recording of the same program is the baseline of the next ones, to save time."""
    unchanged, regressed = [], []
    baseline = record("same0", same, runs)
    for i in range(1, UNCHANGED_PAIRS + 1):
        if slower and i % (UNCHANGED_PAIRS // SLOWER_PAIRS) == 0:
            regressed.append(compare(baseline, record("slower", slower, runs), gate))
        latest = record(f"same{i}", same, runs)
        unchanged.append(compare(baseline, latest, gate))
        baseline = latest
    return unchanged, regressed


def build(scratch: Path, name: str) -> Path:
    measure(["gcc", "-O2", "-o", scratch / name, INPUTS / f"{name}.c"])
    return scratch / name


def calibrate(program: Path) -> list[float]:
    """The steps that give each stage its time on this machine."""
    runs = 3
    trial = record("trial", [program, *[str(TRIAL_STEPS)] * len(STAGE_SECONDS)], runs)
    rows = json.loads(output_of([SONDE, "report", "--json", "-i", trial]))["rows"]
    seconds = {row["symbol"]: row["self_period"] / 1e9 / runs for row in rows}
    return [TRIAL_STEPS * wanted / seconds[name] for name, wanted in STAGE_SECONDS.items()]


def run(scratch: Path) -> Iterator[Figure]:
    program = build(scratch, "stages")
    first, *rest = calibrate(program)
    same, slower = ([str(program), *(f"{steps:.0f}" for steps in (factor * first, *rest))]
                    for factor in (1, 1.1))
    unchanged, regressed = trials(same, slower, 10, CI_GATE)
    yield false_alarms("ten runs a side, unchanged", unchanged)
    yield caught("ten runs a side, 29% of 1 s made 10% slower", "parse", regressed)

    gate = ["--fail-above", "5"]
    yield false_alarms("one run a side, sqlite", trials(WORKLOADS["sqlite"], [], 1, gate)[0])
    program = build(scratch, "two_functions")
    unchanged, regressed = trials([program, "1", "100"], [program, "1", "150"], 1, gate)
    yield false_alarms("one run a side, two phases", unchanged)
    yield caught("one run a side, one of two phases made 50% slower", "left", regressed)
