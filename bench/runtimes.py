"""What the benchmarks of the language runtimes share."""

import json
import math
import statistics
import time
from collections import Counter
from pathlib import Path
from typing import Any, Iterator

from harness import SONDE, Command, Figure, is_installed, measure, output_of

COST_SECONDS = 30
MIN_ROUNDS = 3
PERF_FLOOR: Command = ["perf", "record", "-e", "cpu-clock", "-F", "999", "-B", "-N",
                       "--no-bpf-event", "--call-graph", "dwarf,65528", "-m", "8M",
                       "-o", "/dev/null", "--"]


def samples_of(recording: Path) -> list[Any]:
    lines = output_of([SONDE, "script", "--json", "-i", recording]).splitlines()
    return [json.loads(line) for line in lines]


def agreement(title: str, name: str, ours: Counter[str], theirs: Counter[str],
              detail: str = "") -> Figure:
    """How far two profiles' shares of one function differ, in standard errors."""
    share, other = ours[name] / ours.total(), theirs[name] / theirs.total()
    pooled = (ours[name] + theirs[name]) / (ours.total() + theirs.total())
    error = math.sqrt(pooled * (1 - pooled) * (1 / ours.total() + 1 / theirs.total()))
    return Figure(f"{title}: {name[-36:]}", abs(share - other) / error, " SE", at_most=3,
                  detail=f"{share:.2%} of {ours.total()}, {other:.2%} of {theirs.total()}{detail}")


def run_under(recorder: Command, command: Command, scratch: Path) -> tuple[float, float]:
    """The command's wall time, and the recorder's CPU time as a percentage of the command's."""
    both = measure([*recorder, "time", "-f", "%e %U %S", "-o", scratch / "times", *command])
    wall, user, system = map(float, (scratch / "times").read_text().split())
    return wall, 100 * (both.cpu_seconds / (user + system) - 1)


def cost(title: str, command: Command, scratch: Path) -> Iterator[Figure]:
    """Of a launched command at 999 Hz, with a filled cache.

    perf takes the same samples and stack copies, and drops them. That is the floor.
    """
    end = time.monotonic() + COST_SECONDS
    sonde: Command = [SONDE, "record", "-e", "cpu-clock", "-F", "999", "-o", scratch / "cost.data"]
    recorders: dict[str, Command] = {"alone": [], "sonde": [*sonde, "--"]}
    if is_installed("perf"):
        recorders["perf"] = PERF_FLOOR
    run_under(recorders["sonde"], command, scratch)
    native_share = run_under([*sonde, "--no-runtimes", "--"], command, scratch)[1]
    rounds: list[dict[str, tuple[float, float]]] = []
    order = list(recorders)
    while len(rounds) < MIN_ROUNDS or time.monotonic() < end:
        rounds.append({name: run_under(recorders[name], command, scratch) for name in order})
        order = order[1:] + order[:1]

    def slowdown(recorder: str) -> tuple[float, str]:
        percents = sorted(100 * (row[recorder][0] / row["alone"][0] - 1) for row in rounds)
        return (statistics.median(percents),
                f"{len(rounds)} pairs, from {percents[0]:.1f} to {percents[-1]:.1f}%")

    value, detail = slowdown("sonde")
    yield Figure(f"{title}: slowdown at 999 Hz", value, "%", at_most=3, detail=detail)
    floor, detail = slowdown("perf") if "perf" in recorders else (None, "perf is not installed")
    yield Figure(f"{title}: the same under perf", floor, "%", detail=detail)
    yield Figure(f"{title}: the recorder's CPU, for each of the program's",
                 statistics.median(row["sonde"][1] for row in rounds), "%", at_most=5,
                 detail=f"{native_share:.1f}% with --no-runtimes")
