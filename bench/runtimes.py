"""What the benchmarks of the language runtimes share."""

import json
import math
import statistics
from collections import Counter
from pathlib import Path
from typing import Any, Iterator

from harness import SONDE, Command, Figure, measure, output_of

ROUNDS = 5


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


def cost(title: str, command: Command, recording: Path) -> Iterator[Figure]:
    """Of a launched command at 999 Hz. Without the runtime's reader, sampling alone is left."""
    times = recording.with_suffix(".time")
    timed: Command = ["time", "-f", "%e %U %S", "-o", times, *command]
    rounds: list[list[float]] = []
    for _ in range(ROUNDS):
        alone = measure(command)
        rounds.append([])
        for reads_runtimes in False, True:
            options = [] if reads_runtimes else ["--no-runtimes"]
            both = measure([SONDE, "record", "-F", "999", *options, "-o", recording, "--", *timed])
            wall, user, system = map(float, times.read_text().split())
            rounds[-1] += [100 * (wall / alone.wall_seconds - 1),
                           100 * (both.cpu_seconds / (user + system) - 1)]
    native_slowdown, native_share, slowdown, share = (
        statistics.median(row[column] for row in rounds) for column in range(4))
    yield Figure(f"{title}: slowdown at 999 Hz", slowdown, "%", at_most=3,
                 detail=f"{native_slowdown:.1f}% with --no-runtimes")
    yield Figure(f"{title}: the recorder's CPU, for each of the program's", share, "%", at_most=5,
                 detail=f"{native_share:.1f}% with --no-runtimes")
