"""Unwinding the very samples that the peers unwind: one perf.data with 64 KB copies."""

import json
import os
from collections import Counter
from operator import attrgetter
from pathlib import Path
from typing import Iterator
from unittest import mock

from harness import (BUILD, SONDE, WORKLOADS, Command, Cost, Figure, is_installed, measure,
                     output_of)

PERF_SCRIPT: Command = ["perf", "script", "-i", "perf.data", "--no-inline"]
FOLDED: Command = [SONDE, "export", "--format", "folded", "-i", "perf.data"]
ROOTS = {"_start", "_dl_start_user", "clone", "clone3", "__clone", "__clone3", "__GI___clone3"}
KERNEL_START = 1 << 63


def perf_stacks() -> Iterator[list[tuple[int, str]]]:
    """Each sample's user frames, as offsets in their files with their names."""
    text = output_of([*PERF_SCRIPT, "--max-stack", "8192", "-F", "tid,ip,sym"])
    for block in text.strip("\n").split("\n\n"):
        frames = [line.split(None, 1) for line in block.split("\n")[1:]]
        yield [(int(address, 16), name) for address, name in frames
               if int(address, 16) < KERNEL_START]


def reached_root(names: list[str]) -> bool:
    """In a stripped program _start has no name. In some runs perf stops just above main."""
    return bool(names) and (names[-1] in ROOTS or "__libc_start_" in "".join(names[-2:]))


def agreement(name: str) -> Figure:
    """Addresses are compared within their pages, as perf prints file offsets."""
    lines = output_of([SONDE, "script", "--json", "--no-inline", "-i", "perf.data"]).splitlines()
    verdicts: Counter[str] = Counter()
    for line, theirs in zip(lines, perf_stacks(), strict=True):
        if not reached_root([name for _, name in theirs]):
            continue
        ours = [int(frame["address"], 16) % 4096 for frame in json.loads(line)["frames"]
                if not frame["kernel"]]
        if theirs[-1][1] == "__libc_start_call_main":
            ours = ours[:len(theirs)]
        is_same = ours == [address % 4096 for address, _ in theirs]
        verdicts["same" if is_same else f"differ in {theirs[0][1]}"] += 1
    return Figure(f"{name}: frames agree with perf where it reached the root",
                  100 * verdicts["same"] / verdicts.total(), "%", at_least=99,
                  detail=f"of {len(lines)}: {dict(verdicts.most_common(4))}")


def median_costs(commands: list[Command], empty_cache: bool) -> list[Cost]:
    """In turns, as the machine's speed drifts."""
    rounds = [[measure(command, empty_cache) for command in commands] for _ in range(9)]
    return [sorted(costs, key=attrgetter("cpu_seconds"))[len(costs) // 2]
            for costs in zip(*rounds)]


def folding(cache: str, perf_goal: float, samply_goal: float) -> Iterator[Figure]:
    commands = [FOLDED, PERF_SCRIPT]
    if is_installed("samply"):
        commands.append(["samply", "import", "-s", "perf.data"])
    ours, perf, *samply = median_costs(commands, cache == "empty")
    name = f"clang++, {cache} cache: CPU time to folded stacks"
    yield Figure(f"{name} / perf script's", ours.cpu_seconds / perf.cpu_seconds, at_most=perf_goal,
                 detail=f"{ours.cpu_seconds:.3f} s and {perf.cpu_seconds:.2f} s; "
                        f"{ours.peak_megabytes:.0f} MB and {perf.peak_megabytes:.0f} MB")
    if samply:
        yield Figure(f"{name} / samply's", ours.cpu_seconds / samply[0].cpu_seconds,
                     at_most=samply_goal,
                     detail=f"{ours.cpu_seconds:.3f} s and {samply[0].cpu_seconds:.2f} s")
    else:
        yield Figure(f"{name} / samply's", None, detail="samply is not on the PATH")


def speed() -> Iterator[Figure]:
    yield from folding("empty", 1 / 15, 1 / 3)
    measure(FOLDED)
    yield from folding("filled", 1 / 20, 1 / 5)
    rows = json.loads(output_of([SONDE, "report", "--json", "-s", "module", "-i", "perf.data"]))
    library = next(row["module"] for row in rows["rows"] if ".so" in row["module"])
    warm, in_place, walk, own, libdw = map(float, output_of(
        [BUILD / "bench" / "unwind_speed", "perf.data", library]).split())
    yield Figure("clang++: a warm frame", warm, " ns", at_most=15,
                 detail=f"a frame-pointer walk of the same depth takes {walk:.1f} ns")
    yield Figure("clang++: the same, with the stacks in no cache", in_place, " ns")
    yield Figure("decoding a rule / libdw's time", own / libdw,
                 detail=f"{own:.0f} ns and {libdw:.0f} ns in {Path(library).name}")


def run(scratch: Path) -> Iterator[Figure]:
    with mock.patch.dict(os.environ, HOME=str(scratch)):  # For perf's cache of build ids.
        yield from compare_workloads()


def compare_workloads() -> Iterator[Figure]:
    for name, command in WORKLOADS.items():
        measure(["perf", "record", "-o", "perf.data", "-F", "999", "-m", "2048",
                 "--call-graph", "dwarf,65528", "--", *command])
        yield agreement(name)
        if name == "clang++":
            yield from speed()
        Path("perf.data").unlink()
