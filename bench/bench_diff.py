"""Whether `sonde diff` tells changes from noise, on real runs."""

import json
import subprocess
from pathlib import Path
from typing import Iterator

from harness import INPUTS, SONDE, WORKLOADS, Command, Figure, measure, output_of

PAIRS = 20
SLOWER_PAIRS = 10

Pair = tuple[Path, Path]


def record_pairs(before: Command, after: Command, count: int) -> list[Pair]:
    pairs = [(Path(f"before{i}.data"), Path(f"after{i}.data")) for i in range(count)]
    for pair in pairs:
        for path, command in zip(pair, (before, after)):
            measure([SONDE, "record", "-o", path, "--", *command])
    return pairs


def failures(pairs: list[Pair]) -> int:
    runs = [subprocess.run([SONDE, "diff", "--fail-above", "5", *pair], capture_output=True)
            for pair in pairs]
    if any(done.returncode and b"grew by" not in done.stderr for done in runs):
        raise RuntimeError("diff failed for another reason than growth")
    return sum(done.returncode for done in runs)


def alarms(pairs: list[Pair], *options: str) -> int:
    """The pairs in which any function is said to be beyond noise."""
    reports = [json.loads(output_of([SONDE, "diff", "--json", *options, *pair])) for pair in pairs]
    return sum(any(row["significant"] for row in report["rows"]) for report in reports)


def unchanged(name: str, command: Command) -> Iterator[Figure]:
    pairs = record_pairs(command, command, PAIRS)
    yield Figure(f"{name}, unchanged: --fail-above 5 fails, of {PAIRS} pairs", failures(pairs),
                 at_most=1)
    # At 95% confidence, 4 or more of 20 happen once in 60 benchmarks.
    yield Figure(f"{name}, unchanged: pairs with anything beyond noise", alarms(pairs), at_most=3,
                 detail=f"with --children {alarms(pairs, '--children')}, "
                        f"with --absolute {alarms(pairs, '--absolute')}")


def run(scratch: Path) -> Iterator[Figure]:
    yield from unchanged("sqlite", WORKLOADS["sqlite"])
    program = scratch / "two_functions"
    measure(["gcc", "-O2", "-o", program, INPUTS / "two_functions.c"])
    yield from unchanged("two phases", [program, "1", "100"])
    for name, turns in (("two phases", "1"), ("two functions in turns", "300")):
        pairs = record_pairs([program, turns, "100"], [program, turns, "150"], SLOWER_PAIRS)
        yield Figure(f"{name}, one 50% slower: caught, of {SLOWER_PAIRS} pairs", failures(pairs),
                     at_least=SLOWER_PAIRS - 1)
